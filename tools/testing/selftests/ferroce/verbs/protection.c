// SPDX-License-Identifier: GPL-2.0
/* A wrong key, range, PD or right gets its status and changes no memory. */
#include "lib/work.h"

enum fault {
	WRONG_KEY,
	WRONG_KEY_TAG,
	STALE_KEY,
	WRONG_PD,
	NO_RIGHT,
	BEFORE_START,
	PAST_END,
	ADDRESS_WRAPS,
};

static const enum ibv_wr_opcode remote_opcodes[] = {
	IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
};

static struct endpoint a, b;

static unsigned int remote_right(enum ibv_wr_opcode opcode)
{
	if (opcode == IBV_WR_RDMA_WRITE)
		return IBV_ACCESS_REMOTE_WRITE;
	return opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_ATOMIC;
}

static uint32_t length_for(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? 8 : 200;
}

/* Describes @length bytes of the endpoint's buffer, wrongly in one respect. */
static struct ibv_sge faulty_range(struct endpoint *end, enum fault fault, uint32_t length,
				   unsigned int right, bool remote)
{
	struct buffer *buffer = &end->buffer;
	struct ibv_sge range = { .addr = buffer->iova, .length = length };

	if (fault == WRONG_PD)
		buffer_register(buffer, node_new_pd(end->node), ACCESS_ALL);
	else if (fault == NO_RIGHT)
		buffer_register(buffer, end->node->pd, remote ? ACCESS_ALL & ~right : 0);
	range.lkey = remote ? buffer->mr->rkey : buffer->mr->lkey;

	if (fault == WRONG_KEY)
		range.lkey ^= 0x5a5a5a00;
	else if (fault == WRONG_KEY_TAG)
		range.lkey ^= 1;
	else if (fault == BEFORE_START)
		range.addr -= 8;
	else if (fault == PAST_END)
		range.addr += buffer->length - length + 8;
	else if (fault == ADDRESS_WRAPS)
		range.addr = -8ULL;
	return range;
}

/* To be called last, since building a request needs the region. */
static void deregister_if_stale(struct endpoint *end, enum fault fault)
{
	if (fault == STALE_KEY)
		CHECK_OK(ibv_dereg_mr(end->buffer.mr));
}

static void remote_fault(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(remote_opcodes); i++) {
		enum ibv_wr_opcode opcode = remote_opcodes[i];
		struct ibv_sge range;
		struct work work;

		pair_open(&a, &b, IBV_QPT_RC);
		/* A good use first, in case the answer is cached. */
		exercise(&a);
		doing("opcode %d", opcode);
		range = faulty_range(&b, variant, length_for(opcode), remote_right(opcode), true);
		work_init(&work, &a, opcode, 0, 0, range.length);
		if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
			work.wr.wr.atomic.remote_addr = range.addr;
			work.wr.wr.atomic.rkey = range.lkey;
		} else {
			work.wr.wr.rdma.remote_addr = range.addr;
			work.wr.wr.rdma.rkey = range.lkey;
		}
		deregister_if_stale(&b, variant);
		EXPECT_REFUSAL(&a, &work, IBV_WC_REM_ACCESS_ERR);
		await_state(&a, IBV_QPS_ERR);
		await_state(&b, IBV_QPS_ERR);
	}
}

static void long_request_past_the_end(void)
{
	struct work work;

	pair_open(&a, &b, IBV_QPT_RC);
	work_init(&work, &a, variant, 0, b.buffer.length - 29999, 30000);
	EXPECT_REFUSAL(&a, &work, IBV_WC_REM_ACCESS_ERR);
}

static void local_fault(enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	struct ibv_sge range;
	struct work work;

	pair_open(&a, &b, type);
	exercise(&a);
	doing("%s opcode %d", type_name(type), opcode);
	post_receive(&b, 1, 0, 1000);
	range = faulty_range(&a, variant, length_for(opcode), 0, false);
	work_init(&work, &a, opcode, 0, 0, range.length);
	work.sge[0] = range;
	/* A failure is reported even so. */
	work.wr.send_flags = 0;
	deregister_if_stale(&a, variant);
	post(&a, &work);
	EXPECT(a.send_cq, 0, IBV_WC_LOC_PROT_ERR);
	expect_no_completion(b.recv_cq);
	buffer_verify(&a.buffer);
	/* An atomic may have run before its result found nowhere to go. */
	if (opcode != IBV_WR_ATOMIC_FETCH_AND_ADD)
		buffer_verify(&b.buffer);
}

