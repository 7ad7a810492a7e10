// SPDX-License-Identifier: GPL-2.0
/* The operations of an exchange, as the requester and the responder see them. */

#include <endian.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../verbs/lib/arrival.h"
#include "exchange.h"

/* Data starts shortly before a page ends, between bytes that must not change. */
#define DATA_OFFSET 4072
#define GUARD_BYTES 64
#define GUARD 0xa5
#define GRH_BYTES 40

#define IMMEDIATE 0x01020304
#define OLD_WORD 0x1122334455667788ULL
#define OPERAND 0x0102030405060708ULL

enum traits {
	ON_UC = 1 << 0,
	ON_UD = 1 << 1,
	/* The requester's data ends up in the responder's buffer. */
	PUSHES = 1 << 2,
	TAKES_RECEIVE = 1 << 3,
	HAS_IMMEDIATE = 1 << 4,
	USES_WINDOW = 1 << 5,
	ONE_WORD = 1 << 6,
};

static const struct operation {
	const char *name;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode completion;
	enum traits traits;
} operations[] = {
	{ "SEND", IBV_WR_SEND, IBV_WC_SEND, ON_UC | ON_UD | PUSHES | TAKES_RECEIVE },
	{ "SEND with immediate", IBV_WR_SEND_WITH_IMM, IBV_WC_SEND,
	  ON_UC | ON_UD | PUSHES | TAKES_RECEIVE | HAS_IMMEDIATE },
	{ "SEND with invalidate", IBV_WR_SEND_WITH_INV, IBV_WC_SEND,
	  PUSHES | TAKES_RECEIVE | USES_WINDOW },
	{ "WRITE", IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, ON_UC | PUSHES },
	{ "WRITE to a window", IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, PUSHES | USES_WINDOW },
	{ "WRITE with immediate", IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE,
	  ON_UC | PUSHES | TAKES_RECEIVE | HAS_IMMEDIATE },
	{ "READ", IBV_WR_RDMA_READ, IBV_WC_RDMA_READ, 0 },
	{ "compare-and-swap", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, ONE_WORD },
	{ "fetch-and-add", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, ONE_WORD },
	{ "ATOMIC WRITE", IBV_WR_ATOMIC_WRITE, IBV_WC_ATOMIC_WRITE, ONE_WORD | PUSHES },
	{ "FLUSH", IBV_WR_FLUSH, IBV_WC_FLUSH, ONE_WORD },
};

/* What the responder lets the requester use. */
struct grant {
	uint64_t address;
	uint64_t rkey;
};

/* The bytes that the current operation moves; both sides derive the same. */
static uint8_t payload[BUFFER_BYTES];

static void next_payload(const struct operation *op, uint32_t bytes)
{
	static uint32_t state = 1;
	const uint64_t word = OLD_WORD;

	for (uint32_t i = 0; i < bytes; i++) {
		state = state * 1664525 + 1013904223;
		payload[i] = state >> 24;
	}
	if (op->traits & ONE_WORD)
		memcpy(payload, &word, sizeof(word));
}

static uint8_t *data_of(const struct endpoint *end)
{
	return end->buffer + DATA_OFFSET;
}

static void prepare_buffer(struct endpoint *end, uint32_t bytes, bool holds_payload)
{
	memset(data_of(end) - GUARD_BYTES, GUARD, bytes + 2 * GUARD_BYTES);
	if (holds_payload)
		memcpy(data_of(end), payload, bytes);
}

static void check_buffer(const struct endpoint *end, const void *expected, uint32_t bytes)
{
	const uint8_t *data = data_of(end);

	expect(!memcmp(data, expected, bytes), "wrong data");
	for (int i = 0; i < GUARD_BYTES; i++)
		expect(data[-1 - i] == GUARD && data[bytes + i] == GUARD,
		       "a byte outside the message changed");
}

static struct ibv_qp_ex *begin_request(struct endpoint *end)
{
	ibv_wr_start(end->sender);
	end->sender->wr_flags = IBV_SEND_SIGNALED;
	return end->sender;
}

