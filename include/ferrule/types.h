/* The plain data that Ferrule's C interface passes. runtime.h has the functions. */
#ifndef FERRULE_TYPES_H_
#define FERRULE_TYPES_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Only the shared libraries export these functions, so that plug-ins which each embed a static runtime never
 * call each other's. */
#if !defined(FERRULE_BUILDS_SHARED)
#define FERRULE_API
#elif defined(_WIN32)
#define FERRULE_API __declspec(dllexport)
#else
#define FERRULE_API __attribute__((visibility("default")))
#endif

#define FERRULE_MAX_RANK 12

typedef enum ferrule_code {
  FERRULE_OK = 0,
  FERRULE_INVALID_ARGUMENT = 1, /* a wrong input, index or option */
  FERRULE_INVALID_FILE = 2,     /* damaged, or not a model at all */
  FERRULE_UNSUPPORTED = 3,      /* valid, but beyond this version or this machine */
  FERRULE_OUT_OF_MEMORY = 4,
  FERRULE_IO_ERROR = 5,
  FERRULE_BUSY = 6,          /* another thread is using the object, or a queue is full */
  FERRULE_BACKEND_FAULT = 7, /* a delegate failed, or left the state unusable */
  FERRULE_CANCELLED = 8,     /* given up before it was done: on request, or by a runner that is closed */
  FERRULE_PAST_LIMIT = 9     /* one of ferrule_limits; that on memory gives FERRULE_OUT_OF_MEMORY */
} ferrule_code;

typedef struct ferrule_status {
  ferrule_code code;
  char message[1020]; /* UTF-8, with no control character except newline */
} ferrule_status;

/* Numbered as in ONNX. A bool is one byte that holds 0 or 1. */
typedef enum ferrule_dtype {
  FERRULE_FLOAT32 = 1,
  FERRULE_UINT8 = 2,
  FERRULE_INT8 = 3,
  FERRULE_UINT16 = 4,
  FERRULE_INT16 = 5,
  FERRULE_INT32 = 6,
  FERRULE_INT64 = 7,
  FERRULE_BOOL = 9,
  FERRULE_FLOAT16 = 10,
  FERRULE_FLOAT64 = 11,
  FERRULE_UINT32 = 12,
  FERRULE_UINT64 = 13,
  FERRULE_BFLOAT16 = 16
} ferrule_dtype;

/* A view of an array in the machine's byte order. It owns nothing. */
typedef struct ferrule_tensor {
  const void* data; /* the first element, at any alignment */
  ferrule_dtype dtype;
  size_t rank;
  const int64_t* shape;
  const int64_t* byte_strides; /* NULL means row-major with no gaps */
} ferrule_tensor;

/* Memory of the caller's for one output, which is written row-major. */
typedef struct ferrule_buffer {
  void* data; /* NULL leaves the output in the instance's arena */
  size_t bytes;
} ferrule_buffer;

typedef struct ferrule_allocator {
  void* (*allocate)(void* context, size_t bytes, size_t alignment); /* may return NULL */
  void (*release)(void* context, void* memory, size_t bytes);
  void* context;
} ferrule_allocator;

#define FERRULE_NO_LIMIT UINT64_MAX

/* What a model may ask for. A field of 0 takes its value from FERRULE_LIMITS in the environment, as in
 * "nodes=5M,memory_bytes=2GB", or else the default. docs/limits.md has the defaults. */
typedef struct ferrule_limits {
  uint64_t file_bytes;   /* of each file, and of each part of an archive once it is unpacked */
  uint64_t nodes;        /* of a graph, and the steps of a method */
  uint64_t nesting;      /* of graphs and functions in a source model; at most 256 */
  uint64_t rank;         /* of a tensor; at most FERRULE_MAX_RANK */
  uint64_t folded_bytes; /* of constants that a compile computes, beyond four times the model's size */
  uint64_t loop_trips;   /* of all loops together, in one call */
  uint64_t memory_bytes; /* of a program and all that is made from it, and of one tensor in a compile */
  uint64_t reserved[5];  /* zeros */
} ferrule_limits;

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_TYPES_H_ */
