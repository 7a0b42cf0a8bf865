/* The backends that come with Ferrule. A load knows only those that its options list. */
#ifndef FERRULE_BACKENDS_H_
#define FERRULE_BACKENDS_H_

#include "ferrule/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In the library ferrule::backends: all of them, for ferrule_load_options. One that this build lacks is there
 * too, and says what to install. */
FERRULE_API const ferrule_backend* const* ferrule_builtin_backends(size_t* count);

/* In the library ferrule::xnnpack, which is built only where XNNPACK is installed. */
FERRULE_API const ferrule_backend* ferrule_xnnpack_backend(void);

/* In the library ferrule::vulkan, which is built only where its headers and glslang are installed. */
FERRULE_API const ferrule_backend* ferrule_vulkan_backend(void);

/* Its strings last as long as the process. */
typedef struct ferrule_device {
  const char* name;
  const char* kind; /* "discrete GPU", "integrated GPU", "virtual GPU", "software" or "other" */
  uint64_t memory_bytes;
  int is_default;          /* the one that serves if none is named */
  const char* shortcoming; /* why it cannot serve; NULL if it can */
} ferrule_device;

/* In ferrule::vulkan and ferrule::backends. Sets `count`, and describes up to `room` devices, in the order of
 * their numbers. Where there is none it fails, and says what to install. */
FERRULE_API ferrule_code ferrule_vulkan_devices(ferrule_device* devices, size_t room, size_t* count,
                                                ferrule_status* status);

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_BACKENDS_H_ */
