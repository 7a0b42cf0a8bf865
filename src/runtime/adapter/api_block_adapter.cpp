// The functions of block_adapter.h.
#include "runtime/adapter/audio_axes.h"
#include "runtime/adapter/block_adapter.h"
#include "runtime/api.h"
#include "runtime/program.h"

ferrule_code ferrule_block_adapter_create(const ferrule_program* program,
                                          const ferrule_block_adapter_options* options,
                                          ferrule_block_adapter** adapter, ferrule_status* status) {
  const auto body = [&](ferrule::Status& s) {
    ferrule_block_adapter_options read;
    const auto init = [&](ferrule_block_adapter& made) { return made.init(*program, read, s); };
    return ferrule::read_options(options, read, s) &&
           hand_out(adapter, program->instance_allocator(), s, init);
  };
  return ferrule::guarded(status, body, program, adapter);
}

void ferrule_block_adapter_destroy(ferrule_block_adapter* adapter) { ferrule::destroy(adapter); }

ferrule_block_adapter_info ferrule_block_adapter_describe(const ferrule_block_adapter* adapter) {
  return adapter->info();
}

int ferrule_block_adapter_time_axis(const ferrule_port* input) { return ferrule::guess_time_axis(*input); }

ferrule_instance* ferrule_block_adapter_instance(ferrule_block_adapter* adapter) {
  return adapter->instance();
}

ferrule_code ferrule_block_adapter_process(ferrule_block_adapter* adapter, const float* const* input,
                                           float* const* output, size_t samples, ferrule_status* status) {
  const auto body = [&](ferrule::Status& s) { return adapter->process(input, output, samples, s); };
  return ferrule::guarded(status, body, adapter);
}

ferrule_code ferrule_block_adapter_set_input(ferrule_block_adapter* adapter, size_t index,
                                             const ferrule_tensor* value, ferrule_status* status) {
  const auto body = [&](ferrule::Status& s) { return adapter->set_input(index, *value, s); };
  return ferrule::guarded(status, body, adapter, value);
}

ferrule_code ferrule_block_adapter_reset(ferrule_block_adapter* adapter, ferrule_status* status) {
  const auto body = [&](ferrule::Status& s) { return adapter->reset(s); };
  return ferrule::guarded(status, body, adapter);
}
