#include "import/common/einsum.h"

#include <algorithm>
#include <string>

#include "ir/ops/matmul.h"
#include "ir/ops/reduce.h"

namespace ferrule::importing {
namespace {

/// One character for each axis. Those under an ellipsis get the codes 1, 2, ... from its last axis back, so
/// that they line up as in broadcasting.
using Labels = std::string;

struct Factor {
  Value value;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
int axis_of(const Factor& factor, char label) { return static_cast<int>(factor.labels.find(label)); }

/// Those of `labels` that are in `others`, or that are not.
Labels filter(Labels labels, const Labels& others, bool shared) {
  std::erase_if(labels, [&](char label) { return has(others, label) != shared; });
  return labels;
}

Labels ellipsis_labels(int count) {
  Labels labels;
  for (int code = count; code > 0; --code) labels += static_cast<char>(code);
  return labels;
}

Labels parse_term(std::string term, int ellipsis_rank) {
  const size_t ellipsis = term.find("...");
  Labels letters = term;
  if (ellipsis != std::string::npos) letters.erase(ellipsis, 3);
  if (!std::ranges::all_of(letters, is_letter))
    fail("the equation has the malformed term {}", in_quotes(term));
  return ellipsis == std::string::npos ? term : term.replace(ellipsis, 3, ellipsis_labels(ellipsis_rank));
}

std::vector<Factor> parse_factors(std::string_view terms, const Values& inputs) {
  if (std::ranges::count(terms, ',') + 1 != std::ssize(inputs)) {
    fail("the equation has {} terms for {} inputs", std::ranges::count(terms, ',') + 1, inputs.size());
  }
  std::vector<Factor> factors;
  for (const Value x : inputs) {
    const std::string term(terms.substr(0, terms.find(',')));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const Labels labels =
        parse_term(term, x.rank() - static_cast<int>(std::ranges::count_if(term, is_letter)));
    if (std::ssize(labels) != x.rank())
      fail("the term {} does not fit the shape {}", in_quotes(term), to_string(x.shape()));
    factors.push_back({x, labels});
  }
  return factors;
}

/// With no term for the output, it has the ellipsis, and then the letters that occur once, in their order.
Labels parse_output(std::optional<std::string> term, Labels all) {
  const auto is_ellipsis = [](char label) { return !is_letter(label); };
  int ellipsis_rank = 0;
  for (const char label : all) ellipsis_rank = std::max<int>(ellipsis_rank, is_ellipsis(label) ? label : 0);
  if (!term) {
    std::ranges::sort(all);
    term = "...";
    for (const char label : all) {
      if (is_letter(label) && std::ranges::count(all, label) == 1) *term += label;
    }
  }
  Labels output = parse_term(*term, ellipsis_rank);
  for (const char label : output) {
    if (!has(all, label) || std::ranges::count(output, label) > 1) {
      fail("the output {} repeats a letter, or has one that no input has", in_quotes(*term));
    }
  }
  return output;
}

Value arrange(const Factor& factor, const Labels& labels) {
  ir::Order order;
  for (const char label : labels) order.push_back(axis_of(factor, label));
  return transpose(factor.value, order);
}

Shape extents_of(const Factor& factor, const Labels& labels) {
  Shape shape;
  for (const char label : labels) shape.push_back(factor.value.extent(axis_of(factor, label)));
  return shape;
}

/// Where a label repeats, keeps the elements whose two positions are equal.
Factor take_diagonals(Factor factor) {
  for (size_t first = 0; first < factor.labels.size();) {
    const char label = factor.labels[first];
    const size_t second = factor.labels.find(label, first + 1);
    if (second == Labels::npos) {
      ++first;
      continue;
    }
    Value x = move_axis(factor.value, static_cast<int64_t>(second), -1);
    x = move_axis(x, static_cast<int64_t>(first), -1);
    const Size side =
        x.builder().require_equal(x.extent(-1), x.extent(-2), "a repeated letter has the extents {} and {}");
    x = reshape(x, join(extents(x, 0, x.rank() - 2), {side * side}));
    factor.value = slice(x, -1, 0, side, side + 1);
    factor.labels.erase(second, 1).erase(first, 1).push_back(label);
  }
  return factor;
}

Factor sum_all_but(const Factor& factor, const Labels& kept) {
  Integers axes;
  for (const char label : filter(factor.labels, kept, false)) axes.push_back(axis_of(factor, label));
  return {reduce(ReduceKind::kSum, factor.value, axes, /*keep_axes=*/false),
          filter(factor.labels, kept, true)};
}

/// Multiplies two factors, and sums over the labels that they share and that are not `kept`.
Factor contract(const Factor& a, const Factor& b, const Labels& kept) {
  const Labels shared = filter(a.labels, b.labels, true);
  const Labels batch = filter(shared, kept, true);
  const Labels inner = filter(shared, kept, false);
  const Labels rows = filter(a.labels, shared, false);
  const Labels columns = filter(b.labels, shared, false);
  const Shape depth = broadcast_shapes(a.value.builder(), extents_of(a, inner), extents_of(b, inner));

  // As [batch..., outer, inner].
  const auto as_matrices = [&](const Factor& factor, const Labels& outer) {
    const Value x =
        broadcast(arrange(factor, batch + outer + inner), join(extents_of(factor, batch + outer), depth));
    return reshape(x, join(extents_of(factor, batch), {product(extents_of(factor, outer)), product(depth)}));
  };
  const Value left = as_matrices(a, rows);
  const Value right = move_axis(as_matrices(b, columns), -1, -2);
  const Value y = inner.empty() ? left * right : matmul(left, right);
  const Shape shape = join(extents(y, 0, y.rank() - 2), join(extents_of(a, rows), extents_of(b, columns)));
  return {reshape(y, shape), batch + rows + columns};
}

}  // namespace

Value einsum(std::string equation, const Values& inputs) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<Factor> factors = parse_factors(equation.substr(0, arrow), inputs);
  const auto labels_from = [&](size_t first) {
    Labels labels;
    for (size_t i = first; i < factors.size(); ++i) labels += factors[i].labels;
    return labels;
  };
  const Labels output = parse_output(
      arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)), labels_from(0));

  Factor result = sum_all_but(take_diagonals(factors.front()), output + labels_from(1));
  for (size_t i = 1; i < factors.size(); ++i) {
    const Labels later = output + labels_from(i + 1);
    result = contract(result, sum_all_but(take_diagonals(factors[i]), later + result.labels), later);
  }
  return arrange(result, output);
}

}  // namespace ferrule::importing
