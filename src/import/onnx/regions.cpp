#include "import/onnx/regions.h"

#include <algorithm>
#include <climits>

#include "import/onnx/ops/common.h"
#include "ir/ops/control.h"
#include "ir/ops/indexing.h"

namespace ferrule::onnx {
namespace {

/// Abandons a region that was built for too narrow a form of its items.
struct Rebuild final : std::exception {};

template <class Build>
Items until_settled(const Build& build) {
  for (;;) {
    try {
      return build();
    } catch (const Rebuild&) {
      continue;
    }
  }
}

/// Takes items across a region's edge as tensors, each in one form that suits every path. Forms only ever
/// widen.
class Crossing {
 public:
  Crossing(ir::Builder& builder, std::string_view paths)
      : builder_(builder),
        paths_(paths),
        first_inner_(builder.graph().new_dimension("").as_dimension()->id) {}

  const std::optional<Packing>& packing(size_t index) const { return packings_[index]; }

  /// Throws Rebuild if the forms had to widen for these items.
  void admit(const Items& items) {
    if (!has_examples_) {
      has_examples_ = true;
      examples_ = items;
      packings_.resize(items.size());
      for (size_t i = 0; i < items.size(); ++i) widen(i, items[i]);
      return;
    }
    if (items.size() != examples_.size())
      fail("{} give {} and {} results", paths_, examples_.size(), items.size());
    const std::vector<std::optional<Packing>> before = packings_;
    for (size_t i = 0; i < items.size(); ++i) widen(i, items[i]);
    if (packings_ != before) throw Rebuild();
  }

  Values flatten(const Items& items) const {
    Values values;
    for (size_t i = 0; i < items.size(); ++i) {
      if (items[i].tensor) values.push_back(items[i].tensor);
      if (!items[i].sequence) continue;
      const std::optional<Packing>& form = packings_[i];
      const Sequence sequence = form ? pack(builder_, *items[i].sequence, *form) : *items[i].sequence;
      values.insert(values.end(), sequence.elements.begin(), sequence.elements.end());
      if (sequence.data) values.push_back(sequence.data);
      if (sequence.table) values.push_back(sequence.table);
    }
    return values;
  }

  Items restore(std::span<const Value> values) const {
    auto next = values.begin();
    Items items = examples_;
    for (size_t i = 0; i < items.size(); ++i) {
      if (items[i].tensor) items[i].tensor = *next++;
      if (!items[i].sequence) continue;
      Sequence sequence;
      if (const std::optional<Packing>& form = packings_[i]) {
        sequence.packing = *form;
        sequence.data = *next++;
        if (form->is_ragged()) sequence.table = *next++;
      } else {
        while (sequence.elements.size() < items[i].sequence->elements.size())
          sequence.elements.push_back(*next++);
      }
      items[i] = std::move(sequence);
    }
    return items;
  }

 private:
  void widen(size_t index, const Item& item) {
    const Item& example = examples_[index];
    if (item.kind() != example.kind()) {
      throw ir::BranchRanksDiffer(
          fmt::format("{} give {} and {} as result {}", paths_, example.kind(), item.kind(), index));
    }
    if (!item.sequence) return;
    std::optional<Packing>& form = packings_[index];
    if (!form && item.sequence->is_listed() && item.sequence->length() == example.sequence->length()) return;
    for (const Item* each : {&example, &item}) {
      std::optional<Packing> needed = each->sequence->find_packing();
      if (!needed) continue;
      for (size_t axis = 0; axis < needed->extents.size(); ++axis) {
        if (is_inner(needed->extents[axis].value_or(0))) needed->vary(axis);
      }
      if (!form) form = needed;
      form->widen(*needed);
    }
  }

  /// Whether it has a meaning only inside the region, and only for one pass.
  bool is_inner(const Size& size) const {
    std::vector<ir::Dimension> dimensions;
    collect_dimensions(size, dimensions);
    return std::ranges::any_of(dimensions,
                               [this](const ir::Dimension& each) { return each.id > first_inner_; });
  }

  ir::Builder& builder_;
  std::string_view paths_;
  int first_inner_;
  bool has_examples_ = false;
  Items examples_;
  /// Nothing for a tensor, and for a list of one length.
  std::vector<std::optional<Packing>> packings_;
};

/// The value of a scalar, if it is known. An absent condition holds.
std::optional<int64_t> known_scalar(Value x) {
  if (!x) return 1;
  return x.constant() != nullptr ? std::optional(x.constant()->integers()[0]) : std::nullopt;
}

Value both(Value a, Value b) {
  if (!a || !b) return a ? a : b;
  if (known_scalar(a) == 1) return b;
  return known_scalar(b) == 1 ? a : a & b;
}

/// A pass's carried items, and then the longer sequence of each row.
Items next_items(const Items& items, const Pass& pass) {
  Items next = pass.carried;
  for (const Value row : pass.rows) next.emplace_back(with_element(*items[next.size()].sequence, row));
  return next;
}

class LoopBuilder {
 public:
  LoopBuilder(ir::Builder& builder, const LoopDef& loop)
      : builder_(builder),
        loop_(loop),
        crossing_(builder, "a loop's first pass and its next"),
        start_(loop.initial) {
    start_.resize(start_.size() + loop.row_count, Sequence());
    // Exporters write "no limit" as the largest number that they have.
    is_counted_ = loop.limit && known_scalar(loop.limit).value_or(0) < INT32_MAX;
  }

