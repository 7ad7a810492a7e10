// SPDX-License-Identifier: GPL-2.0
/* A program that damages its own mapped rings harms nothing but its own QP. */
#include "lib/raw.h"
#include "lib/work.h"

#include <netinet/in.h>
#include <rdma/rdma_user_rxe.h>

/* Fast registration, whose request holds a pointer: for the kernel's use only. */
#define OPCODE_REG_MR 0x20
#define MAX_RINGS 32

struct ring {
	struct rxe_queue_buf *header;
	size_t size;
};

/* The careless pair's own PDs keep even a lucky key from reaching the bystanders. */
static struct endpoint a, b, bystander, bystander_peer;
static struct ring rings[MAX_RINGS];
static size_t ring_count, first_careless;

/* Appends the device mappings that are not yet known. */
static void find_rings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end;
	char line[512];

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		size_t known = 0;

		if (!strstr(line, "uverbs") || sscanf(line, "%lx-%lx", &start, &end) != 2)
			continue;
		while (known < ring_count && (uintptr_t)rings[known].header != start)
			known++;
		CHECK(known < MAX_RINGS);
		if (known == ring_count)
			rings[ring_count++] = (struct ring){ (void *)start, end - start };
	}
	fclose(maps);
}

static void connect_careless(enum ibv_qp_type type)
{
	struct options options = default_options(type);

	options.cap.max_send_wr = 7;
	options.cap.max_recv_wr = 7;
	pair_open_with(&a, &b, &options);
	ring_count = first_careless;
	find_rings();
	/* Two work queues and two CQs at each end. */
	CHECK_EQ(ring_count - first_careless, 8);
}

static void open_careless(enum ibv_qp_type type)
{
	pair_open(&bystander, &bystander_peer, IBV_QPT_RC);
	find_rings();
	first_careless = ring_count;
	near.pd = node_new_pd(&near);
	far.pd = node_new_pd(&far);
	connect_careless(type);
}

static void destroy(struct endpoint *end)
{
	CHECK_OK(ibv_destroy_qp(end->qp));
	CHECK_OK(ibv_destroy_cq(end->send_cq));
	CHECK_OK(ibv_destroy_cq(end->recv_cq));
}

static void finish_careless(void)
{
	transfer(&bystander, IBV_WR_SEND, 0, 0, 5000);
	destroy(&a);
	destroy(&b);
	/* Within their own regions anything may have happened, but not beyond. */
	model_accept(&a.buffer, 0, a.buffer.length);
	model_accept(&b.buffer, 0, b.buffer.length);
	pair_verify(&a, &b);
}

/*
 * Leaves a good request in the first slot of the send ring, held there by SQD,
 * and finds it by its ID.
 */
static struct rxe_send_wqe *hold_request(enum ibv_wr_opcode opcode)
{
	uint64_t id = random_next();

	endpoint_set_state(&a, IBV_QPS_SQD);
	post_simple(&a, opcode, id, 0, 8);
	for (size_t i = first_careless; i < ring_count; i++) {
		struct rxe_send_wqe *wqe = (struct rxe_send_wqe *)rings[i].header->data;

		if (wqe->wr.wr_id == id)
			return wqe;
	}
	FAIL("the request is in no ring");
}

enum damage { SGE_COUNT, INLINE_LENGTH, UNKNOWN_OPCODE, KERNEL_OPCODE, ADDRESS_HANDLE };

static void malformed_request(void)
{
	struct rxe_send_wqe *wqe;

	open_careless(variant == ADDRESS_HANDLE ? IBV_QPT_UD : IBV_QPT_RC);
	post_receive(&b, 1, 0, b.buffer.length);
	wqe = hold_request(IBV_WR_SEND);
	if (variant == SGE_COUNT) {
		wqe->dma.num_sge = UINT32_MAX;
	} else if (variant == INLINE_LENGTH) {
		wqe->wr.send_flags |= IBV_SEND_INLINE;
		wqe->dma.length = 60000;
		wqe->dma.resid = 60000;
	} else if (variant == ADDRESS_HANDLE) {
		wqe->wr.wr.ud.ah_num ^= 0x555555;
	} else {
		wqe->wr.opcode = variant == KERNEL_OPCODE ? OPCODE_REG_MR : 0x7fffffff;
	}
	endpoint_set_state(&a, IBV_QPS_RTS);
	CHECK(next_completion(a.send_cq).status != IBV_WC_SUCCESS);
	expect_no_completion(b.recv_cq);
	pair_verify(&a, &b);
	finish_careless();
}

static void scribble(const struct ring *ring, int round)
{
	uint32_t *words = (uint32_t *)ring->header->data;

	/* Mostly small damage, which gets past the first checks. */
	if (round % 8 == 7) {
		random_fill(ring->header, ring->size);
	} else if (round % 8 == 6) {
		ring->header->producer_index = random_next();
		ring->header->consumer_index = random_next();
	} else {
		for (int i = 0; i < 24; i++)
			words[random_below(512)] = random_next() >> random_below(64);
	}
}

static void random_damage(void)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ,
	};
	size_t kinds = variant == IBV_QPT_RC ? 3 : variant == IBV_QPT_UC ? 2 : 1;

	open_careless(variant);
	for (int round = 0; round < 16; round++) {
		doing("round %d", round);
		endpoint_set_state(&a, IBV_QPS_SQD);
		for (int id = 0; id < 4; id++) {
			post_receive(&b, id, 0, 20000);
			post_simple(&a, opcodes[random_below(kinds)], id, 0, 3000);
		}
		for (size_t i = first_careless; i < ring_count; i++)
			scribble(&rings[i], round);
		/* Either may be refused, if the QP has already noticed. */
		ibv_modify_qp(a.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS }, IBV_QP_STATE);
		raw_doorbell(far.context->cmd_fd, b.qp->handle);
		finish_careless();
		connect_careless(variant);
	}
	exercise(&a);
	exercise(&bystander);
}

static const struct test tests[] = {
	{ "too many SGEs", malformed_request, SGE_COUNT },
	{ "inline data longer than its slot", malformed_request, INLINE_LENGTH },
	{ "an unknown opcode", malformed_request, UNKNOWN_OPCODE },
	{ "an opcode for the kernel only", malformed_request, KERNEL_OPCODE },
	{ "an address handle that does not exist", malformed_request, ADDRESS_HANDLE },
	{ "random damage to RC rings", random_damage, IBV_QPT_RC },
	{ "random damage to UC rings", random_damage, IBV_QPT_UC },
	{ "random damage to UD rings", random_damage, IBV_QPT_UD },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
