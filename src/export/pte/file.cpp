#include "export/pte/file.h"

#include <fmt/format.h>

#include <cstring>
#include <numeric>

#include "executorch/headers.h"
#include "executorch/names.h"
#include "executorch/program_generated.h"
#include "export/pte/segments.h"
#include "import/aten/scalar_types.h"
#include "ir/error.h"

namespace ferrule::pte_export {
namespace {

namespace fb = pte::fb;
using flatbuffers::Offset;

constexpr std::string_view kMethodName = "forward";
constexpr uint32_t kConstantSegment = 0;
constexpr uint32_t kStateSegment = 1;
constexpr uint32_t kArena = 1;

/// A node of a pytree, as torch serialises it.
std::string tree_node(std::string_view type, std::string_view context,
                      const std::vector<std::string>& children) {
  return fmt::format(R"({{"type": {}, "context": {}, "children_spec": [{}]}})", type, context,
                     fmt::join(children, ", "));
}

std::string tuple_tree(const std::vector<std::string>& children) {
  return tree_node(R"("builtins.tuple")", R"("null")", children);
}

std::string flat_tree(size_t leaves) {
  return tuple_tree(std::vector(leaves, tree_node("null", "null", {})));
}

SlotIds slots_at(const std::vector<Port>& ports) {
  SlotIds slots;
  for (const Port& port : ports) slots.push_back(port.slot);
  return slots;
}

class FileWriter {
 public:
  explicit FileWriter(const Assembly& assembly) : assembly_(assembly) {}

  void write(const std::filesystem::path& path) {
    fb::FinishProgramBuffer(builder_, program());
    const std::span<const std::byte> flat =
        std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize()));
    pte::ProgramHeader header{{}, sizeof(header), flat.size() + sizeof(header), 0, segment_bytes_};
    std::memcpy(header.magic, pte::ProgramHeader::kMagic.data(), sizeof(header.magic));
    header.segment_base = segment_start(header.flatbuffer_end);
    const uint32_t root = flatbuffers::ReadScalar<uint32_t>(flat.data()) + header.length;

    AtomicFile file(path);
    file.append(std::as_bytes(std::span(&root, 1)));
    file.append(flat.first(pte::kHeaderOffset).subspan(pte::kIdentifierOffset));
    file.append(std::as_bytes(std::span(&header, 1)));
    file.append(flat.subspan(pte::kHeaderOffset));
    uint64_t end = header.flatbuffer_end;
    for (const Segment& segment : segments_) {
      write_zeros(file, segment_start(end) - end);
      segment.write(file);
      end = segment_start(end) + segment.size();
    }
    file.commit();
  }

 private:
  /// A vector of what `make` gives for each.
  template <class Range, class Make>
  auto each(const Range& range, const Make& make) {
    std::vector<decltype(make(*range.begin()))> made;
    made.reserve(range.size());
    for (const auto& element : range) made.push_back(make(element));
    return builder_.CreateVector(made);
  }

  template <class T>
  auto none_of_type() {
    return builder_.CreateVector(std::vector<T>());
  }

  // Each part is made in a statement of its own, since the order of arguments is the compiler's to choose.
  Offset<fb::Program> program() {
    const auto methods = builder_.CreateVector(std::vector{method()});
    const auto names = builder_.CreateVector(port_names());
    const auto no_bytes = none_of_type<Offset<fb::Bytes>>();
    const auto constants = fb::CreateOffsetsDirect(builder_, kConstantSegment, &offsets_[kConstantSegment]);
    const auto states = builder_.CreateVector(
        std::vector{fb::CreateOffsetsDirect(builder_, kStateSegment, &offsets_[kStateSegment])});
    const auto segments = each(segments_, [&](const Segment& segment) {
      const uint64_t start = segment_start(segment_bytes_);
      segment_bytes_ = start + segment.size();
      return fb::CreateSegment(builder_, start, segment.size());
    });
    return fb::CreateProgram(builder_, 0, methods, no_bytes, no_bytes, segments, constants, states, names);
  }

