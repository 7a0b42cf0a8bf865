// Checks that each number in the metadata refers to something. What depends on sizes is checked by prepare.
#include <algorithm>

#include "base/limits.h"
#include "format/file.h"
#include "format/formulas.h"

namespace ferrule {
namespace {

template <class T>
bool is_in(int64_t index, const flatbuffers::Vector<T>* list) {
  return index >= 0 && index < static_cast<int64_t>(list->size());
}

template <class T>
bool is_in_or_none(int64_t index, const flatbuffers::Vector<T>* list) {
  return index == -1 || is_in(index, list);
}

template <class T, class Predicate>
bool all(const flatbuffers::Vector<T>* list, Predicate holds) {
  return std::ranges::all_of(*list, holds);
}

/// FlatBuffers' verifier aligns only the length of a list, not its elements.
template <class T>
bool is_aligned(const flatbuffers::Vector<const T*>* list) {
  return list->size() == 0 || reinterpret_cast<uintptr_t>(list->Data()) % alignof(T) == 0;
}

bool are_same(const flatbuffers::Vector<int32_t>* a, const flatbuffers::Vector<int32_t>* b) {
  return std::equal(a->begin(), a->end(), b->begin(), b->end());
}

class MethodCheck {
 public:
  MethodCheck(const fb::Program& program, const fb::Method& method) : program_(program), method_(method) {}

  const char* find_fault() const {
    if (!has_sound_sizes(method_)) return "a size's formula is wrong";
    if (!all(method_.buffers(), [this](auto* each) { return is_sound(*each); })) return "a buffer is wrong";
    if (!all(method_.tensors(), [this](auto* each) { return is_sound(*each); })) return "a tensor is wrong";
    if (!has_sound_segments()) return "a segment is wrong";
    if (!has_sound_steps()) return "a step is wrong";
    if (!has_sound_ports()) return "an input, output or state is wrong";
    if (!all(method_.delegates(), [this](auto* each) {
          return is_in(each->blob(), program_.weights()) && each->late_outputs() <= method_.tensors()->size();
        }))
      return "a delegate is wrong";
    return nullptr;
  }

 private:
  bool is_size(int index) const { return is_in(index, method_.sizes()); }
  bool are_sizes(const flatbuffers::Vector<int32_t>* list) const {
    return all(list, [this](int index) { return is_size(index); });
  }
  bool is_shape(const flatbuffers::Vector<int32_t>* list) const {
    return list->size() <= kMaxRank && are_sizes(list);
  }

  const fb::Port* owner(const fb::Buffer& buffer) const {
    const int index = buffer.index();
    if (buffer.kind() == fb::BufferKind::Input)
      return is_in(index, method_.inputs()) ? at(method_.inputs(), index) : nullptr;
    if (buffer.kind() == fb::BufferKind::Output)
      return is_in(index, method_.outputs()) ? at(method_.outputs(), index) : nullptr;
    if (buffer.kind() > fb::BufferKind::MAX || !is_in(index, method_.states())) return nullptr;
    const fb::State* state = at(method_.states(), index);
    return buffer.kind() == fb::BufferKind::State ? state->current() : state->next();
  }

  bool is_sound(const fb::Buffer& buffer) const {
    if (!is_size(buffer.bytes()) || buffer.first() < 0 || buffer.first() > buffer.last() ||
        buffer.last() > static_cast<int64_t>(method_.steps()->size()) + 1) {
      return false;
    }
    if (buffer.kind() == fb::BufferKind::Arena) return true;
    if (buffer.kind() == fb::BufferKind::Weight) return is_in(buffer.index(), program_.weights());
    const fb::Port* port = owner(buffer);
    return port != nullptr && is_in(port->buffer(), method_.buffers()) &&
           at(method_.buffers(), port->buffer()) == &buffer;
  }

  bool is_sound(const fb::Tensor& tensor) const {
    return is_in(tensor.buffer(), method_.buffers()) && size_of(DType{tensor.dtype()}) > 0 &&
           is_size(tensor.offset()) && is_shape(tensor.shape()) && are_sizes(tensor.strides()) &&
           tensor.shape()->size() == tensor.strides()->size();
  }

  fb::BufferKind kind_of(int tensor) const {
    return at(method_.buffers(), at(method_.tensors(), tensor)->buffer())->kind();
  }

  bool is_writable(int tensor, bool commits) const {
    if (!is_in(tensor, method_.tensors())) return tensor == -1;
    const fb::BufferKind kind = kind_of(tensor);
    return kind != fb::BufferKind::Input && kind != fb::BufferKind::Weight &&
           (commits || kind != fb::BufferKind::State);
  }

