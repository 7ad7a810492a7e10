/* SPDX-License-Identifier: GPL-2.0 */
/* Watching memory that the driver is still writing. */
#ifndef FERROCE_ARRIVAL_H
#define FERROCE_ARRIVAL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* memcmp() alone can return zero when the first byte that differs changes under it. */
static inline bool has_arrived(const void *memory, const void *expected, size_t length)
{
	const atomic_uchar *found = memory;
	const uint8_t *wanted = expected;

	if (memcmp(memory, expected, length))
		return false;
	for (size_t i = 0; i < length; i++) {
		if (atomic_load(&found[i]) != wanted[i])
			return false;
	}
	return true;
}

#endif
