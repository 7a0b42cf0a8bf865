/* Feeds a model from an audio callback, whatever the size of the host's blocks.
 *
 * Audio is float32 and planar: one array for each channel. What comes out is what the model gives for the
 * whole signal, frame after frame, preceded by as many zeros as the latency. An adapter serves one thread at
 * a time. The functions marked "Real-time" keep the promise of runtime.h if the adapter's instance does.
 */
#ifndef FERRULE_BLOCK_ADAPTER_H_
#define FERRULE_BLOCK_ADAPTER_H_

#include "ferrule/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ferrule_block_adapter ferrule_block_adapter;

/* As `output`, for a model that only listens. */
#define FERRULE_NO_AUDIO_OUTPUT SIZE_MAX

/* Called after each call of the model that succeeds. It may read the instance's outputs and state, but may
 * not use the adapter. */
typedef void (*ferrule_call_listener)(void* context, ferrule_instance* instance);

/* Set up like ferrule_load_options. Nothing that it points to is kept, except the listener's context. */
typedef struct ferrule_block_adapter_options {
  size_t struct_size;
  const ferrule_instance_options* instance;

  /* The input and the output that carry audio, by index. */
  size_t input, output;
  /* Counted from the end: -1 is the last axis. 0 finds it from the shapes. The other axes hold the channels.
   */
  int input_time_axis, output_time_axis;
  /* Of the input. 0 takes the fewest that the model does. */
  size_t channels;

  /* The new samples in each call. With 0, a model that takes any length gets the host's blocks as they come,
   * split where they pass its bound, and any other model gets the least that it takes. */
  size_t frame;
  /* How many of the samples before a frame the model gets again, ahead of it. They start as zeros. */
  size_t context;
  /* A promise that the size of every block is a multiple of this, which can shorten the latency. A block that
   * breaks it may be refused. */
  size_t block_multiple;

  /* The first values of the method's other inputs, which also fix their shapes. Unless it has none, there is
   * an entry for each input, and the audio's is ignored. */
  const ferrule_tensor* inputs;
  size_t input_count;

  ferrule_call_listener listener;
  void* listener_context;
} ferrule_block_adapter_options;

/* Makes an instance too. A streamed model is called on silence to measure its latency, and then reset. */
FERRULE_API ferrule_code ferrule_block_adapter_create(const ferrule_program* program,
                                                      const ferrule_block_adapter_options* options,
                                                      ferrule_block_adapter** adapter,
                                                      ferrule_status* status);
FERRULE_API void ferrule_block_adapter_destroy(ferrule_block_adapter* adapter);

typedef struct ferrule_block_adapter_info {
  size_t input_channels, output_channels;
  size_t frame;   /* 1 if the model gets the host's blocks as they come */
  size_t latency; /* in samples: the least with which no block lacks output */
} ferrule_block_adapter_info;

FERRULE_API ferrule_block_adapter_info ferrule_block_adapter_describe(const ferrule_block_adapter* adapter);

/* What the adapter would take as an input's time axis, counted from the front; -1 if it has no axes. */
FERRULE_API int ferrule_block_adapter_time_axis(const ferrule_port* input);

/* The adapter's own: for reading the last call's other outputs, and for state. Do not run or destroy it. */
FERRULE_API ferrule_instance* ferrule_block_adapter_instance(ferrule_block_adapter* adapter);

/* Real-time. Takes `samples` samples, perhaps 0, from each channel of `input`, and writes as many to each of
 * `output`. An output channel may be one of the input's arrays. A failure makes the block silent; a frame
 * on which the model failed is silent too, and later ones keep their place in time. */
FERRULE_API ferrule_code ferrule_block_adapter_process(ferrule_block_adapter* adapter,
                                                       const float* const* input, float* const* output,
                                                       size_t samples, ferrule_status* status);

/* Real-time. Copies a value for another input, of the type and shape of its first. It holds from the next
 * call of the model. */
FERRULE_API ferrule_code ferrule_block_adapter_set_input(ferrule_block_adapter* adapter, size_t index,
                                                         const ferrule_tensor* value, ferrule_status* status);

/* Real-time. Drops the samples that it holds and resets the model's state. The other inputs keep their
 * values. */
FERRULE_API ferrule_code ferrule_block_adapter_reset(ferrule_block_adapter* adapter, ferrule_status* status);

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_BLOCK_ADAPTER_H_ */
