/* What the manual's blocks of C take for granted. test_native.py writes each as a .inc file, and names the
 * function to run. Each prints the model's answer to 1, 2, 3. */
#include <ferrule/backends.h>
#include <ferrule/fixed_allocator.h>
#include <ferrule/remote.h>
#include <ferrule/runtime.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const float numbers[] = {1, 2, 3};
static const int64_t shape[] = {3};

_Alignas(64) const unsigned char model[] = {
#include "model.bytes"
};
const size_t model_bytes = sizeof(model);

static void require_ok(ferrule_code code, const ferrule_status* status) {
  if (code == FERRULE_OK) return;
  fprintf(stderr, "%s\n", status->message);
  exit(1);
}

static void print(const ferrule_tensor* output) {
  for (int64_t i = 0; i < output->shape[0]; ++i) printf("%g\n", ((const float*)output->data)[i]);
}

static void call(ferrule_program* program, const ferrule_instance_options* options) {
  const ferrule_tensor input = {numbers, FERRULE_FLOAT32, 1, shape, NULL};
  ferrule_status status;
  ferrule_instance* instance = NULL;
  ferrule_tensor output;
  require_ok(ferrule_instance_create(program, options, &instance, &status), &status);
  require_ok(ferrule_instance_run(instance, &input, 1, NULL, 0, &status), &status);
  require_ok(ferrule_instance_output(instance, 0, &output, &status), &status);
  print(&output);
  ferrule_instance_destroy(instance);
  ferrule_program_destroy(program);
}

static void load_and_call(const ferrule_load_options* load, const ferrule_instance_options* options) {
  ferrule_status status;
  ferrule_program* program = NULL;
  require_ok(ferrule_program_load_file("model.fer", load, &program, &status), &status);
  call(program, options);
}

static void running(void) {
#include "c-and-cpp-1.inc"
  print(&output);
}

static void with_backends(void) {
#include "c-and-cpp-2.inc"
  load_and_call(&load, &options);
}

static void firmware(void) {
  ferrule_status status;
  ferrule_program* program = NULL;
#include "microcontrollers-1.inc"
  if (program == NULL) require_ok(status.code, &status);
  call(program, NULL);
}

/* This process's end of a pair of sockets. */
static int uart;

static ptrdiff_t uart_send(void* context, const void* data, size_t bytes, uint32_t timeout_ms) {
  return send(uart, data, bytes, MSG_NOSIGNAL);
}

static ptrdiff_t uart_receive(void* context, void* data, size_t bytes, uint32_t timeout_ms) {
  if (poll(&(struct pollfd){.fd = uart, .events = POLLIN}, 1, (int)timeout_ms) == 0) return 0;
  const ptrdiff_t count = read(uart, data, bytes);
  return count > 0 ? count : -1;
}

static uint32_t ticks(void* context) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint32_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000);
}

static void own_line(void) {
#include "remote-1.inc"
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) exit(1);
  const int is_worker = fork() == 0;
  uart = ends[is_worker];
  close(ends[!is_worker]);
  if (is_worker) {
    ferrule_status status;
#include "remote-3.inc"
    exit(0);
  }
#include "remote-2.inc"
  load_and_call(&load, &options);
  close(uart);
  wait(NULL);
}

int main(int argc, char** argv) {
  if (strcmp(argv[1], "running") == 0) running();
  if (strcmp(argv[1], "backends") == 0) with_backends();
  if (strcmp(argv[1], "firmware") == 0) firmware();
  if (strcmp(argv[1], "line") == 0) own_line();
}
