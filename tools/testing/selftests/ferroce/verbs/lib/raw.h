/* SPDX-License-Identifier: GPL-2.0 */
/* Commands sent to the uverbs file directly, for what the provider cannot ask. */
#ifndef FERROCE_RAW_H
#define FERROCE_RAW_H

#include "node.h"

#include <rdma/ib_user_verbs.h>

/*
 * All return zero or an errno. A command that has a reply starts with its
 * address, which raw_write() fills in.
 */
int raw_write(int fd, uint32_t command, const void *in, size_t in_length, void *out,
	      size_t out_length);
int raw_doorbell(int fd, uint32_t qp_handle);
int raw_advise(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
	       struct ibv_sge *sge, unsigned int count);

#endif
