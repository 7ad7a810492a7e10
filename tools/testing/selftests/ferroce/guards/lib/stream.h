/* SPDX-License-Identifier: GPL-2.0 */
/* Traffic that goes on, whatever becomes of its QP, its region or its peer. */
#ifndef FERROCE_STREAM_H
#define FERROCE_STREAM_H

#include "work.h"

#include <stdatomic.h>

/* A stream's buffer has one area for each purpose. */
enum { AREA_SOURCE, AREA_WRITTEN, AREA_FETCHED, AREA_RECEIVED, AREA_WORDS };

#define AREA_BYTES (24 * KIB)
#define STREAM_BYTES (AREA_WORDS * AREA_BYTES + 4 * KIB)
#define STREAM_DEPTH 16
/* No stream sends this byte. */
#define POISON 0xee

struct stream {
	struct endpoint end;
	/* It only posts receives. */
	bool passive;
	/* It changes what it sends from one pass to the next. */
	bool varying;

	/* Built beforehand, so that a region can go while they are in use. */
	struct work requests[4];
	size_t kinds;
	struct ibv_sge receive;
	unsigned int posted, completed, receives;

	atomic_uint passes, sent, received, failed;
};

struct options stream_options(enum ibv_qp_type type);
/* To be called once the endpoint is connected. */
void stream_prepare(struct stream *stream);
/* Takes completions and fills the queues. Returns whether anything succeeded. */
bool stream_pump(struct stream *stream);

/* A thread that pumps streams. */
void pump_start(struct stream **streams, size_t count);
void pump_stop(void);
/* Waits until the thread has come by a few more times. */
void await_passes(const struct stream *stream);

#endif
