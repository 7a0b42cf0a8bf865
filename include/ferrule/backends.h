/* The backends that come with Ferrule. A load knows only those that its options list. */
#ifndef FERRULE_BACKENDS_H_
#define FERRULE_BACKENDS_H_

#include "ferrule/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In the library ferrule::backends: all of them, for ferrule_load_options. One that this build lacks is there
 * too, and says what to install. */
const ferrule_backend* const* ferrule_builtin_backends(size_t* count);

/* In the library ferrule::xnnpack, which is built only where XNNPACK is installed. */
const ferrule_backend* ferrule_xnnpack_backend(void);

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_BACKENDS_H_ */
