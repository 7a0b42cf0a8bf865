/* Loads two plug-ins into one namespace, runs them at the same time, and unloads them:
 *
 *   host PLUGIN MODEL.fer INPUTS OUTPUTS  PLUGIN MODEL.fer INPUTS OUTPUTS
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

typedef struct {
  char** arguments;
  void* library;
  int failed;
} Guest;

static void* run_guest(void* argument) {
  Guest* guest = argument;
  int (*run_model)(const char*, size_t, const char*, const char*) = NULL;
  *(void**)&run_model = dlsym(guest->library, "run_model");
  guest->failed = run_model(guest->arguments[1], 0, guest->arguments[2], guest->arguments[3]);
  return NULL;
}

static int fail(const char* message) {
  fprintf(stderr, "error: %s\n", message);
  return 1;
}

int main(int argc, char** argv) {
  if (argc != 9) return 2;
  Guest guests[] = {{argv + 1, NULL, 0}, {argv + 5, NULL, 0}};
  pthread_t threads[2];
  for (int i = 0; i < 2; ++i) {
    guests[i].library = dlopen(guests[i].arguments[0], RTLD_NOW | RTLD_GLOBAL);
    if (guests[i].library == NULL) return fail(dlerror());
  }
  for (int i = 0; i < 2; ++i) pthread_create(&threads[i], NULL, run_guest, &guests[i]);
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
  if (guests[0].failed || guests[1].failed) return 1;

  dlclose(guests[0].library);
  if (dlopen(guests[0].arguments[0], RTLD_NOW | RTLD_NOLOAD) != NULL)
    return fail("a plug-in cannot be unloaded");
  run_guest(&guests[1]);
  return guests[1].failed;
}
