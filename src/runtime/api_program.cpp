// The functions of runtime.h on programs.
#include "base/checked.h"
#include "base/meter.h"
#include "base/user_limits.h"
#include "runtime/api.h"
#include "runtime/program.h"

namespace ferrule {
namespace {

/// `open(program)` finds the bytes.
template <class Open>
bool load(const ferrule_load_options* given, ferrule_program** out, Status& status, Open open) {
  *out = nullptr;
  ferrule_load_options options;
  if (!read_options(given, options, status)) return false;
  const auto init = [&](ferrule_program& program) {
    std::span<const std::byte> bytes;
    return open(program.mapping(), bytes) &&
           program.load(bytes.empty() ? program.mapping().bytes() : bytes, options, status);
  };
  const Allocator& source = options.allocator != nullptr ? *options.allocator : platform::default_allocator();
  // There the allocator's own buffer bounds all but time, and code is dear. A board has a watchdog for that.
  if constexpr (platform::kIsBareMetal) {
    if (options.limits.loop_trips == 0) options.limits.loop_trips = FERRULE_NO_LIMIT;
    return hand_out(out, source, status, init);
  }
  if (!is_usable(source, status) ||
      !settle_limits(options.limits, platform::environment_variable("FERRULE_LIMITS"),
                     platform::memory_bytes(), status))
    return false;
  const std::unique_ptr<Meter, Release> meter(create<Meter>(source, status, options.limits.memory_bytes));
  return meter != nullptr && hand_out(out, meter->counted(), status, init);
}

const char* role_of(ferrule_port_kind kind) {
  if (kind == FERRULE_INPUT) return "input";
  return kind == FERRULE_OUTPUT ? "output" : "state";
}

const fb::Port& port_of(const fb::Method& method, ferrule_port_kind kind, size_t index) {
  const auto position = static_cast<uint32_t>(index);
  if (kind == FERRULE_STATE) return *method.states()->Get(position)->current();
  return *(kind == FERRULE_INPUT ? method.inputs() : method.outputs())->Get(position);
}

ferrule_port describe(const fb::Method& method, const fb::Port& port) {
  ferrule_port result{port.name()->c_str(), static_cast<ferrule_dtype>(port.dtype()), port.shape()->size()};
  for (uint32_t axis = 0; axis < result.rank; ++axis) {
    const fb::Size& size = *at(method.sizes(), port.shape()->Get(axis));
    const bool is_fixed = size.op() == fb::SizeOp::Constant;
    result.shape[axis] = is_fixed ? size.min() : -1;
    result.min_shape[axis] = std::max<int64_t>(size.min(), 0);
    result.max_shape[axis] = size.max() == kInt64Max ? -1 : size.max();
    result.labels[axis] = is_fixed ? nullptr : port.labels()->Get(axis)->c_str();
  }
  result.sample_min = port.sample_min();
  result.sample_max = port.sample_max();
  result.time_axis = port.timing() != nullptr ? port.timing()->axis() : -1;
  result.batch_axis = port.batch_axis();    // NOLINT(bugprone-signed-char-misuse): a number, and -1 is meant.
  result.length_axis = port.length_axis();  // NOLINT(bugprone-signed-char-misuse)
  return result;
}

ferrule_batching describe(const fb::Batching* batching) {
  constexpr const char* kUnknown = "the compiler did not look";
  if (batching == nullptr) return {kUnknown, kUnknown, kUnknown, -1, -1};
  const auto reason = [](const flatbuffers::String* why) { return why != nullptr ? why->c_str() : nullptr; };
  return {reason(batching->why_not_batched()), reason(batching->why_not_packed()),
          reason(batching->why_padding_matters()), batching->mask(), batching->max_packed_length()};
}

template <class NameOf>
bool find_name(const char* role, const char* name, size_t count, NameOf name_of, size_t& index,
               Status& status) {
  for (index = 0; index < count; ++index) {
    if (name_of(index) == name) return true;
  }
  status.fail(FERRULE_INVALID_ARGUMENT, "there is no ", role, " ", Quoted{name},
              count > 0 ? ": there is " : ": there is none at all");
  for (size_t i = 0; i < count; ++i) status.add(i > 0 ? ", " : "", Quoted{name_of(i)});
  return false;
}

}  // namespace
}  // namespace ferrule

using ferrule::guarded;
using ferrule::Status;
using Mapping = ferrule::platform::Mapping;
using ByteSpan = std::span<const std::byte>;

const char* ferrule_version(void) { return FERRULE_VERSION; }

size_t ferrule_dtype_size(ferrule_dtype dtype) {
  const auto number = static_cast<uint32_t>(dtype);
  return number <= UINT8_MAX ? size_of(static_cast<ferrule::DType>(number)) : 0;
}

const char* ferrule_dtype_name(ferrule_dtype dtype) {
  return ferrule_dtype_size(dtype) > 0 ? name_of(static_cast<ferrule::DType>(dtype)) : nullptr;
}

size_t ferrule_usable_cores(void) { return ferrule::platform::usable_cores(); }

