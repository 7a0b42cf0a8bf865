/* Runs the program that is built into the image, three times, on a test signal, and prints its outputs. If
 * the program has remote parts, they go to a worker on the second serial port. Its ports must be float32. */
#include <math.h>

#include "board.h"
#include "ferrule/fixed_allocator.h"

extern const unsigned char model[];
extern const size_t model_bytes;

enum { kCalls = 3, kMostInputs = 4, kMostSamples = 4096, kWorkerTimeoutMs = 10000 };

static unsigned char memory[192 * 1024];
static float samples[kMostSamples];
static ferrule_port ports[kMostInputs];
static ferrule_tensor inputs[kMostInputs];
static ferrule_status status;

static int fail(const char* message) {
  board_print("error: ");
  board_print(message);
  board_print("\n");
  return 1;
}

static size_t element_count(const ferrule_tensor* tensor) {
  size_t count = 1;
  for (size_t axis = 0; axis < tensor->rank; ++axis) count *= (size_t)tensor->shape[axis];
  return count;
}

/* The inputs take their elements from `samples`, one after another. */
static int point_inputs(const ferrule_program* program, size_t count) {
  if (count > kMostInputs) return fail("the program has too many inputs for this example");
  size_t used = 0;
  for (size_t i = 0; i < count; ++i) {
    ferrule_port* port = &ports[i];
    if (ferrule_program_port(program, 0, FERRULE_INPUT, i, port, &status)) return fail(status.message);
    for (size_t axis = 0; axis < port->rank; ++axis) {
      if (port->shape[axis] < 0) return fail("this example needs fixed shapes: compile with --shape");
    }
    inputs[i] = (ferrule_tensor){samples + used, FERRULE_FLOAT32, port->rank, port->shape, NULL};
    if (element_count(&inputs[i]) > kMostSamples - used)
      return fail("the inputs are too large for this example");
    used += element_count(&inputs[i]);
  }
  return 0;
}

/* Where a product would read its sensor. */
static void read_samples(int call) {
  for (int i = 0; i < kMostSamples; ++i) samples[i] = (float)((7 * i + 3 * call) % 17 - 8) / 8;
}

static void print_float(float value) {
  board_print(value < 0 ? " -" : " ");
  const double millionths = fabs((double)value) * 1e6 + 0.5;
  if (!(millionths < 1e19)) {
    board_print(isnan(value) ? "nan" : "inf");
    return;
  }
  board_print_number((uint64_t)millionths / 1000000, 1);
  board_print(".");
  board_print_number((uint64_t)millionths % 1000000, 6);
}

static int print_outputs(const ferrule_program* program, ferrule_instance* instance) {
  for (size_t i = 0; i < ferrule_program_port_count(program, 0, FERRULE_OUTPUT); ++i) {
    ferrule_tensor output;
    if (ferrule_instance_output(instance, i, &output, &status)) return fail(status.message);
    if (output.dtype != FERRULE_FLOAT32) return fail("this example prints only float32");
    board_print("output ");
    board_print_number(i, 1);
    board_print(":");
    for (size_t j = 0; j < element_count(&output); ++j) print_float(((const float*)output.data)[j]);
    board_print("\n");
  }
  return 0;
}

int main(void) {
  const ferrule_allocator allocator = ferrule_fixed_allocator(memory, sizeof(memory));
  const ferrule_backend* const backends[] = {ferrule_remote_backend()};
  const ferrule_load_options load = {
      .struct_size = sizeof(load), .allocator = &allocator, .backends = backends, .backend_count = 1};
  const ferrule_instance_options options = {
      .struct_size = sizeof(options), .transport = &board_line, .timeout_ms = kWorkerTimeoutMs};
  ferrule_program* program = NULL;
  ferrule_instance* instance = NULL;
  if (ferrule_program_load_memory(model, model_bytes, &load, &program, &status) ||
      ferrule_instance_create(program, &options, &instance, &status)) {
    return fail(status.message);
  }

  const size_t input_count = ferrule_program_port_count(program, 0, FERRULE_INPUT);
  if (point_inputs(program, input_count)) return 1;
  for (int call = 0; call < kCalls; ++call) {
    read_samples(call);
    if (ferrule_instance_run(instance, inputs, input_count, NULL, 0, &status)) return fail(status.message);
    if (print_outputs(program, instance)) return 1;
  }
  ferrule_instance_destroy(instance);
  ferrule_program_destroy(program);

  board_print("bytes of memory: ");
  board_print_number(ferrule_fixed_allocator_peak(&allocator), 1);
  board_print("\nbytes of stack: ");
  board_print_number(board_stack_peak(), 1);
  board_print("\n");
  return 0;
}
