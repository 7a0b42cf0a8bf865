/* Ferrule's runtime: loads a .fer file and runs it.
 *
 * A program is immutable and may be shared between threads. An instance runs one of its methods, for one
 * thread at a time. A call that can fail returns a code, and describes the failure in `status`, which may be
 * NULL. An object must outlive everything that was made from it or that borrows it.
 *
 * THE REAL-TIME PROMISE. If every size has an upper bound, an instance has one thread and no observer, and
 * the CPU runs all of its method, then the functions marked "Real-time" allocate nothing, take no lock and
 * make no system call. That holds from the first call, when sizes change within their bounds, and when they
 * fail. ferrule_instance_is_real_time says whether an instance qualifies. The pages that such an instance
 * uses are touched when it is made, and FERRULE_LOCK_PAGES keeps them in memory. Any other instance allocates
 * only when a size is larger than before, and in its delegates.
 *
 * During a call denormal numbers count as zero, rounding is to nearest and no floating-point exception traps.
 * The calling thread gets its own floating-point mode back.
 */
#ifndef FERRULE_RUNTIME_H_
#define FERRULE_RUNTIME_H_

#include "ferrule/types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferrule_program ferrule_program;
typedef struct ferrule_instance ferrule_instance;
typedef struct ferrule_arena ferrule_arena;
typedef struct ferrule_state ferrule_state;
typedef struct ferrule_thread_pool ferrule_thread_pool;
typedef struct ferrule_backend ferrule_backend;
typedef struct ferrule_transport ferrule_transport;

FERRULE_API const char* ferrule_version(void);
FERRULE_API const char* ferrule_dtype_name(ferrule_dtype dtype); /* as NumPy spells it; NULL if unknown */
FERRULE_API size_t ferrule_dtype_size(ferrule_dtype dtype);      /* 0 if unknown */

/* The instruction sets that this machine can run, best first; NULL past the last. */
FERRULE_API const char* ferrule_available_isa(size_t index);

/* ---- Programs ---- */

typedef enum ferrule_weight_check {
  FERRULE_CHECK_SMALL_WEIGHTS = 0, /* checksum the weights if they take at most 16 MB */
  FERRULE_CHECK_ALL_WEIGHTS = 1,
  FERRULE_CHECK_NO_WEIGHTS = 2
} ferrule_weight_check;

/* For the weights, the working memory and the state. */
typedef enum ferrule_paging {
  FERRULE_TOUCH_PAGES = 0, /* when an instance that has the real-time promise is made */
  FERRULE_LOCK_PAGES = 1,  /* against swapping too; past the system's limit on that, making things fails */
  FERRULE_LAZY_PAGES = 2   /* on first use, which spares memory where the bounds are far above the sizes */
} ferrule_paging;

/* Zero it, then set `struct_size` to its size: zero is every field's default. NULL stands for all defaults.
 */
typedef struct ferrule_load_options {
  size_t struct_size;
  const ferrule_allocator* allocator; /* serves the program and all that is made from it; copied */
  ferrule_weight_check weight_check;
  const char* isa;                        /* NULL takes FERRULE_ISA from the environment, else the best */
  const ferrule_backend* const* backends; /* see backends.h; they outlive the program */
  size_t backend_count;
  ferrule_paging paging;
  int defer_backends; /* one that is missing then fails an instance and not the load, as suits inspecting */
  ferrule_limits limits;
} ferrule_load_options;

/* The file is mapped: while it is loaded, replace it by renaming, never by overwriting. */
FERRULE_API ferrule_code ferrule_program_load_file(const char* path, const ferrule_load_options* options,
                                                   ferrule_program** program, ferrule_status* status);
/* Maps `bytes` bytes from `offset`, or all the rest if `bytes` is 0. The descriptor may be closed after. */
FERRULE_API ferrule_code ferrule_program_load_descriptor(int descriptor, uint64_t offset, uint64_t bytes,
                                                         const ferrule_load_options* options,
                                                         ferrule_program** program, ferrule_status* status);
/* Memory aligned to 64 bytes is used in place, and other memory is copied. It must outlive the program. */
FERRULE_API ferrule_code ferrule_program_load_memory(const void* data, size_t bytes,
                                                     const ferrule_load_options* options,
                                                     ferrule_program** program, ferrule_status* status);
FERRULE_API void ferrule_program_destroy(ferrule_program* program);

/* The whole .fer file. */
FERRULE_API const void* ferrule_program_bytes(const ferrule_program* program, size_t* bytes);
FERRULE_API const char* ferrule_program_isa(const ferrule_program* program);
FERRULE_API size_t ferrule_program_method_count(const ferrule_program* program);
/* NULL past the last method. */
FERRULE_API const char* ferrule_program_method_name(const ferrule_program* program, size_t method);
FERRULE_API ferrule_code ferrule_program_find_method(const ferrule_program* program, const char* name,
                                                     size_t* method, ferrule_status* status);

/* An entry of the metadata that the model's author attached, as C strings that belong to the program. Returns
 * 0 past the last. */
