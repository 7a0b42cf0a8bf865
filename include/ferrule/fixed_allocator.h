/* An allocator over a buffer of the caller's, for a machine with no heap. */
#ifndef FERRULE_FIXED_ALLOCATOR_H_
#define FERRULE_FIXED_ALLOCATOR_H_

#include "ferrule/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Hands out parts of `buffer`, which may have any alignment and must outlive them. What is released is joined
 * to its free neighbours and used again. The allocator's records are in the buffer too, so it may be copied.
 * It takes no lock: all that is made with it is for one thread at a time. */
FERRULE_API ferrule_allocator ferrule_fixed_allocator(void* buffer, size_t bytes);

/* These two take only what ferrule_fixed_allocator returned. */
FERRULE_API size_t ferrule_fixed_allocator_in_use(const ferrule_allocator* allocator);
/* How far into the buffer it has ever reached: a buffer of that size, aligned alike, would have served. */
FERRULE_API size_t ferrule_fixed_allocator_peak(const ferrule_allocator* allocator);

#ifdef __cplusplus
}
#endif

#endif /* FERRULE_FIXED_ALLOCATOR_H_ */
