#include "tools/state_suggestions.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "base/dtype.h"
#include "tools/dataflow.h"
#include "tools/metadata.h"
#include "tools/port_names.h"
#include "tools/wording.h"

namespace ferrule::tools {
namespace {

/// Why a pair looks like state, from the weakest reason to the strongest.
enum class Evidence { kNone, kStructure, kBothLookLikeState, kSameStem, kSameStemAndNumbers };

struct Candidate {
  ferrule_port port;
  const fb::Port* stored;
  PortName name;
  /// By its name, or by its place at a recurrent layer.
  bool looks_like_state = false;
};

bool may_feed(const ferrule_port& output, const ferrule_port& input) {
  if (output.dtype != input.dtype || output.rank != input.rank) return false;
  if (output.time_axis >= 0 || input.time_axis >= 0) return false;
  for (size_t axis = 0; axis < input.rank; ++axis) {
    if (output.shape[axis] >= 0 && input.shape[axis] >= 0 && output.shape[axis] != input.shape[axis])
      return false;
  }
  return true;
}

bool has_same_extent(const ferrule_port& a, size_t a_axis, const ferrule_port& b, size_t b_axis) {
  return a.shape[a_axis] == b.shape[b_axis] &&
         (a.shape[a_axis] >= 0 || std::string_view(a.labels[a_axis]) == b.labels[b_axis]);
}

/// Of ports with the same rank.
bool has_same_shape(const ferrule_port& a, const ferrule_port& b) {
  for (size_t axis = 0; axis < a.rank; ++axis) {
    if (!has_same_extent(a, axis, b, axis)) return false;
  }
  return true;
}

/// Another picture of the same size, or another signal of the same length.
bool has_same_frame(const ferrule_port& a, const ferrule_port& b) {
  if (a.rank == 0 || b.rank == 0) return a.rank == b.rank;
  if (!has_same_extent(a, a.rank - 1, b, b.rank - 1)) return false;
  return a.shape[a.rank - 1] < 0 || a.rank == 1 || b.rank == 1 ||
         has_same_extent(a, a.rank - 2, b, b.rank - 2);
}

class StateMatcher {
 public:
  StateMatcher(const Program& program, size_t method)
      : method_(*items(metadata_of(program).methods()).at(method)),
        flow_(method_),
        inputs_(candidates(program.ports(FERRULE_INPUT, method), items(method_.inputs()), true)),
        outputs_(candidates(program.ports(FERRULE_OUTPUT, method), items(method_.outputs()), false)) {
    const auto main = std::ranges::find(inputs_, false, &Candidate::looks_like_state);
    if (main != inputs_.end()) main_input_ = &*main;
    for (const Candidate& output : outputs_)
      deepest_ = std::max(deepest_, flow_.depth(output.stored->buffer()));
  }

  std::vector<StateSuggestion> match() const {
    std::vector<std::tuple<Evidence, size_t, size_t>> pairs;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const std::vector<bool> reached = flow_.reached_from(inputs_[i].stored->buffer());
      for (size_t o = 0; o < outputs_.size(); ++o) {
        const Evidence found = evidence(inputs_[i], outputs_[o], reached.at(outputs_[o].stored->buffer()));
        if (found != Evidence::kNone) pairs.emplace_back(found, i, o);
      }
    }
    // Among equals the last input goes with the last output, since state follows the signal in both lists.
    std::ranges::sort(pairs, std::greater());
    std::vector<std::optional<size_t>> feeders(inputs_.size());
    std::vector<bool> is_taken(outputs_.size());
    for (const auto& [found, input, output] : pairs) {
      if (feeders[input] || is_taken[output]) continue;
      feeders[input] = output;
      is_taken[output] = true;
    }
    std::vector<StateSuggestion> suggestions;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (feeders[i]) suggestions.push_back({outputs_[*feeders[i]].port.name, inputs_[i].port.name});
    }
    // With nothing else going in or coming out, it is a function of its input, whatever that is called.
    if (suggestions.size() == inputs_.size() && suggestions.size() == outputs_.size()) suggestions.clear();
    return suggestions;
  }