FERRULE_API int ferrule_program_metadata(const ferrule_program* program, size_t method, size_t index,
                                         const char** key, const char** value);

/* In hertz, as given at compile time; 0 if it was not. */
FERRULE_API uint32_t ferrule_program_sample_rate(const ferrule_program* program, size_t method);

typedef enum ferrule_port_kind { FERRULE_INPUT = 0, FERRULE_OUTPUT = 1, FERRULE_STATE = 2 } ferrule_port_kind;

/* An input, an output or a state of a method. Its strings belong to the program. */
typedef struct ferrule_port {
  const char* name;
  ferrule_dtype dtype;
  size_t rank;
  int64_t shape[FERRULE_MAX_RANK]; /* -1 where the size varies */
  int64_t min_shape[FERRULE_MAX_RANK];
  int64_t max_shape[FERRULE_MAX_RANK];  /* -1 where there is no bound */
  const char* labels[FERRULE_MAX_RANK]; /* a varying size's name or formula; else NULL */
  int64_t sample_min, sample_max;       /* for an integer input: values that the model is known to take */
  const char* source_output;            /* for a state: the output of the source model that feeds it */
  int time_axis;                        /* of an input or an output that is streamed; else -1 */
  int batch_axis;                       /* see ferrule_batching; -1 for a port that all rows share */
  int length_axis;                      /* of a sequence, which is 1 with a `batch_axis` of 0; else -1 */
} ferrule_port;

FERRULE_API size_t ferrule_program_port_count(const ferrule_program* program, size_t method,
                                              ferrule_port_kind kind);
FERRULE_API ferrule_code ferrule_program_port(const ferrule_program* program, size_t method,
                                              ferrule_port_kind kind, size_t index, ferrule_port* port,
                                              ferrule_status* status);
/* A miss lists the names that exist. */
FERRULE_API ferrule_code ferrule_program_find_port(const ferrule_program* program, size_t method,
                                                   ferrule_port_kind kind, const char* name, size_t* index,
                                                   ferrule_status* status);

/* What the compiler has shown about running requests together. Each reason is NULL where the answer is yes,
 * and otherwise names the node at fault. The strings belong to the program.
 *
 * BATCHED: if the inputs that have a `batch_axis` agree in their size there, then each row of an output
 * depends only on that row of those inputs, and on the inputs that have no such axis. An output that has none
 * depends on those alone.
 *
 * PACKED: the method has a second form, which an instance made with `packed` runs. It takes N sequences of T
 * positions in all, and gives each what the method gives it as a batch of one, with a mask of all ones. Its
 * inputs are the method's without the mask, and then int64 [N]: the lengths, from 1 to `max_packed_length`.
 * An input or output [B, S, ...] with a `length_axis` is [T, ...] there, any other with a `batch_axis` is
 * [N, ...], and the rest are unchanged. Only a method that is also batched may have its rows taken apart.
 *
 * IGNORES PADDING: where a row's mask is one or more ones and then only zeros, the positions under the zeros
 * affect no output but their own positions of a sequence, so they may be left out. */
typedef struct ferrule_batching {
  const char* why_not_batched;
  const char* why_not_packed;
  const char* why_padding_matters;
  int mask;                  /* the input [B, S] that marks padding with zeros; -1 if there is none */
  int64_t max_packed_length; /* -1 where there is no bound */
} ferrule_batching;

FERRULE_API ferrule_code ferrule_program_batching(const ferrule_program* program, size_t method,
                                                  ferrule_batching* batching, ferrule_status* status);

/* ---- What an instance owns by default, and can borrow ---- */

/* Working memory. Instances that share it run one at a time, and each call ends the others' outputs. */
FERRULE_API ferrule_code ferrule_arena_create(const ferrule_program* program, ferrule_arena** arena,
                                              ferrule_status* status);
FERRULE_API void ferrule_arena_destroy(ferrule_arena* arena);

/* The state of all of a program's methods. Methods that use one name share that value. */
FERRULE_API ferrule_code ferrule_state_create(const ferrule_program* program, ferrule_state** state,
                                              ferrule_status* status);
FERRULE_API void ferrule_state_destroy(ferrule_state* state);

/* How many threads can run at once, under the caller's affinity and its container's CPU quota. */
FERRULE_API size_t ferrule_usable_cores(void);

/* `threads` counts the calling thread, and no more are started than there are usable cores. A call that finds
 * the pool in use runs on its own thread alone. */
FERRULE_API ferrule_code ferrule_thread_pool_create(size_t threads, const ferrule_allocator* allocator,
                                                    ferrule_thread_pool** pool, ferrule_status* status);
FERRULE_API void ferrule_thread_pool_destroy(ferrule_thread_pool* pool);

/* ---- Instances ---- */