  /// Each pass by itself, which keeps lists as lists. Nothing if the passes are many, or their number is not
  /// known.
  std::optional<Items> unrolled() {
    constexpr size_t kMostValues = 20'000;
    const int64_t limit = loop_.limit ? known_scalar(loop_.limit).value_or(0) : 0;
    if (limit < 1 || limit > kMostSpelledOut || known_scalar(loop_.begins) != 1) return std::nullopt;
    const size_t budget = builder_.graph().value_count() + kMostValues;
    Items items = start_;
    std::optional<int64_t> goes_on = 1;
    const ir::Block block = builder_.region({}, [&] {
      for (int64_t counter = 0; counter < limit && goes_on == 1; ++counter) {
        const Pass pass = run_body(size_scalar(builder_, counter), items);
        items = next_items(items, pass);
        goes_on = builder_.graph().value_count() <= budget ? known_scalar(pass.goes_on) : std::nullopt;
      }
      return Values();
    });
    if (!goes_on) return std::nullopt;
    for (ir::Node* node : block.nodes) builder_.keep(node);
    return items;
  }

  Items rolled() {
    crossing_.admit(start_);
    return until_settled([this] { return attempt(); });
  }

 private:
  Pass run_body(Value counter, const Items& items) const {
    return loop_.body(counter, {items.begin(), items.begin() + std::ssize(loop_.initial)});
  }

  Value holds(Value condition, Value counter) const {
    const Value result = both(condition, loop_.limit ? counter < loop_.limit : Value());
    return result ? result : builder_.scalar(1, DType::kBool);
  }

  /// Room for the rows of all passes, if their number and shape are known before the first.
  Value slots_for(size_t index) const {
    const std::optional<Packing>& packing = crossing_.packing(index);
    if (!is_counted_ || !packing || packing->is_ragged()) return {};
    const Value most = maximum(loop_.limit, 0);
    Shape shape =
        to_sizes(known_scalar(loop_.begins) == 1 ? most : where(loop_.begins, most, 0), kNotNegative);
    for (const std::optional<Size>& extent : packing->extents) shape.push_back(extent.value_or(0));
    return full(builder_, shape, 0, packing->dtype);
  }

  Items attempt() {
    Items start = start_;
    std::vector<size_t> slotted;
    for (size_t i = loop_.initial.size(); i < start.size(); ++i) {
      if (const Value slots = slots_for(i)) {
        start[i] = Sequence::stacked(slots);
        slotted.push_back(i);
      }
    }
    const auto carried_values = [&](Value condition, Value counter, const Items& items) {
      Values values = crossing_.flatten(items);
      values.insert(values.begin(), {holds(condition, counter), counter});
      return values;
    };
    const auto carried_items = [&](std::span<const Value> values) {
      return crossing_.restore(values.subspan(2));
    };

    const auto body = [&](const Values& carried) {
      const Value counter = carried[1];
      const Items items = carried_items(carried);
      const Pass pass = run_body(counter, items);
      is_counted_ = is_counted_ && known_scalar(pass.goes_on) == 1;
      if (!is_counted_ && !slotted.empty()) throw Rebuild();
      Items shown = items;
      for (const size_t i : slotted) shown[i] = Sequence();
      Items next = next_items(shown, pass);
      crossing_.admit(next);
      for (const size_t i : slotted)
        next[i] = Sequence::stacked(
            scatter(items[i].sequence->data, pass.rows[i - loop_.initial.size()], {counter}));
      return carried_values(pass.goes_on, counter + 1, next);
    };
    return carried_items(ir::loop(carried_values(loop_.begins, size_scalar(builder_, 0), start), body));
  }

  ir::Builder& builder_;
  const LoopDef& loop_;
  Crossing crossing_;
  Items start_;
  /// Whether, as far as has been seen, a loop that begins makes as many passes as its limit.
  bool is_counted_ = false;
};

}  // namespace

Items choose_items(Value condition, const std::function<Items()>& then_branch,
                   const std::function<Items()>& else_branch) {
  if (const std::optional<int64_t> known = known_scalar(condition))
    return *known != 0 ? then_branch() : else_branch();
  Crossing crossing(condition.builder(), "the branches");
  const auto leave = [&](const Items& items) {
    crossing.admit(items);
    return crossing.flatten(items);
  };
  return until_settled([&] {
    return crossing.restore(conditional(
        condition, [&] { return leave(then_branch()); }, [&] { return leave(else_branch()); }));
  });
}

Items repeat(ir::Builder& builder, const LoopDef& loop) {
  LoopBuilder passes(builder, loop);
  if (std::ranges::any_of(loop.initial, [](const Item& item) { return !item.tensor; })) {
    std::optional<Items> items = passes.unrolled();
    return items ? std::move(*items) : passes.rolled();
  }
  try {
    return passes.rolled();
  } catch (const ir::BranchRanksDiffer&) {
    std::optional<Items> items = passes.unrolled();
    if (!items) throw;
    return std::move(*items);
  }
}

}  // namespace ferrule::onnx
