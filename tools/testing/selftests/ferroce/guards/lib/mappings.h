/* SPDX-License-Identifier: GPL-2.0 */
/* The rings that the provider has mapped into this process. */
#ifndef FERROCE_MAPPINGS_H
#define FERROCE_MAPPINGS_H

#include "node.h"

#include <netinet/in.h>
#include <rdma/rdma_user_rxe.h>

struct ring {
	struct rxe_queue_buf *header;
	size_t size;
	uint64_t offset;
};

/* Lists the rings that no earlier call has, and returns how many there are. */
size_t find_new_rings(struct ring *rings, size_t room);

#endif