  Offset<fb::Method> method() {
    const auto name = builder_.CreateString(kMethodName.data(), kMethodName.size());
    const std::string no_keywords = tree_node(R"("builtins.dict")", R"("[]")", {});
    const auto trees = fb::CreateTreesDirect(
        builder_,
        fmt::format("[1, {}]", tuple_tree({flat_tree(assembly_.inputs.size()), no_keywords})).c_str(),
        fmt::format("[1, {}]", flat_tree(assembly_.outputs.size())).c_str());
    const auto values = each(assembly_.slots, [&](const Slot& slot) {
      return std::visit([&](const auto& held) { return value(held); }, slot);
    });
    const auto inputs = builder_.CreateVector(slots_at(assembly_.inputs));
    const auto outputs = builder_.CreateVector(slots_at(assembly_.outputs));
    const auto steps =
        each(assembly_.instructions, [&](const Instruction& step) { return instruction(step); });
    const auto chains = builder_.CreateVector(std::vector{fb::CreateChain(builder_, inputs, outputs, steps)});
    const auto operators = each(assembly_.operators, [&](const auto& op) {
      return fb::CreateOperatorDirect(builder_, op.first.c_str(), op.second.c_str());
    });
    const auto delegates = each(assembly_.blobs, [&](const ir::Tensor& blob) {
      const auto backend =
          builder_.CreateSharedString(pte::kXnnpackBackend.data(), pte::kXnnpackBackend.size());
      const auto place = fb::CreateBlobReference(builder_, fb::BlobPlace::Segment, segment_of(blob));
      return fb::CreateDelegate(builder_, backend, place, none_of_type<Offset<fb::CompileSpec>>());
    });
    const auto arenas = builder_.CreateVector(std::vector<int64_t>{0, assembly_.arena_bytes});
    return fb::CreateMethod(builder_, name, trees, values, inputs, outputs, chains, operators, delegates,
                            arenas);
  }

  uint32_t segment_of(const ir::Tensor& bytes) {
    segments_.emplace_back().add(bytes);
    return static_cast<uint32_t>(segments_.size() - 1);
  }

  std::vector<Offset<fb::NamedSegment>> port_names() {
    std::vector<Offset<fb::NamedSegment>> entries;
    const auto add = [&](const std::string& key, const std::string& name) {
      const auto bytes = std::as_bytes(std::span(name));
      const uint32_t segment = segment_of({DType::kUInt8, {std::ssize(bytes)}, bytes, nullptr});
      entries.push_back(fb::CreateNamedSegmentDirect(builder_, key.c_str(), segment));
    };
    for (size_t i = 0; i < assembly_.inputs.size(); ++i) {
      const Port& input = assembly_.inputs[i];
      add(pte::input_name_key(kMethodName, i), input.name);
      for (size_t axis = 0; axis < input.shape.size(); ++axis) {
        if (const auto* dimension = std::get_if<std::string>(&input.shape[axis]))
          add(pte::dimension_name_key(kMethodName, i, axis), *dimension);
      }
    }
    for (size_t i = 0; i < assembly_.outputs.size(); ++i)
      add(pte::output_name_key(kMethodName, i), assembly_.outputs[i].name);
    return entries;
  }

  template <class Table>
  Offset<fb::Value> as_value(Offset<Table> table) {
    return fb::CreateValue(builder_, fb::AnyValueTraits<Table>::enum_value, table.Union());
  }

  Offset<fb::Value> value(const Literal& literal) {
    if (const auto* flag = std::get_if<bool>(&literal)) return as_value(fb::CreateBool(builder_, *flag));
    if (const auto* whole = std::get_if<int64_t>(&literal)) return as_value(fb::CreateInt(builder_, *whole));
    if (const auto* text = std::get_if<std::string>(&literal))
      return as_value(fb::CreateString(builder_, builder_.CreateString(*text)));
    const auto* real = std::get_if<double>(&literal);
    if (real == nullptr) return as_value(fb::CreateNull(builder_));
    // Or -0 would be left out, as equal to the default.
    builder_.ForceDefaults(true);
    const auto number = fb::CreateDouble(builder_, *real);
    builder_.ForceDefaults(false);
    return as_value(number);
  }

