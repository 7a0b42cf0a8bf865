// The functions of runtime.h on instances, and on what they borrow.
#include "runtime/api.h"
#include "runtime/instance.h"

using ferrule::guarded;
using ferrule::hand_out;
using ferrule::Status;

namespace {

/// A null array is an empty one, whatever its count.
template <class T>
std::span<const T> to_span(const T* items, size_t count) {
  return {items, items != nullptr ? count : 0};
}

/// hand_out(), with the memory that the program gives to what is made from it.
template <class T, class Init>
bool make_from(const ferrule_program& program, T** out, Status& status, Init init) {
  if (hand_out(out, program.instance_allocator(), status, init)) return true;
  return program.paging() == FERRULE_LOCK_PAGES && status.code() == FERRULE_OUT_OF_MEMORY &&
         status.add(ferrule::kLockingHint);
}

}  // namespace

ferrule_code ferrule_arena_create(const ferrule_program* program, ferrule_arena** arena,
                                  ferrule_status* status) {
  const auto body = [&](Status& s) {
    return make_from(*program, arena, s, [](ferrule_arena&) { return true; });
  };
  return guarded(status, body, program, arena);
}

void ferrule_arena_destroy(ferrule_arena* arena) { ferrule::destroy(arena); }

ferrule_code ferrule_state_create(const ferrule_program* program, ferrule_state** state,
                                  ferrule_status* status) {
  const auto body = [&](Status& s) {
    return make_from(*program, state, s, [&](ferrule_state& made) { return made.init(*program, s); });
  };
  return guarded(status, body, program, state);
}

void ferrule_state_destroy(ferrule_state* state) { ferrule::destroy(state); }

ferrule_code ferrule_thread_pool_create(size_t threads, const ferrule_allocator* allocator,
                                        ferrule_thread_pool** pool, ferrule_status* status) {
  const auto body = [&](Status& s) {
    return hand_out(pool, allocator != nullptr ? *allocator : ferrule::platform::default_allocator(), s,
                    [&](ferrule_thread_pool& made) { return made.start(threads, s); });
  };
  return guarded(status, body, pool);
}

void ferrule_thread_pool_destroy(ferrule_thread_pool* pool) { ferrule::destroy(pool); }

ferrule_code ferrule_instance_create(const ferrule_program* program, const ferrule_instance_options* options,
                                     ferrule_instance** instance, ferrule_status* status) {
  const auto body = [&](Status& s) {
    ferrule_instance_options read;
    if (!ferrule::read_options(options, read, s)) return false;
    const auto make = [&](const Status* fallback_reason) {
      return make_from(*program, instance, s,
                       [&](ferrule_instance& made) { return made.init(*program, read, fallback_reason, s); });
    };
    if (make(nullptr)) return true;
    if (read.packed != 0 || read.method >= program->method_count() ||
        program->method(read.method).fallback() == nullptr)
      return false;
    const Status reason = std::exchange(s, {});
    return make(&reason);
  };
  return guarded(status, body, program, instance);
}

void ferrule_instance_destroy(ferrule_instance* instance) { ferrule::destroy(instance); }

ferrule_code ferrule_instance_run(ferrule_instance* instance, const ferrule_tensor* inputs,
                                  size_t input_count, const ferrule_buffer* buffers, size_t buffer_count,
                                  ferrule_status* status) {
  const auto body = [&](Status& s) {
    return instance->run(to_span(inputs, input_count), to_span(buffers, buffer_count), s);
  };
  return guarded(status, body, instance);
}

int ferrule_instance_cancel(ferrule_instance* instance) { return instance->cancel() ? 1 : 0; }

ferrule_code ferrule_instance_prepare(ferrule_instance* instance, const ferrule_tensor* inputs,
                                      size_t input_count, ferrule_status* status) {
  const auto body = [&](Status& s) { return instance->prepare(to_span(inputs, input_count), s); };
  return guarded(status, body, instance);
}

ferrule_code ferrule_instance_output(ferrule_instance* instance, size_t index, ferrule_tensor* output,
                                     ferrule_status* status) {
  const auto body = [&](Status& s) { return instance->output(index, *output, s); };
  return guarded(status, body, instance, output);
}

ferrule_code ferrule_instance_get_state(ferrule_instance* instance, size_t index, ferrule_tensor* value,
                                        ferrule_status* status) {
  const auto body = [&](Status& s) { return instance->get_state(index, *value, s); };
  return guarded(status, body, instance, value);
}

ferrule_code ferrule_instance_set_state(ferrule_instance* instance, size_t index, const ferrule_tensor* value,
                                        ferrule_status* status) {
  const auto body = [&](Status& s) { return instance->set_state(index, *value, s); };
  return guarded(status, body, instance, value);
}

ferrule_code ferrule_instance_reset(ferrule_instance* instance, ferrule_status* status) {
  const auto body = [&](Status& s) { return instance->reset(s); };
  return guarded(status, body, instance);
}

ferrule_code ferrule_instance_save_state(ferrule_instance* instance, void* data, size_t capacity,
                                         size_t* bytes, ferrule_status* status) {
  const std::span room(static_cast<std::byte*>(data), data != nullptr ? capacity : 0);
  const auto body = [&](Status& s) { return instance->save_state(room, *bytes, s); };
  return guarded(status, body, instance, bytes);
}

size_t ferrule_instance_max_saved_bytes(const ferrule_instance* instance) {
  return instance->max_saved_bytes();
}

ferrule_code ferrule_instance_restore_state(ferrule_instance* instance, const void* data, size_t bytes,
                                            ferrule_status* status) {
  const auto body = [&](Status& s) {
    return instance->restore_state(to_span(static_cast<const std::byte*>(data), bytes), s);
  };
  return guarded(status, body, instance);
}

const char* ferrule_instance_fallback_reason(const ferrule_instance* instance) {
  return instance->fallback_reason();
}

int ferrule_instance_is_real_time(const ferrule_instance* instance) {
  return instance->is_real_time() ? 1 : 0;
}

size_t ferrule_instance_arena_bytes(const ferrule_instance* instance) { return instance->arena_bytes(); }

ferrule_code ferrule_instance_observe(ferrule_instance* instance, ferrule_step_observer observer,
                                      void* context, ferrule_status* status) {
  const auto body = [&](Status& s) { return instance->observe(observer, context, s); };
  return guarded(status, body, instance);
}
