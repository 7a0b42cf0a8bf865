/* The backend `remote`, which runs its part of a program on a worker, and the worker's loop. Both belong to
 * the runtime's core: they need no operating system, and take memory only from the allocator they are given.
 * docs/remote.md has the protocol.
 */
#ifndef FERRULE_REMOTE_H_
#define FERRULE_REMOTE_H_

#include "ferrule/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FERRULE_MAX_TOKEN_BYTES 256

/* A line that carries bytes both ways. It may lose or damage them, and may hold some from an earlier peer.
 *
 * Instances that are given the same transport share it, and take turns. The record of that is made with the
 * first one's allocator, which must last until they have all gone.
 */
struct ferrule_transport {
  /* Each moves between 1 and `bytes` bytes and returns how many. It waits only while it can move none, and
   * returns 0 once that has lasted `timeout_ms`. It returns -1 if the line is closed or broken. */
  ptrdiff_t (*send)(void* context, const void* data, size_t bytes, uint32_t timeout_ms);
  ptrdiff_t (*receive)(void* context, void* data, size_t bytes, uint32_t timeout_ms);
  void* context;
  /* Optional: a clock, which may wrap. Without it, on a machine with no operating system, a timeout applies
   * to each wait and not to a whole exchange. */
  uint32_t (*now_ms)(void* context);
  /* Optional: called after a fault, before the line is used again. Returns 0 if it cannot be used. */
  int (*reconnect)(void* context, uint32_t timeout_ms);
};

/* For ferrule_load_options. An instance's options say where the worker is: `remote` or `transport`. */
FERRULE_API const ferrule_backend* ferrule_remote_backend(void);

/* Set up like ferrule_load_options. All that it points to must last until serving ends. */
typedef struct ferrule_worker_options {
  size_t struct_size;
  /* For the programs that arrive. Its allocator serves the worker too, and so limits all of its memory. */
  const ferrule_load_options* load;
  /* For their instances: threads, device, and the way to the next worker. */
  const ferrule_instance_options* instance;
  const char* token;          /* that a client must give; NULL or empty asks for none */
  uint64_t max_program_bytes; /* 0 means 4 GiB */
  uint64_t max_message_bytes; /* of the inputs, the outputs or a state; 0 means 1 GiB */
  /* 0 for a line that outlives its clients, as a serial one does: bytes that make no sense are skipped, and
   * each new client replaces the last. Otherwise serving ends at the first fault. */
  int is_connection;
  uint32_t handshake_ms; /* how long a connection may take to give its token; 0 means 10 s */
  uint32_t stall_ms;     /* the longest pause within a message; 0 means 30 s on a connection, else 1 s */
  uint32_t idle_ms;      /* a client that is silent for so long loses its instances; 0 means never */
  /* Optional, for a watchdog, since a program may loop for ever: called before the work on each request with
   * the time that its client will wait, and after it with 0. */
  void (*watch)(void* context, uint32_t patience_ms);
  void* watch_context;
} ferrule_worker_options;

/* Answers requests until the transport closes, which is FERRULE_OK, or a connection is at fault. Everything
 * that was made for its clients is freed. */
FERRULE_API ferrule_code ferrule_worker_serve(const ferrule_transport* transport,
                                              const ferrule_worker_options* options, ferrule_status* status);

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_REMOTE_H_ */