  Offset<fb::Value> value(const ListSlot& list) {
    if (list.kind == ListSlot::Kind::kTensors)
      return as_value(fb::CreateTensorListDirect(builder_, &list.items));
    if (list.kind == ListSlot::Kind::kOptionalTensors)
      return as_value(fb::CreateOptionalTensorListDirect(builder_, &list.items));
    return as_value(fb::CreateIntList(builder_, each(list.items, [](SlotId item) { return int64_t{item}; })));
  }

  Offset<fb::Value> value(const TensorSlot& tensor) {
    const auto sizes = each(tensor.sizes, [](int64_t size) { return static_cast<int32_t>(size); });
    std::vector<uint8_t> axes(tensor.sizes.size());
    std::iota(axes.begin(), axes.end(), uint8_t{0});
    const auto order = builder_.CreateVector(axes);
    Offset<fb::Allocation> place;
    if (tensor.buffer && !tensor.is_borrowed) {
      const auto offset = static_cast<uint64_t>(assembly_.buffers[*tensor.buffer].offset);
      place = fb::CreateAllocation(builder_, kArena, static_cast<uint32_t>(offset),
                                   static_cast<uint32_t>(offset >> 32));
    }
    Offset<fb::TensorExtras> extras;
    if (!tensor.name.empty())
      extras = fb::CreateTensorExtras(builder_, 0, builder_.CreateString(tensor.name));
    const uint32_t data =
        tensor.data ? data_index(*tensor.data, tensor.buffer ? kStateSegment : kConstantSegment) : 0;
    return as_value(
        fb::CreateTensor(builder_, scalar_type_of(tensor.dtype), 0, sizes, order, false, data, place, 0,
                         tensor.is_dynamic ? fb::Dynamism::Bounded : fb::Dynamism::Static, extras));
  }

  uint32_t data_index(size_t data, uint32_t segment) {
    uint32_t& index = data_indices_[data];
    if (index == 0) {
      index = static_cast<uint32_t>(offsets_[segment].size());
      offsets_[segment].push_back(segments_[segment].add(assembly_.data[data]));
    }
    return index;
  }

  template <class Table>
  Offset<fb::Instruction> as_instruction(Offset<Table> table) {
    return fb::CreateInstruction(builder_, fb::AnyInstructionTraits<Table>::enum_value, table.Union());
  }

  Offset<fb::Instruction> instruction(const Instruction& step) {
    const auto target = static_cast<int32_t>(step.target);
    switch (step.kind) {
      case Instruction::Kind::kKernel:
        return as_instruction(fb::CreateKernelCallDirect(builder_, target, &step.arguments));
      case Instruction::Kind::kDelegate:
        return as_instruction(fb::CreateDelegateCallDirect(builder_, target, &step.arguments));
      case Instruction::Kind::kMove:
        return as_instruction(fb::CreateMove(builder_, step.arguments[0], step.arguments[1]));
      case Instruction::Kind::kJumpIfFalse:
        break;
    }
    return as_instruction(fb::CreateJumpIfFalse(builder_, step.arguments[0], target));
  }

  const Assembly& assembly_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Segment> segments_ = std::vector<Segment>(2);
  uint64_t segment_bytes_ = 0;
  /// For the constants and for the states. The first of each stands for no tensor.
  std::vector<uint64_t> offsets_[2] = {{0}, {0}};
  std::map<size_t, uint32_t> data_indices_;
};

}  // namespace

int8_t scalar_type_of(DType dtype) {
  for (const aten::ScalarTypes& row : aten::kScalarTypes) {
    if (row.foreign == nullptr && row.dtype == dtype) return static_cast<int8_t>(row.first);
  }
  unsupported("ExecuTorch has no element type {}", name_of(dtype));
}

void write_file(const Assembly& assembly, const std::filesystem::path& path) {
  FileWriter(assembly).write(path);
}

}  // namespace ferrule::pte_export