  bool is_sound(const fb::Step& step, bool commits) const {
    const fb::Delegate* delegate = step.kernel_as_Delegate();
    return all(step.inputs(), [this](int tensor) { return is_in_or_none(tensor, method_.tensors()); }) &&
           all(step.outputs(), [&](int tensor) { return is_writable(tensor, commits); }) &&
           are_sizes(step.sizes()) && is_size(step.flops()) &&
           (delegate == nullptr || is_in(delegate->index(), method_.delegates()));
  }

  bool has_sound_steps() const {
    const int64_t first_commit =
        method_.commit() >= 0 ? at(method_.segments(), method_.commit())->first_step() : INT64_MAX;
    int64_t index = 0;
    return all(method_.steps(),
               [&](const fb::Step* step) { return is_sound(*step, index++ >= first_commit); });
  }

  bool is_scalar(int tensor, DType dtype) const {
    return is_in(tensor, method_.tensors()) && DType{at(method_.tensors(), tensor)->dtype()} == dtype &&
           at(method_.tensors(), tensor)->shape()->size() == 0;
  }

  /// The only way back is to a loop's test, which is never the first segment.
  bool is_jump(int from, int to) const {
    if (!is_in(to, method_.segments())) return to == -1;
    if (to == method_.commit() || from == method_.commit()) return false;
    return to > from || (to > 0 && to < from && at(method_.segments(), to)->condition() != -1);
  }

  bool has_sound_segments() const {
    const auto is_sound_check = [this](const fb::Check* check) {
      return is_size(check->condition()) && are_sizes(check->values());
    };
    const auto is_sound_binding = [this](const fb::Binding* binding) {
      return is_in(binding->dimension(), method_.dimensions()) &&
             (binding->size() == -1 ? is_scalar(binding->tensor(), DType::kInt64) : is_size(binding->size()));
    };
    int64_t next_step = 0;
    int index = 0;
    for (const fb::Segment* segment : *method_.segments()) {
      if (segment->first_step() != next_step || segment->step_count() < 0 ||
          !all(segment->checks(), is_sound_check) || !all(segment->bindings(), is_sound_binding) ||
          !is_jump(index, segment->next()) || !is_jump(index, segment->otherwise()) ||
          (segment->condition() != -1 && !is_scalar(segment->condition(), DType::kBool))) {
        return false;
      }
      next_step += segment->step_count();
      ++index;
    }
    const bool commits_last = method_.commit() > 0 && method_.commit() == index - 1 &&
                              at(method_.segments(), method_.commit())->bindings()->size() == 0;
    return index > 0 && next_step == method_.steps()->size() && (method_.commit() == -1 || commits_last);
  }

  bool is_sound(const fb::Port& port, fb::BufferKind kind, bool has_buffer = true) const {
    if (size_of(DType{port.dtype()}) == 0 || !is_shape(port.shape()) ||
        port.labels()->size() != port.shape()->size())
      return false;
    if (port.timing() != nullptr && !is_in(port.timing()->axis(), port.shape())) return false;
    if (!is_in_or_none(port.batch_axis(), port.shape()) ||
        (port.length_axis() != -1 &&
         (port.length_axis() != 1 || port.batch_axis() != 0 || port.shape()->size() < 2)))
      return false;
    const auto is_possible = [this](int size) {
      const fb::Size& extent = *at(method_.sizes(), size);
      return extent.op() != fb::SizeOp::Constant || (extent.min() >= 0 && extent.min() <= kMaxElements);
    };
    if (!all(port.shape(), is_possible)) return false;
    const bool is_given = kind == fb::BufferKind::Input || kind == fb::BufferKind::State;
    if (is_given && !all(port.shape(), [this](int size) {
          return at(method_.sizes(), size)->op() <= fb::SizeOp::Dimension;
        }))
      return false;
    if (!has_buffer) return port.buffer() == -1;
    if (!is_in(port.buffer(), method_.buffers())) return false;
    const fb::Buffer& buffer = *at(method_.buffers(), port.buffer());
    return buffer.kind() == kind && owner(buffer) == &port;
  }

  bool has_sound_update(const fb::State& state) const {
    const fb::Port& port = *state.current();
    if (state.update() != fb::StateUpdate::Append) {
      return state.order() == nullptr &&
             (state.update() == fb::StateUpdate::Swap ||
              (state.update() == fb::StateUpdate::Patch && are_same(port.shape(), state.next()->shape())));
    }
    uint32_t axes = 0;
    const auto is_new_axis = [&](uint8_t axis) {
      if (axis >= port.shape()->size() || (axes >> axis & 1U) != 0) return false;
      axes |= 1U << axis;
      return true;
    };
    return is_size(state.dropped()) && state.order() != nullptr &&
           state.order()->size() == port.shape()->size() && all(state.order(), is_new_axis);
  }

  bool has_sound_initial(const fb::State& state) const {
    if (!is_in(state.initial(), method_.tensors())) return state.initial() == -1;
    const fb::Tensor& initial = *at(method_.tensors(), state.initial());
    return kind_of(state.initial()) == fb::BufferKind::Weight &&
           initial.dtype() == state.current()->dtype() && are_same(initial.shape(), state.current()->shape());
  }

