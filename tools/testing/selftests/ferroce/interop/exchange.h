/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FERROCE_EXCHANGE_H
#define FERROCE_EXCHANGE_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define BUFFER_BYTES (128 * 1024)
#define QKEY 0x1badcafe
/* Only a failure waits this long. */
#define PATIENCE_SECONDS 30

/* One side of the exchange: a device, and the QP that is being tested. */
struct endpoint {
	int channel;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	uint8_t *buffer;
	union ibv_gid gid;
	int gid_index;
	bool without_flush;

	struct ibv_qp *qp;
	struct ibv_qp_ex *sender;
	struct ibv_mw *window;
	struct ibv_ah *ah;
	uint32_t peer_qpn;
	uint32_t mtu;
};

/* exchange.c */
extern char current_step[128];
_Noreturn void fail(const char *format, ...);

#define expect(condition, ...)				\
	do {						\
		if (!(condition))			\
			fail(__VA_ARGS__);		\
	} while (0)

/* channel.c */
int channel_open(const char *local, const char *peer, bool listening);
void channel_swap(int channel, const void *ours, void *theirs, size_t bytes);
void channel_meet(int channel);

/* endpoint.c */
void endpoint_open(struct endpoint *end, const char *device, const char *address);
void endpoint_connect(struct endpoint *end, enum ibv_qp_type type, enum ibv_mtu mtu);
void endpoint_disconnect(struct endpoint *end);
struct ibv_wc endpoint_complete(struct endpoint *end, enum ibv_wc_opcode opcode);

/* operations.c */
unsigned int run_operations(struct endpoint *end, bool requesting);

#endif
