/* Loads a program that takes one vector of floats, and calls it on the numbers that follow:
 *
 *   example_c model.fer 1 2 3
 */
#include <ferrule/runtime.h>
#include <stdio.h>
#include <stdlib.h>

enum { kMostNumbers = 64 };

int main(int argc, char** argv) {
  if (argc < 2 || argc > 2 + kMostNumbers) {
    fprintf(stderr, "usage: %s FILE.fer NUMBER...\n", argv[0]);
    return 2;
  }
  float numbers[kMostNumbers];
  const int64_t shape[] = {argc - 2};
  for (int i = 2; i < argc; ++i) numbers[i - 2] = strtof(argv[i], NULL);
  const ferrule_tensor input = {numbers, FERRULE_FLOAT32, 1, shape, NULL};

  ferrule_status status;
  ferrule_program* program = NULL;
  ferrule_instance* instance = NULL;
  ferrule_tensor output;
  const int failed = ferrule_program_load_file(argv[1], NULL, &program, &status) ||
                     ferrule_instance_create(program, NULL, &instance, &status) ||
                     ferrule_instance_run(instance, &input, 1, NULL, 0, &status) ||
                     ferrule_instance_output(instance, 0, &output, &status);
  if (failed) {
    fprintf(stderr, "error: %s\n", status.message);
  } else if (output.dtype == FERRULE_FLOAT32) {
    int64_t count = 1;
    for (size_t axis = 0; axis < output.rank; ++axis) count *= output.shape[axis];
    for (int64_t i = 0; i < count; ++i) printf("%g\n", ((const float*)output.data)[i]);
  }
  if (instance != NULL) ferrule_instance_destroy(instance);
  if (program != NULL) ferrule_program_destroy(program);
  return failed;
}
