/* Runs a program on the tensors in one file, call after call, and writes its outputs to another. A tensor is
 * its type, its rank and its extents, all as int64, and then its elements. */
#include <ferrule/remote.h>
#include <stdio.h>
#include <stdlib.h>

enum { kMostInputs = 16 };

static size_t bytes_of(const ferrule_tensor* tensor) {
  size_t bytes = ferrule_dtype_size(tensor->dtype);
  for (size_t axis = 0; axis < tensor->rank; ++axis) bytes *= (size_t)tensor->shape[axis];
  return bytes;
}

/* The caller frees its data. Returns 0 at the file's end. */
static int read_tensor(FILE* file, ferrule_tensor* tensor, int64_t* shape) {
  int64_t head[2];
  if (fread(head, sizeof(head), 1, file) != 1 || head[1] > FERRULE_MAX_RANK) return 0;
  *tensor = (ferrule_tensor){NULL, (ferrule_dtype)head[0], (size_t)head[1], shape, NULL};
  if (fread(shape, sizeof(int64_t), tensor->rank, file) != tensor->rank) return 0;
  void* data = malloc(bytes_of(tensor) + 1);
  tensor->data = data;
  return fread(data, 1, bytes_of(tensor), file) == bytes_of(tensor);
}

static void write_tensor(FILE* file, const ferrule_tensor* tensor) {
  const int64_t head[] = {tensor->dtype, (int64_t)tensor->rank};
  fwrite(head, sizeof(head), 1, file);
  fwrite(tensor->shape, sizeof(int64_t), tensor->rank, file);
  if (bytes_of(tensor) > 0) fwrite(tensor->data, 1, bytes_of(tensor), file);
}

static int run_calls(const ferrule_program* program, size_t method, FILE* from, FILE* to,
                     ferrule_status* status) {
  const ferrule_instance_options options = {.struct_size = sizeof(options), .method = method, .threads = 2};
  const size_t count = ferrule_program_port_count(program, method, FERRULE_INPUT);
  ferrule_instance* instance = NULL;
  int failed = count > kMostInputs || ferrule_instance_create(program, &options, &instance, status);
  /* Each call begins with a byte, since it may have no inputs. */
  while (!failed && fgetc(from) != EOF) {
    ferrule_tensor inputs[kMostInputs] = {{0}};
    int64_t shapes[kMostInputs][FERRULE_MAX_RANK];
    for (size_t i = 0; i < count && !failed; ++i) failed = !read_tensor(from, &inputs[i], shapes[i]);
    failed = failed || ferrule_instance_run(instance, inputs, count, NULL, 0, status);
    for (size_t i = 0; !failed && i < ferrule_program_port_count(program, method, FERRULE_OUTPUT); ++i) {
      ferrule_tensor output;
      failed = ferrule_instance_output(instance, i, &output, status) != FERRULE_OK;
      if (!failed) write_tensor(to, &output);
    }
    for (size_t i = 0; i < count; ++i) free((void*)inputs[i].data);
  }
  ferrule_instance_destroy(instance);
  return failed;
}

int run_model(const char* model, size_t method, const char* inputs, const char* outputs) {
  const ferrule_backend* remote = ferrule_remote_backend();
  const ferrule_load_options options = {
      .struct_size = sizeof(options), .backends = &remote, .backend_count = 1};
  ferrule_status status = {FERRULE_IO_ERROR, "a file is missing"};
  ferrule_program* program = NULL;
  FILE* from = fopen(inputs, "rb");
  FILE* to = fopen(outputs, "wb");
  const int failed = from == NULL || to == NULL ||
                     ferrule_program_load_file(model, &options, &program, &status) ||
                     run_calls(program, method, from, to, &status);
  if (failed) {
    fprintf(stderr, "error: %s\n", status.message);
  } else {
    printf("%s\n", ferrule_program_isa(program));
  }
  ferrule_program_destroy(program);
  if (from != NULL) fclose(from);
  if (to != NULL) fclose(to);
  return failed;
}
