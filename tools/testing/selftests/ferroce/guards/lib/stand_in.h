/* SPDX-License-Identifier: GPL-2.0 */
/* What an endpoint needs to know of a peer that is not a QP of this process. */
#ifndef FERROCE_STAND_IN_H
#define FERROCE_STAND_IN_H

#include "endpoint.h"

/* It can be sent to a parent or a child, which has its nodes at the same addresses. */
struct stand_in {
	struct endpoint end;
	struct ibv_qp qp;
	struct ibv_mr mr;
};

static inline struct stand_in stand_in_for(const struct endpoint *end)
{
	return (struct stand_in){ *end, *end->qp, *end->buffer.mr };
}

static inline void stand_in_connect(struct endpoint *end, struct stand_in *peer)
{
	peer->end.qp = &peer->qp;
	peer->end.buffer.mr = &peer->mr;
	end->peer = &peer->end;
	endpoint_advance(end, IBV_QPS_RTS);
}

#endif