  bool is_sound(const fb::State& state) const {
    const bool is_held_here = state.delegate() == -1;
    return is_in_or_none(state.delegate(), method_.delegates()) && state.slot() >= 0 &&
           is_sound(*state.current(), fb::BufferKind::State, is_held_here) &&
           (is_sound(*state.next(), fb::BufferKind::NextState, is_held_here) ||
            (state.update() == fb::StateUpdate::Swap &&
             is_sound(*state.next(), fb::BufferKind::LateState, is_held_here))) &&
           state.current()->dtype() == state.next()->dtype() &&
           state.current()->shape()->size() == state.next()->shape()->size() && has_sound_update(state) &&
           has_sound_initial(state);
  }

  bool has_sound_ports() const {
    return all(method_.inputs(), [this](auto* port) { return is_sound(*port, fb::BufferKind::Input); }) &&
           all(method_.outputs(), [this](auto* port) { return is_sound(*port, fb::BufferKind::Output); }) &&
           all(method_.states(), [this](auto* state) { return is_sound(*state); });
  }

  const fb::Program& program_;
  const fb::Method& method_;
};

bool are_alike(const fb::Port* a, const fb::Port* b) {
  return text(a->name()) == text(b->name()) && a->dtype() == b->dtype() &&
         a->shape()->size() == b->shape()->size();
}

bool can_stand_in(const fb::Method& fallback, const fb::Method& method) {
  const auto have_like_ports = [](const auto* a, const auto* b) {
    return std::equal(a->begin(), a->end(), b->begin(), b->end(), are_alike);
  };
  const auto has_each_once = [](const fb::Method& one, const fb::Method& other) {
    return all(other.states(), [&](const fb::State* wanted) {
      return std::count_if(one.states()->begin(), one.states()->end(), [&](const fb::State* each) {
               return are_alike(each->current(), wanted->current());
             }) == 1;
    });
  };
  return fallback.delegates()->size() == 0 && have_like_ports(fallback.inputs(), method.inputs()) &&
         have_like_ports(fallback.outputs(), method.outputs()) && has_each_once(fallback, method) &&
         has_each_once(method, fallback);
}

bool has_sound_batching(const fb::Method& method) {
  const fb::Batching* batching = method.batching();
  const fb::Method* packed = method.packed();
  if (batching == nullptr) return packed == nullptr;
  const int mask = batching->mask();
  if (mask != -1 && (!is_in(mask, method.inputs()) || at(method.inputs(), mask)->length_axis() != 1 ||
                     at(method.inputs(), mask)->shape()->size() != 2))
    return false;
  if (packed == nullptr) return batching->why_not_packed() != nullptr;
  return method.states()->size() + packed->states()->size() + packed->delegates()->size() == 0 &&
         packed->outputs()->size() == method.outputs()->size();
}

}  // namespace

bool has_sound_sizes(const fb::Method& method) {
  if (!is_aligned(method.sizes())) return false;
  int index = 0;
  const auto is_earlier = [&](int operand) { return operand >= 0 && operand < index; };
  for (const fb::Size* size : *method.sizes()) {
    const bool has_operands = size->op() > fb::SizeOp::Dimension;
    if (size->op() > fb::SizeOp::MAX ||
        (size->op() == fb::SizeOp::Dimension && !is_in(size->a(), method.dimensions())) ||
        (has_operands && (!is_earlier(size->a()) || !is_earlier(size->b()))) ||
        (size->op() == fb::SizeOp::Select && !is_earlier(size->c()))) {
      return false;
    }
    ++index;
  }
  return all(method.dimensions(), [&](auto* each) { return is_in_or_none(each->initial(), method.sizes()); });
}

const char* find_fault(const fb::Program& program, uint64_t weights_bytes) {
  const auto is_inside = [&](const fb::Weight* weight) {
    return weight->offset() % kAlignment == 0 && weight->offset() <= weights_bytes &&
           weight->bytes() <= weights_bytes - weight->offset();
  };
  if (!is_aligned(program.weights()) || !all(program.weights(), is_inside))
    return "a weight lies outside the file";
  if (program.methods()->size() == 0) return "it has no method";
  for (const fb::Method* method : *program.methods()) {
    for (const fb::Method* form : {method, method->fallback(), method->packed()}) {
      if (form == nullptr) continue;
      if (form != method && (form->fallback() != nullptr || form->packed() != nullptr))
        return "a form of a method has forms of its own";
      if (const char* fault = MethodCheck(program, *form).find_fault()) return fault;
    }
    if (method->fallback() != nullptr && !can_stand_in(*method->fallback(), *method))
      return "a fallback differs from its method";
    if (!has_sound_batching(*method)) return "what it says of batching is wrong";
  }
  return nullptr;
}

}  // namespace ferrule
