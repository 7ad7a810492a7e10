// SPDX-License-Identifier: GPL-2.0
#include "mappings.h"

/* Addresses are reused, but a context's offsets are not. */
static bool is_new(struct ring ring)
{
	static struct ring known[4096];
	static size_t count;

	for (size_t i = 0; i < count; i++) {
		if (known[i].header == ring.header && known[i].offset == ring.offset)
			return false;
	}
	CHECK(count < ARRAY_SIZE(known));
	known[count++] = ring;
	return true;
}

size_t find_new_rings(struct ring *rings, size_t room)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end, offset;
	size_t count = 0;
	char line[512];

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		struct ring ring;

		if (!strstr(line, "uverbs") ||
		    sscanf(line, "%lx-%lx %*s %lx", &start, &end, &offset) != 3)
			continue;
		ring = (struct ring){ (void *)start, end - start, offset };
		if (is_new(ring) && count++ < room)
			rings[count - 1] = ring;
	}
	fclose(maps);
	return count;
}