const char* ferrule_available_isa(size_t index) {
  ferrule::cpu::Isa isa{};
  return available_isa(index, isa) ? name_of(isa) : nullptr;
}

ferrule_code ferrule_program_load_file(const char* path, const ferrule_load_options* options,
                                       ferrule_program** program, ferrule_status* status) {
  const auto body = [&](Status& s) {
    return ferrule::load(options, program, s,
                         [&](Mapping& mapping, ByteSpan&) { return mapping.open(path, s); }) ||
           s.within(ferrule::Printable{path});
  };
  return guarded(status, body, path, program);
}

ferrule_code ferrule_program_load_descriptor(int descriptor, uint64_t offset, uint64_t bytes,
                                             const ferrule_load_options* options, ferrule_program** program,
                                             ferrule_status* status) {
  const auto body = [&](Status& s) {
    return ferrule::load(options, program, s, [&](Mapping& mapping, ByteSpan&) {
      return mapping.open(descriptor, offset, bytes, s);
    });
  };
  return guarded(status, body, program);
}

ferrule_code ferrule_program_load_memory(const void* data, size_t bytes, const ferrule_load_options* options,
                                         ferrule_program** program, ferrule_status* status) {
  const auto open = [&](Mapping&, ByteSpan& found) {
    found = {static_cast<const std::byte*>(data), data != nullptr ? bytes : 0};
    return true;
  };
  return guarded(
      status, [&](Status& s) { return ferrule::load(options, program, s, open); }, program);
}

void ferrule_program_destroy(ferrule_program* program) { ferrule::destroy(program); }

const void* ferrule_program_bytes(const ferrule_program* program, size_t* bytes) {
  *bytes = program->bytes().size();
  return program->bytes().data();
}

const char* ferrule_program_isa(const ferrule_program* program) { return name_of(program->isa()); }

size_t ferrule_program_method_count(const ferrule_program* program) { return program->method_count(); }

const char* ferrule_program_method_name(const ferrule_program* program, size_t method) {
  return method < program->method_count() ? program->method(method).name()->c_str() : nullptr;
}

ferrule_code ferrule_program_find_method(const ferrule_program* program, const char* name, size_t* method,
                                         ferrule_status* status) {
  const auto name_of = [&](size_t i) { return ferrule::text(program->method(i).name()); };
  const auto body = [&](Status& s) {
    return ferrule::find_name("method", name, program->method_count(), name_of, *method, s);
  };
  return guarded(status, body, program, name, method);
}

int ferrule_program_metadata(const ferrule_program* program, size_t method, size_t index, const char** key,
                             const char** value) {
  if (method >= program->method_count() || index >= program->method(method).metadata()->size()) return 0;
  const ferrule::fb::Property& entry = *program->method(method).metadata()->Get(static_cast<uint32_t>(index));
  *key = entry.key()->c_str();
  *value = entry.value()->c_str();
  return 1;
}

uint32_t ferrule_program_sample_rate(const ferrule_program* program, size_t method) {
  return method < program->method_count() ? program->method(method).sample_rate() : 0;
}

size_t ferrule_program_port_count(const ferrule_program* program, size_t method, ferrule_port_kind kind) {
  if (method >= program->method_count()) return 0;
  const ferrule::fb::Method& found = program->method(method);
  if (kind == FERRULE_STATE) return found.states()->size();
  return (kind == FERRULE_INPUT ? found.inputs() : found.outputs())->size();
}

ferrule_code ferrule_program_port(const ferrule_program* program, size_t method, ferrule_port_kind kind,
                                  size_t index, ferrule_port* port, ferrule_status* status) {
  const auto body = [&](Status& s) {
    if (!program->check_method(method, s)) return false;
    const size_t count = ferrule_program_port_count(program, method, kind);
    if (index >= count)
      return s.fail(FERRULE_INVALID_ARGUMENT, "there is no ", ferrule::role_of(kind), " ", index,
                    ": the method has ", count);
    const ferrule::fb::Method& found = program->method(method);
    *port = ferrule::describe(found, ferrule::port_of(found, kind, index));
    if (kind == FERRULE_STATE)
      port->source_output = found.states()->Get(static_cast<uint32_t>(index))->next()->name()->c_str();
    return true;
  };
  return guarded(status, body, program, port);
}

ferrule_code ferrule_program_find_port(const ferrule_program* program, size_t method, ferrule_port_kind kind,
                                       const char* name, size_t* index, ferrule_status* status) {
  const auto name_of = [&](size_t i) {
    return ferrule::text(ferrule::port_of(program->method(method), kind, i).name());
  };
  const auto body = [&](Status& s) {
    return program->check_method(method, s) &&
           ferrule::find_name(ferrule::role_of(kind), name, ferrule_program_port_count(program, method, kind),
                              name_of, *index, s);
  };
  return guarded(status, body, program, name, index);
}

ferrule_code ferrule_program_batching(const ferrule_program* program, size_t method,
                                      ferrule_batching* batching, ferrule_status* status) {
  const auto body = [&](Status& s) {
    if (!program->check_method(method, s)) return false;
    *batching = ferrule::describe(program->method(method).batching());
    return true;
  };
  return guarded(status, body, program, batching);
}