/* Set up like ferrule_load_options. */
typedef struct ferrule_instance_options {
  size_t struct_size;
  size_t method;
  size_t threads; /* 0 means 1; ignored with `pool` */
  ferrule_thread_pool* pool;
  ferrule_arena* arena;
  ferrule_state* state;
  int keep_denormals; /* exact for the smallest numbers, which on some processors are 100 times slower */
  /* For delegates. The strings need last only until the instance is made. */
  const char* device;  /* which GPU: a number or part of a name; NULL takes FERRULE_DEVICE, else the best */
  const char* remote;  /* a worker's address; NULL takes FERRULE_REMOTE */
  const char* token;   /* the worker's; NULL takes FERRULE_TOKEN */
  uint32_t timeout_ms; /* how long a worker or a device may take to answer; 0 is the backend's default */
  const ferrule_transport* transport; /* a line to a worker, in place of `remote`; it outlives the instance */
  int packed;                         /* runs the method's packed form: see ferrule_batching */
  /* Asked often during a long call, on the calling thread. Anything but 0 cancels that call. */
  int (*should_stop)(void* context);
  void* stop_context;
} ferrule_instance_options;

FERRULE_API ferrule_code ferrule_instance_create(const ferrule_program* program,
                                                 const ferrule_instance_options* options,
                                                 ferrule_instance** instance, ferrule_status* status);
FERRULE_API void ferrule_instance_destroy(ferrule_instance* instance);

/* If a delegate could not start, and the instance runs the program's fallback: why. Else NULL. */
FERRULE_API const char* ferrule_instance_fallback_reason(const ferrule_instance* instance);

/* Whether the real-time promise holds for it. */
FERRULE_API int ferrule_instance_is_real_time(const ferrule_instance* instance);

/* Real-time. Runs the method on `inputs`, given in the method's order. `buffers` is NULL or has an entry for
 * each output; a buffer may overlap an input. A call that fails leaves the state as it was. The exception is
 * a failure in or after a delegate with state: calls are then refused until the state is reset or set. */
FERRULE_API ferrule_code ferrule_instance_run(ferrule_instance* instance, const ferrule_tensor* inputs,
                                              size_t input_count, const ferrule_buffer* buffers,
                                              size_t buffer_count, ferrule_status* status);

/* Real-time, and for any thread or a signal handler. The call that is running, if there is one, soon fails
 * with FERRULE_CANCELLED, unless it ends first. Later calls are not affected. Returns whether one was
 * running. */
FERRULE_API int ferrule_instance_cancel(ferrule_instance* instance);

/* Real-time, and optional: checks the inputs' types and shapes without reading their data, and works out the
 * outputs' shapes. ferrule_instance_output then gives those, with NULL data, and -1 for a size that depends
 * on data.
 */
FERRULE_API ferrule_code ferrule_instance_prepare(ferrule_instance* instance, const ferrule_tensor* inputs,
                                                  size_t input_count, ferrule_status* status);

/* Real-time. An output of the last call, valid until the next. */
FERRULE_API ferrule_code ferrule_instance_output(ferrule_instance* instance, size_t index,
                                                 ferrule_tensor* output, ferrule_status* status);

/* Real-time. State starts as zeros, unless the program holds a value for it. `value` is row-major, and valid
 * until the next call on the instance or its state. */
FERRULE_API ferrule_code ferrule_instance_get_state(ferrule_instance* instance, size_t index,
                                                    ferrule_tensor* value, ferrule_status* status);
FERRULE_API ferrule_code ferrule_instance_set_state(ferrule_instance* instance, size_t index,
                                                    const ferrule_tensor* value, ferrule_status* status);
FERRULE_API ferrule_code ferrule_instance_reset(ferrule_instance* instance, ferrule_status* status);

/* Real-time. Writes all of the method's state to `data`, and its size to `bytes`. With NULL `data` it gives
 * only the size. ferrule_instance_max_saved_bytes is enough for any state, or 0 if one has no bound. */
FERRULE_API ferrule_code ferrule_instance_save_state(ferrule_instance* instance, void* data, size_t capacity,
                                                     size_t* bytes, ferrule_status* status);
FERRULE_API size_t ferrule_instance_max_saved_bytes(const ferrule_instance* instance);
/* Real-time. Takes what an instance of the same method of the same .fer file saved, on any machine. Other
 * bytes are refused, and the state stays as it was. */
FERRULE_API ferrule_code ferrule_instance_restore_state(ferrule_instance* instance, const void* data,
                                                        size_t bytes, ferrule_status* status);

/* The working memory that the instance needs for the shapes seen so far, or for its bounds. */
FERRULE_API size_t ferrule_instance_arena_bytes(const ferrule_instance* instance);

typedef struct ferrule_step_event {
  size_t step;
  const char* kernel;
  const char* origin; /* the source model's node; text from its file, unescaped */
  int64_t flops;
  uint64_t begin_ns, end_ns;
} ferrule_step_event;

typedef void (*ferrule_step_observer)(void* context, const ferrule_step_event* event);

/* Times each step of later calls, and reports it on the calling thread. NULL ends that. */
FERRULE_API ferrule_code ferrule_instance_observe(ferrule_instance* instance, ferrule_step_observer observer,
                                                  void* context, ferrule_status* status);

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_RUNTIME_H_ */
