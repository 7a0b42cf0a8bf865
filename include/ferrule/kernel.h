/* Kernels for operators of your own. A .fer file holds such an operator's name and attributes, and no code,
 * so a load has to be given the kernel. custom.hpp has the compiler's side. */
#ifndef FERRULE_KERNEL_H_
#define FERRULE_KERNEL_H_

#include "ferrule/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ferrule_attribute_kind {
  FERRULE_ATTRIBUTE_NONE = 0,
  FERRULE_ATTRIBUTE_BOOL = 1,     /* integers[0] */
  FERRULE_ATTRIBUTE_INTEGER = 2,  /* integers[0] */
  FERRULE_ATTRIBUTE_DTYPE = 3,    /* integers[0] is a ferrule_dtype */
  FERRULE_ATTRIBUTE_INTEGERS = 4, /* `count` of them */
  FERRULE_ATTRIBUTE_REAL = 5,     /* reals[0] */
  FERRULE_ATTRIBUTE_REALS = 6,    /* `count` of them */
  FERRULE_ATTRIBUTE_TEXT = 7      /* `count` bytes, and then a 0 */
} ferrule_attribute_kind;

/* The pointers that its kind does not use are NULL. */
typedef struct ferrule_attribute {
  const char* name;
  ferrule_attribute_kind kind;
  size_t count;
  const int64_t* integers;
  const double* reals;
  const char* text;
} ferrule_attribute;

/* Room for one result, of the type and shape that the size rule gave. */
typedef struct ferrule_kernel_output {
  void* data;
  ferrule_dtype dtype;
  size_t rank;
  const int64_t* shape;
} ferrule_kernel_output;

/* Inputs and attributes are each in the schema's order, with defaults filled in. Tensors are row-major, are
 * aligned to their type, and may be empty. An input that was left out is all zeros, its dtype too. No pointer
 * lasts beyond the call. */
typedef struct ferrule_kernel_call {
  const ferrule_tensor* inputs;
  size_t input_count;
  const ferrule_kernel_output* outputs;
  size_t output_count;
  const ferrule_attribute* attributes;
  size_t attribute_count;
} ferrule_kernel_call;

/* Fills every output and returns NULL, or returns a message, which is copied at once. It throws nothing, and
 * may run on several threads at a time. The counts, types and shapes come from a file: check them. */
typedef const char* (*ferrule_kernel)(void* context, const ferrule_kernel_call* call);

/* Makes a backend that runs one operator, such as "acme::scale", for ferrule_load_options to list. `name` is
 * copied, and `allocator` may be NULL. */
FERRULE_API ferrule_code ferrule_kernel_backend_create(const char* name, ferrule_kernel kernel, void* context,
                                                       const ferrule_allocator* allocator,
                                                       const ferrule_backend** backend,
                                                       ferrule_status* status);
/* Only for what that function made. */
FERRULE_API void ferrule_kernel_backend_destroy(const ferrule_backend* backend);

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_KERNEL_H_ */
