#include <fmt/core.h>

#include <map>
#include <set>

#include "tools/formula.h"
#include "tools/metadata.h"
#include "tools/summary.h"
#include "tools/wording.h"

namespace ferrule::tools {
namespace {

constexpr size_t kLongestLine = 80;

/// One line of a label. Graphviz gives a meaning to backslashes and to HTML entities even between quotes.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text.substr(0, kLongestLine))) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
    if (c == '&') result += "amp;";
  }
  return text.size() > kLongestLine ? result + "..." : result;
}

class MethodDrawing {
 public:
  MethodDrawing(const fb::Method& method, size_t index)
      : method_(method),
        index_(index),
        sizes_(Formula::of_sizes(method)),
        tensors_(items(method.tensors())),
        segments_(items(method.segments())) {}

  std::string draw() {
    text_ =
        fmt::format("  subgraph cluster_{} {{\n    label=\"{}\";\n", index_, escaped(method_.name()->str()));
    for (const fb::Port* input : items(method_.inputs()))
      writers_[input->buffer()] = {port(*input, "lightblue")};
    for (const fb::State* state : items(method_.states())) {
      writers_[state->current()->buffer()] = {port(*state->current(), "khaki")};
    }
    steps();
    for (const fb::Port* output : items(method_.outputs()))
      edges(output->buffer(), port(*output, "palegreen"));
    for (const fb::State* state : items(method_.states())) {
      edges(state->next()->buffer(), port(*state->next(), "khaki"));
    }
    return text_ + "  }\n";
  }

 private:
  struct Node {
    size_t number;
    /// -1 for a port.
    int segment;
  };

  std::string shape(const flatbuffers::Vector<int>* sizes) const {
    std::vector<std::string> texts;
    for (const int size : items(sizes)) texts.push_back(sizes_.at(size).text());
    return escaped('[' + joined(texts, ", ") + ']');
  }

  Node node(const std::vector<std::string>& lines, int segment, std::string_view attributes = "") {
    text_ +=
        fmt::format("    m{}n{} [label=\"{}\"{}];\n", index_, node_count_, joined(lines, "\\n"), attributes);
    return {node_count_++, segment};
  }

  Node port(const fb::Port& port, const char* colour) {
    return node({escaped(port.name()->str()), shape(port.shape())}, -1,
                fmt::format(", style=\"rounded,filled\", fillcolor={}", colour));
  }

  /// The branches of an If write the same buffers, but neither sees what the other wrote.
  bool can_precede(const Node& writer, const Node& reader) const {
    if (writer.segment < 0 || reader.segment < 0) return true;
    std::set<int> seen;
    for (std::vector<int> pending = {writer.segment}; !pending.empty();) {
      const int segment = pending.back();
      pending.pop_back();
      if (segment == reader.segment) return true;
      if (segment < 0 || !seen.insert(segment).second) continue;
      pending.push_back(segments_.at(segment)->next());
      if (segments_[segment]->condition() >= 0) pending.push_back(segments_[segment]->otherwise());
    }
    return false;
  }

  void edges(int buffer, const Node& reader, std::string_view attributes = "") {
    if (buffer < 0) return;
    for (const Node& writer : writers_[buffer]) {
      if (!can_precede(writer, reader)) continue;
      text_ +=
          fmt::format("    m{0}n{1} -> m{0}n{2}{3};\n", index_, writer.number, reader.number, attributes);
    }
  }

  void steps() {
    const auto all = items(method_.steps());
    std::vector<int> segment_of(all.size(), -1);
    std::multimap<int, std::pair<int, bool>> conditions;
    for (int index = 0; index < std::ssize(segments_); ++index) {
      const fb::Segment& segment = *segments_[index];
      for (int i = 0; i < segment.step_count(); ++i) segment_of.at(segment.first_step() + i) = index;
      if (segment.condition() < 0) continue;
      const int buffer = tensors_.at(segment.condition())->buffer();
      conditions.insert({{segment.next(), {buffer, true}}, {segment.otherwise(), {buffer, false}}});
    }
    for (size_t i = 0; i < all.size(); ++i) {
      const Node drawn = step(*all[i], segment_of[i]);
      while (const auto entry = conditions.extract(drawn.segment)) {
        const auto [buffer, value] = entry.mapped();
        edges(buffer, drawn, fmt::format(" [style=dashed, label=\"{}\"]", value));
      }
    }
  }

  Node step(const fb::Step& step, int segment) {
    const fb::Delegate* delegate = step.kernel_as_Delegate();
    std::vector<std::string> lines = {
        delegate != nullptr ? escaped(method_.delegates()->Get(delegate->index())->backend()->str())
                            : fb::EnumNameKernel(step.kernel_type()),
        escaped(step.origin()->str())};
    std::set<int> read;
    std::set<int> written;
    for (const int tensor : items(step.inputs())) {
      if (tensor >= 0) read.insert(tensors_.at(tensor)->buffer());
    }
    for (const int tensor : items(step.outputs())) {
      if (tensor < 0) continue;
      written.insert(tensors_.at(tensor)->buffer());
      lines.push_back(shape(tensors_[tensor]->shape()));
    }
    const Node self =
        node(lines, segment, delegate != nullptr ? ", shape=box3d, style=filled, fillcolor=plum" : "");
    for (const int buffer : read) edges(buffer, self);
    // Several steps may each fill a part of one buffer. One that also reads it stands for those before.
    for (const int buffer : written) {
      std::erase_if(writers_[buffer],
                    [&](const Node& writer) { return read.contains(buffer) && writer.segment == segment; });
      writers_[buffer].push_back(self);
    }
    return self;
  }

  const fb::Method& method_;
  size_t index_;
  std::vector<Formula> sizes_;
  std::vector<const fb::Tensor*> tensors_;
  std::vector<const fb::Segment*> segments_;
  std::map<int, std::vector<Node>> writers_;
  size_t node_count_ = 0;
  std::string text_;
};

}  // namespace

std::string to_dot(const Program& program, std::optional<size_t> method) {
  std::string text = "digraph program {\n  node [shape=box, fontname=Helvetica, fontsize=10];\n";
  const auto methods = items(metadata_of(program).methods());
  for (size_t i = 0; i < methods.size(); ++i) {
    if (method.value_or(i) == i) text += MethodDrawing(*methods[i], i).draw();
  }
  return text + "}\n";
}

}  // namespace ferrule::tools
