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
        tensors_(items(method.tensors())) {}

  std::string draw() {
    text_ =
        fmt::format("  subgraph cluster_{} {{\n    label=\"{}\";\n", index_, escaped(method_.name()->str()));
    for (const fb::Port* input : items(method_.inputs()))
      writers_[input->buffer()] = {port(*input, "lightblue")};
    for (const fb::State* state : items(method_.states())) {
      writers_[state->current()->buffer()] = {port(*state->current(), "khaki")};
    }
    for (const fb::Step* each : items(method_.steps())) step(*each);
    for (const fb::Port* output : items(method_.outputs()))
      edges(output->buffer(), port(*output, "palegreen"));
    for (const fb::State* state : items(method_.states())) {
      edges(state->next()->buffer(), port(*state->next(), "khaki"));
    }
    return text_ + "  }\n";
  }

 private:
  std::string shape(const flatbuffers::Vector<int>* sizes) const {
    std::vector<std::string> texts;
    for (const int size : items(sizes)) texts.push_back(sizes_.at(size).text());
    return escaped('[' + joined(texts, ", ") + ']');
  }

  size_t node(const std::vector<std::string>& lines, std::string_view attributes) {
    text_ +=
        fmt::format("    m{}n{} [label=\"{}\"{}];\n", index_, node_count_, joined(lines, "\\n"), attributes);
    return node_count_++;
  }

  size_t port(const fb::Port& port, const char* colour) {
    return node({escaped(port.name()->str()), shape(port.shape())},
                fmt::format(", style=\"rounded,filled\", fillcolor={}", colour));
  }

  void edges(int buffer, size_t reader) {
    if (buffer < 0) return;
    for (const size_t writer : writers_[buffer]) {
      text_ += fmt::format("    m{0}n{1} -> m{0}n{2};\n", index_, writer, reader);
    }
  }

  void step(const fb::Step& step) {
    std::vector<std::string> lines = {fb::EnumNameKernel(step.kernel_type()), escaped(step.origin()->str())};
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
    const size_t self = node(lines, "");
    for (const int buffer : read) edges(buffer, self);
    // Several steps may each fill a part of one buffer. One that also reads it stands for those before.
    for (const int buffer : written) {
      if (read.contains(buffer)) writers_[buffer].clear();
      writers_[buffer].push_back(self);
    }
  }

  const fb::Method& method_;
  size_t index_;
  std::vector<Formula> sizes_;
  std::vector<const fb::Tensor*> tensors_;
  std::map<int, std::vector<size_t>> writers_;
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