static void finish_request(struct endpoint *end, enum ibv_wc_opcode completion)
{
	int error = ibv_wr_complete(end->sender);

	expect(!error, "posting: %s", strerror(error));
	endpoint_complete(end, completion);
}

static void build_request(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, struct grant grant)
{
	switch (opcode) {
	case IBV_WR_SEND:
		return ibv_wr_send(qp);
	case IBV_WR_SEND_WITH_IMM:
		return ibv_wr_send_imm(qp, htobe32(IMMEDIATE));
	case IBV_WR_SEND_WITH_INV:
		return ibv_wr_send_inv(qp, grant.rkey);
	case IBV_WR_RDMA_WRITE:
		return ibv_wr_rdma_write(qp, grant.rkey, grant.address);
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return ibv_wr_rdma_write_imm(qp, grant.rkey, grant.address, htobe32(IMMEDIATE));
	case IBV_WR_RDMA_READ:
		return ibv_wr_rdma_read(qp, grant.rkey, grant.address);
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return ibv_wr_atomic_cmp_swp(qp, grant.rkey, grant.address, OLD_WORD, OPERAND);
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return ibv_wr_atomic_fetch_add(qp, grant.rkey, grant.address, OPERAND);
	case IBV_WR_ATOMIC_WRITE:
		return ibv_wr_atomic_write(qp, grant.rkey, grant.address, payload);
	case IBV_WR_FLUSH:
		return ibv_wr_flush(qp, grant.rkey, grant.address, sizeof(uint64_t),
				    IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
	default:
		fail("no way to post opcode %d", opcode);
	}
}

static void request(struct endpoint *end, const struct operation *op, uint32_t bytes)
{
	bool has_sge = op->opcode != IBV_WR_ATOMIC_WRITE && op->opcode != IBV_WR_FLUSH;
	struct grant grant = {};
	struct ibv_qp_ex *qp;

	prepare_buffer(end, bytes, op->traits & PUSHES);
	channel_swap(end->channel, &grant, &grant, sizeof(grant));

	qp = begin_request(end);
	build_request(qp, op->opcode, grant);
	if (end->ah)
		ibv_wr_set_ud_addr(qp, end->ah, end->peer_qpn, QKEY);
	if (has_sge)
		ibv_wr_set_sge(qp, end->mr->lkey, (uintptr_t)data_of(end), bytes);
	finish_request(end, op->completion);

	if (has_sge)
		check_buffer(end, payload, bytes);
	channel_meet(end->channel);
}

/* A type 2 window can be bound only while it is invalid. */
static uint32_t bind_window(struct endpoint *end)
{
	const struct ibv_mw_bind_info range = {
		.mr = end->mr,
		.addr = (uintptr_t)end->buffer,
		.length = BUFFER_BYTES,
		.mw_access_flags = IBV_ACCESS_REMOTE_WRITE,
	};
	uint32_t rkey = ibv_inc_rkey(end->window->rkey);

	ibv_wr_bind_mw(begin_request(end), end->window, rkey, &range);
	finish_request(end, IBV_WC_BIND_MW);
	end->window->rkey = rkey;
	return rkey;
}

static void invalidate_window(struct endpoint *end)
{
	ibv_wr_local_inv(begin_request(end), end->window->rkey);
	finish_request(end, IBV_WC_LOCAL_INV);
}

static void post_receive(struct endpoint *end, uint32_t bytes)
{
	struct ibv_sge sges[] = {
		{ (uintptr_t)end->buffer, GRH_BYTES, end->mr->lkey },
		{ (uintptr_t)data_of(end), bytes + GUARD_BYTES, end->mr->lkey },
	};
	struct ibv_recv_wr wr = {
		.sg_list = end->ah ? &sges[0] : &sges[1],
		.num_sge = end->ah ? 2 : 1,
	}, *refused;

	expect(!ibv_post_recv(end->qp, &wr, &refused), "ibv_post_recv failed");
}

static void check_receive(struct endpoint *end, const struct operation *op, uint32_t bytes)
{
	bool is_write = op->completion == IBV_WC_RDMA_WRITE;
	struct ibv_wc wc = endpoint_complete(end, is_write ? IBV_WC_RECV_RDMA_WITH_IMM :
							     IBV_WC_RECV);

	expect(wc.byte_len == bytes + (end->ah ? GRH_BYTES : 0), "byte_len is %u", wc.byte_len);
	expect(!(wc.wc_flags & IBV_WC_WITH_IMM) == !(op->traits & HAS_IMMEDIATE),
	       "wc_flags is %#x", wc.wc_flags);
	if (op->traits & HAS_IMMEDIATE)
		expect(be32toh(wc.imm_data) == IMMEDIATE, "immediate is %#x", be32toh(wc.imm_data));
	if (op->opcode == IBV_WR_SEND_WITH_INV)
		expect(wc.invalidated_rkey == end->window->rkey, "invalidated key is %#x",
		       wc.invalidated_rkey);
	if (end->ah) {
		expect(wc.src_qp == end->peer_qpn, "source QP is %u", wc.src_qp);
		/* An IPv4 header, like an IPv6 one, ends with the destination. */
		expect(wc.wc_flags & IBV_WC_GRH &&
		       !memcmp(&end->buffer[GRH_BYTES - 4], &end->gid.raw[12], 4), "wrong GRH");
	}
}

/* Nothing tells either side that a plain UC WRITE has arrived. */
static void await_payload(const struct endpoint *end, uint32_t bytes)
{
	time_t deadline = time(NULL) + PATIENCE_SECONDS;

	while (!has_arrived(data_of(end), payload, bytes) && time(NULL) < deadline)
		usleep(100);
}

static void respond(struct endpoint *end, const struct operation *op, uint32_t bytes)
{
	struct grant grant = { (uintptr_t)data_of(end), end->mr->rkey };
	const uint64_t swapped = OPERAND, sum = OLD_WORD + OPERAND;

	prepare_buffer(end, bytes, !(op->traits & PUSHES));
	if (op->traits & USES_WINDOW)
		grant.rkey = bind_window(end);
	if (op->traits & TAKES_RECEIVE)
		post_receive(end, bytes);
	channel_swap(end->channel, &grant, &grant, sizeof(grant));
	channel_meet(end->channel);

	if (op->traits & TAKES_RECEIVE)
		check_receive(end, op, bytes);
	else if (end->qp->qp_type == IBV_QPT_UC)
		await_payload(end, bytes);

	if (op->opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
		check_buffer(end, &swapped, bytes);
	else if (op->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		check_buffer(end, &sum, bytes);
	else
		check_buffer(end, payload, bytes);

	/* Binding again proves that the SEND invalidated the window. */
	if (op->opcode == IBV_WR_SEND_WITH_INV)
		bind_window(end);
	if (op->traits & USES_WINDOW)
		invalidate_window(end);
}

static bool applies(const struct endpoint *end, const struct operation *op, uint32_t bytes)
{
	if (!(op->traits & ONE_WORD) != (bytes != sizeof(uint64_t)))
		return false;
	if (op->opcode == IBV_WR_FLUSH && end->without_flush)
		return false;
	if (end->qp->qp_type == IBV_QPT_UD)
		return op->traits & ON_UD && bytes <= end->mtu;
	return end->qp->qp_type == IBV_QPT_RC || op->traits & ON_UC;
}

/* Returns how many operations were checked. */
unsigned int run_operations(struct endpoint *end, bool requesting)
{
	/* Empty, padded, one word, one full packet, and enough packets for a batch. */
	const uint32_t sizes[] = { 0, 1, sizeof(uint64_t), end->mtu, 6 * end->mtu + 2 };
	unsigned int checked = 0;

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		const struct operation *op = &operations[i];

		for (size_t j = 0; j < ARRAY_SIZE(sizes); j++) {
			if (!applies(end, op, sizes[j]))
				continue;
			snprintf(current_step, sizeof(current_step), "%s of %u bytes, as %s",
				 op->name, sizes[j], requesting ? "requester" : "responder");
			next_payload(op, sizes[j]);
			(requesting ? request : respond)(end, op, sizes[j]);
			checked++;
		}
	}
	return checked;
}
