/* Runs a program that uses example::gate, and whose one input is a vector of float32.
 *
 *   gate_run model.fer 1 -2 3
 */
#include <ferrule/kernel.h>
#include <stdio.h>
#include <stdlib.h>

enum { kMostNumbers = 64 };

static size_t count_of(size_t rank, const int64_t* shape) {
  size_t count = 1;
  for (size_t axis = 0; axis < rank; ++axis) count *= (size_t)shape[axis];
  return count;
}

static int holds_floats(const ferrule_tensor* tensor, size_t count) {
  return tensor->dtype == FERRULE_FLOAT32 && count_of(tensor->rank, tensor->shape) == count;
}

static const char* gate_kernel(void* context, const ferrule_kernel_call* call) {
  (void)context;
  if (call->input_count != 2 || call->output_count != 1 || call->attribute_count != 1 ||
      call->attributes[0].kind != FERRULE_ATTRIBUTE_REAL)
    return "it was compiled for another schema";
  const ferrule_kernel_output* output = &call->outputs[0];
  const size_t count = count_of(output->rank, output->shape);
  if (output->dtype != FERRULE_FLOAT32 || !holds_floats(&call->inputs[0], count) ||
      !holds_floats(&call->inputs[1], count))
    return "it takes float32 tensors of one size";

  const float* x = call->inputs[0].data;
  const float* gate = call->inputs[1].data;
  const float slope = (float)call->attributes[0].reals[0];
  float* y = output->data;
  for (size_t i = 0; i < count; ++i) y[i] = x[i] * (gate[i] < 0 ? slope * gate[i] : gate[i]);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc < 2 || argc - 2 > kMostNumbers) {
    fputs("usage: gate_run FILE.fer NUMBER...\n", stderr);
    return 2;
  }
  float numbers[kMostNumbers];
  const int64_t length = argc - 2;
  for (int i = 0; i < length; ++i) numbers[i] = strtof(argv[i + 2], NULL);
  const ferrule_tensor input = {numbers, FERRULE_FLOAT32, 1, &length, NULL};

  const ferrule_backend* gate = NULL;
  const ferrule_load_options options = {
      .struct_size = sizeof(options), .backends = &gate, .backend_count = 1};
  ferrule_program* program = NULL;
  ferrule_instance* instance = NULL;
  ferrule_tensor y = {0};
  ferrule_status status;
  const int failed =
      ferrule_kernel_backend_create("example::gate", gate_kernel, NULL, NULL, &gate, &status) ||
      ferrule_program_load_file(argv[1], &options, &program, &status) ||
      ferrule_instance_create(program, NULL, &instance, &status) ||
      ferrule_instance_run(instance, &input, 1, NULL, 0, &status) ||
      ferrule_instance_output(instance, 0, &y, &status);
  if (failed) fprintf(stderr, "error: %s\n", status.message);
  for (size_t i = 0; y.dtype == FERRULE_FLOAT32 && i < count_of(y.rank, y.shape); ++i)
    printf("%g\n", ((const float*)y.data)[i]);

  ferrule_instance_destroy(instance);
  ferrule_program_destroy(program);
  ferrule_kernel_backend_destroy(gate);
  return failed;
}