static void source_fault(void)
{
	local_fault(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
	local_fault(IBV_QPT_RC, IBV_WR_SEND);
	local_fault(IBV_QPT_UD, IBV_WR_SEND);
}

static void result_fault(void)
{
	local_fault(IBV_QPT_RC, IBV_WR_RDMA_READ);
	local_fault(IBV_QPT_RC, IBV_WR_ATOMIC_FETCH_AND_ADD);
}

static void receive_fault(void)
{
	struct ibv_sge range;
	struct work work;

	pair_open(&a, &b, IBV_QPT_RC);
	range = faulty_range(&b, variant, 200, 0, false);
	post_receive_list(&b, 1, &range, 1);
	work_init(&work, &a, IBV_WR_SEND, 0, 0, 200);
	deregister_if_stale(&b, variant);
	EXPECT_REFUSAL(&a, &work, IBV_WC_REM_OP_ERR);
	EXPECT(b.recv_cq, 1, IBV_WC_LOC_PROT_ERR);
	await_state(&b, IBV_QPS_ERR);
}

static void receive_too_short(void)
{
	pair_open(&a, &b, IBV_QPT_RC);
	post_receive(&b, 1, 0, variant - 1);
	post_simple(&a, IBV_WR_SEND, 2, 0, variant);
	EXPECT(b.recv_cq, 1, IBV_WC_LOC_LEN_ERR);
	EXPECT(a.send_cq, 2, IBV_WC_REM_INV_REQ_ERR);
	model_accept(&b.buffer, 0, variant - 1);
	pair_verify(&a, &b);
}

static void queue_pair_denies(void)
{
	struct options options = default_options(IBV_QPT_RC);
	enum ibv_wc_status status;

	options.access = ACCESS_REMOTE & ~remote_right(variant);
	pair_open_with(&a, &b, &options);
	post_simple(&a, variant, 1, 0, length_for(variant));
	/* The specification allows either. */
	status = next_completion(a.send_cq).status;
	if (status != IBV_WC_REM_INV_REQ_ERR)
		CHECK_EQ(status, IBV_WC_REM_ACCESS_ERR);
	pair_verify(&a, &b);
}

static void unreliable_write_is_dropped(void)
{
	struct work work;

	pair_open(&a, &b, IBV_QPT_UC);
	work_init(&work, &a, IBV_WR_RDMA_WRITE, 0, 0, 10000);
	work.wr.wr.rdma.rkey ^= 1;
	post(&a, &work);
	EXPECT_SUCCESS(a.send_cq, 0);
	transfer(&a, IBV_WR_SEND, 0, 20000, 100);
	CHECK_EQ(endpoint_state(&b), IBV_QPS_RTS);
}

static void opcode_foreign_to_the_type(void)
{
	struct work work;

	pair_open(&a, &b, variant);
	work_init(&work, &a, variant == IBV_QPT_UC ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, 0, 0, 8);
	if (!try_post(&a, &work))
		EXPECT(a.send_cq, 0, IBV_WC_LOC_QP_OP_ERR);
	pair_verify(&a, &b);
}

static const struct test tests[] = {
	{ "remote: wrong key", remote_fault, WRONG_KEY },
	{ "remote: wrong key tag", remote_fault, WRONG_KEY_TAG },
	{ "remote: deregistered key", remote_fault, STALE_KEY },
	{ "remote: wrong PD", remote_fault, WRONG_PD },
	{ "remote: right not granted", remote_fault, NO_RIGHT },
	{ "remote: before the start", remote_fault, BEFORE_START },
	{ "remote: past the end", remote_fault, PAST_END },
	{ "remote: address wraps", remote_fault, ADDRESS_WRAPS },
	{ "remote: long WRITE ends a byte late", long_request_past_the_end, IBV_WR_RDMA_WRITE },
	{ "remote: long READ ends a byte late", long_request_past_the_end, IBV_WR_RDMA_READ },
	{ "source: wrong key", source_fault, WRONG_KEY },
	{ "source: wrong key tag", source_fault, WRONG_KEY_TAG },
	{ "source: deregistered key", source_fault, STALE_KEY },
	{ "source: wrong PD", source_fault, WRONG_PD },
	{ "source: before the start", source_fault, BEFORE_START },
	{ "source: past the end", source_fault, PAST_END },
	{ "source: address wraps", source_fault, ADDRESS_WRAPS },
	{ "result: wrong key", result_fault, WRONG_KEY },
	{ "result: wrong PD", result_fault, WRONG_PD },
	{ "result: not writable", result_fault, NO_RIGHT },
	{ "result: past the end", result_fault, PAST_END },
	{ "receive: wrong key", receive_fault, WRONG_KEY },
	{ "receive: deregistered key", receive_fault, STALE_KEY },
	{ "receive: wrong PD", receive_fault, WRONG_PD },
	{ "receive: not writable", receive_fault, NO_RIGHT },
	{ "receive: past the end", receive_fault, PAST_END },
	{ "receive: too short for one packet", receive_too_short, 100 },
	{ "receive: too short for the last packet", receive_too_short, 10000 },
	{ "the QP denies WRITE", queue_pair_denies, IBV_WR_RDMA_WRITE },
	{ "the QP denies READ", queue_pair_denies, IBV_WR_RDMA_READ },
	{ "the QP denies atomics", queue_pair_denies, IBV_WR_ATOMIC_FETCH_AND_ADD },
	{ "UC drops a WRITE with a wrong key and goes on", unreliable_write_is_dropped },
	{ "UC has no READ", opcode_foreign_to_the_type, IBV_QPT_UC },
	{ "UD has no WRITE", opcode_foreign_to_the_type, IBV_QPT_UD },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