 private:
  std::vector<Candidate> candidates(const std::vector<ferrule_port>& ports,
                                    const std::vector<const fb::Port*>& stored, bool are_inputs) const {
    std::vector<Candidate> list;
    for (size_t i = 0; i < ports.size(); ++i) {
      const PortName name(ports[i].name);
      const int buffer = stored.at(i)->buffer();
      const bool is_recurrent = are_inputs ? flow_.starts_recurrence(buffer) : flow_.ends_recurrence(buffer);
      list.push_back({ports[i], stored[i], name, name.names_state || is_recurrent});
    }
    return list;
  }

  Evidence evidence(const Candidate& input, const Candidate& output, bool depends) const {
    if (&input == main_input_ || !may_feed(output.port, input.port)) return Evidence::kNone;
    const bool is_like_main = main_input_ != nullptr && has_same_frame(input.port, main_input_->port);
    if (!input.name.stem.empty() && input.name.stem == output.name.stem) {
      const bool is_signal = input.name.names_signal || is_like_main;
      // A cache that is shorter than a block is replaced whole, and owes nothing to its old value.
      const bool is_plausible =
          input.looks_like_state ? depends || has_same_shape(input.port, output.port) : depends && !is_signal;
      if (is_plausible)
        return input.name.numbers == output.name.numbers ? Evidence::kSameStemAndNumbers
                                                         : Evidence::kSameStem;
    }
    if (!depends || !keeps_or_extends_shape(input, output)) return Evidence::kNone;
    if (input.looks_like_state && output.looks_like_state) return Evidence::kBothLookLikeState;
    if (!input.looks_like_state && (!input.name.is_anonymous || is_like_main || !is_float_array(input.port)))
      return Evidence::kNone;
    // A model's result is the last thing that it computes, and state is left behind on the way there.
    const bool is_result = output.name.names_signal || flow_.depth(output.stored->buffer()) == deepest_;
    return is_result && !output.looks_like_state ? Evidence::kNone : Evidence::kStructure;
  }

  static bool is_float_array(const ferrule_port& port) {
    return is_float(static_cast<DType>(port.dtype)) &&
           std::any_of(port.shape, port.shape + port.rank, [](int64_t size) { return size != 1; });
  }

  /// An axis that varies must stay, grow, or be a batch, which may follow that of another input.
  bool keeps_or_extends_shape(const Candidate& input, const Candidate& output) const {
    for (flatbuffers::uoffset_t axis = 0; axis < input.port.rank; ++axis) {
      if (has_same_extent(input.port, axis, output.port, axis)) continue;
      const int current = input.stored->shape()->Get(axis);
      const fb::Size& next = *method_.sizes()->Get(output.stored->shape()->Get(axis));
      const bool grows = next.op() == fb::SizeOp::Add && (next.a() == current || next.b() == current);
      const bool is_batch = axis < 2 && axis + 1 < input.port.rank && input.looks_like_state;
      if (!grows && !is_batch) return false;
    }
    return true;
  }

  const fb::Method& method_;
  Dataflow flow_;
  std::vector<Candidate> inputs_, outputs_;
  /// What the model is about: its audio, picture or tokens.
  const Candidate* main_input_ = nullptr;
  int deepest_ = 0;
};

}  // namespace

std::vector<StateSuggestion> suggest_state(const Program& program, size_t method) {
  return StateMatcher(program, method).match();
}

std::string state_flags(const std::vector<StateSuggestion>& suggestions) {
  std::vector<std::string> flags;
  for (const auto& [output, input] : suggestions) flags.push_back(flag_text("--state", output + '=' + input));
  return joined(flags, " ");
}

}  // namespace ferrule::tools
