// SPDX-License-Identifier: GPL-2.0
/* Memory windows and invalidation. The far end binds; the near end uses. */
#include "lib/work.h"

#define START 8000
#define LENGTH 20000
#define BIND_ID 77

enum misuse { BEFORE_START, PAST_END, RIGHT_NOT_GRANTED, AFTER_DEALLOCATION };

static struct endpoint a, b;
static struct ibv_mw *window;
static uint32_t key;

static void open_window(enum ibv_mw_type type)
{
	pair_open(&a, &b, IBV_QPT_RC);
	/* The region grants nothing remote itself. */
	buffer_register(&b.buffer, far.pd, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	window = ibv_alloc_mw(far.pd, type);
	CHECK(window);
	key = window->rkey;
}

static void post_bind(size_t offset, size_t length, unsigned int rights)
{
	struct ibv_mw_bind bind = {
		.wr_id = BIND_ID,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { b.buffer.mr, b.buffer.iova + offset, length, rights },
	};
	struct work work = {
		.wr = {
			.wr_id = BIND_ID,
			.opcode = IBV_WR_BIND_MW,
			.send_flags = IBV_SEND_SIGNALED,
			.bind_mw = { window, ibv_inc_rkey(key), bind.bind_info },
		},
	};

	if (window->type == IBV_MW_TYPE_1) {
		CHECK_OK(ibv_bind_mw(b.qp, window, &bind));
	} else {
		post(&b, &work);
		/* For this type the library leaves the bookkeeping to its user. */
		window->rkey = work.wr.bind_mw.rkey;
	}
	key = window->rkey;
}

static void bind_window(size_t offset, size_t length, unsigned int rights)
{
	post_bind(offset, length, rights);
	CHECK_EQ(EXPECT_SUCCESS(b.send_cq, BIND_ID).opcode, IBV_WC_BIND_MW);
}

static void use(enum ibv_wr_opcode opcode, size_t offset, uint32_t length)
{
	struct work work;

	buffer_refill(&a.buffer, 0, length);
	work_init(&work, &a, opcode, 0, offset, length);
	work.wr.wr.rdma.rkey = key;
	perform(&a, &work);
}

static void expect_denied(uint32_t rkey, size_t offset, uint32_t length)
{
	struct work work;

	buffer_refill(&a.buffer, 0, length);
	work_init(&work, &a, IBV_WR_RDMA_WRITE, 0, offset, length);
	work.wr.wr.rdma.rkey = rkey;
	EXPECT_REFUSAL(&a, &work, IBV_WC_REM_ACCESS_ERR);
}

static void grants_access(void)
{
	struct work work;

	open_window(variant);
	bind_window(START, LENGTH, ACCESS_REMOTE);
	use(IBV_WR_RDMA_WRITE, START, LENGTH);
	use(IBV_WR_RDMA_READ, START + 1, LENGTH - 1);

	buffer_set_word(&b.buffer, START, 41);
	work_init(&work, &a, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, START, 8);
	work.wr.wr.atomic.rkey = key;
	post(&a, &work);
	EXPECT_SUCCESS(a.send_cq, START);
	CHECK_EQ(buffer_word(&b.buffer, START), 42);

	CHECK_OK(ibv_dealloc_mw(window));
	CHECK_OK(ibv_dereg_mr(b.buffer.mr));
}

static void grants_nothing_more(void)
{
	for (enum misuse misuse = BEFORE_START; misuse <= AFTER_DEALLOCATION; misuse++) {
		doing("misuse %d", misuse);
		open_window(variant);
		bind_window(START, LENGTH,
			    misuse == RIGHT_NOT_GRANTED ? IBV_ACCESS_REMOTE_READ : ACCESS_REMOTE);
		use(IBV_WR_RDMA_READ, START, 100);
		if (misuse == AFTER_DEALLOCATION)
			CHECK_OK(ibv_dealloc_mw(window));
		expect_denied(key, START - (misuse == BEFORE_START), LENGTH + (misuse == PAST_END));
	}
	doing("never bound");
	open_window(variant);
	expect_denied(key, START, 100);
}

static void bad_binds(void)
{
	doing("past the end of the region");
	open_window(variant);
	post_bind(1, b.buffer.length, ACCESS_REMOTE);
	EXPECT(b.send_cq, BIND_ID, IBV_WC_MW_BIND_ERR);

	doing("a region that allows no windows");
	open_window(variant);
	buffer_register(&b.buffer, far.pd, ACCESS_ALL);
	post_bind(START, LENGTH, ACCESS_REMOTE);
	EXPECT(b.send_cq, BIND_ID, IBV_WC_MW_BIND_ERR);

	doing("write access to a read-only region");
	open_window(variant);
	buffer_register(&b.buffer, far.pd, IBV_ACCESS_MW_BIND);
	post_bind(START, LENGTH, IBV_ACCESS_REMOTE_WRITE);
	EXPECT(b.send_cq, BIND_ID, IBV_WC_MW_BIND_ERR);
}

static void region_of_another_pd(void)
{
	open_window(IBV_MW_TYPE_2);
	buffer_register(&b.buffer, node_new_pd(&far), ACCESS_ALL | IBV_ACCESS_MW_BIND);
	post_bind(START, LENGTH, ACCESS_REMOTE);
	EXPECT(b.send_cq, BIND_ID, IBV_WC_MW_BIND_ERR);
}

static void rebinding_retires_the_key(void)
{
	uint32_t first;

	open_window(IBV_MW_TYPE_1);
	bind_window(START, LENGTH, ACCESS_REMOTE);
	first = key;
	bind_window(0, 2 * LENGTH, ACCESS_REMOTE);
	use(IBV_WR_RDMA_WRITE, 0, 2 * LENGTH);
	expect_denied(first, START, 100);
}

static void empty_bind_revokes(void)
{
	open_window(IBV_MW_TYPE_1);
	bind_window(START, LENGTH, ACCESS_REMOTE);
	bind_window(START, 0, ACCESS_REMOTE);
	expect_denied(key, START, 100);
}

static void use_through_another_qp(void)
{
	struct buffer shared;

	open_window(variant);
	bind_window(START, LENGTH, ACCESS_REMOTE);
	shared = b.buffer;
	pair_open(&a, &b, IBV_QPT_RC);
	b.buffer = shared;
	if (variant == IBV_MW_TYPE_1)
		use(IBV_WR_RDMA_WRITE, START, 100);
	else
		expect_denied(key, START, 100);
}

static void bound_type_2_cannot_be_bound(void)
{
	open_window(IBV_MW_TYPE_2);
	bind_window(START, LENGTH, ACCESS_REMOTE);
	post_bind(0, LENGTH, ACCESS_REMOTE);
	EXPECT(b.send_cq, BIND_ID, IBV_WC_MW_BIND_ERR);
}

static void zero_based(void)
{
	struct work work;

	open_window(IBV_MW_TYPE_2);
	bind_window(START, LENGTH, ACCESS_REMOTE | IBV_ACCESS_ZERO_BASED);
	work_init(&work, &a, IBV_WR_RDMA_WRITE, 0, START + 10, LENGTH - 10);
	work.wr.wr.rdma.rkey = key;
	work.wr.wr.rdma.remote_addr = 10;
	perform(&a, &work);
}

static void post_invalidate(struct endpoint *end, enum ibv_wr_opcode opcode, uint32_t rkey)
{
	struct work work;

	if (opcode == IBV_WR_SEND_WITH_INV)
		post_receive(end->peer, 2, 0, 0);
	work_init(&work, end, opcode, 0, 1, 0);
	work.wr.invalidate_rkey = rkey;
	post(end, &work);
}

static void invalidate(void)
{
	struct ibv_wc wc;

	if (variant == IBV_WR_LOCAL_INV) {
		post_invalidate(&b, IBV_WR_LOCAL_INV, key);
		CHECK_EQ(EXPECT_SUCCESS(b.send_cq, 1).opcode, IBV_WC_LOCAL_INV);
		return;
	}
	post_invalidate(&a, IBV_WR_SEND_WITH_INV, key);
	CHECK_EQ(EXPECT_SUCCESS(a.send_cq, 1).opcode, IBV_WC_SEND);
	wc = EXPECT_SUCCESS(b.recv_cq, 2);
	CHECK_EQ(wc.invalidated_rkey, key);
}

static void invalidation_revokes(void)
{
	open_window(IBV_MW_TYPE_2);
	for (int round = 0; round < 3; round++) {
		bind_window(START, LENGTH, ACCESS_REMOTE);
		use(IBV_WR_RDMA_WRITE, START, LENGTH);
		invalidate();
	}
	expect_denied(key, START, 100);
}

static void invalidation_is_flagged(void)
{
	open_window(IBV_MW_TYPE_2);
	bind_window(START, LENGTH, ACCESS_REMOTE);
	post_invalidate(&a, IBV_WR_SEND_WITH_INV, key);
	CHECK_EQ(EXPECT_SUCCESS(b.recv_cq, 2).wc_flags & ~IBV_WC_GRH, IBV_WC_WITH_INV);
}

static void cannot_be_invalidated(void)
{
	struct endpoint *end = variant == IBV_WR_LOCAL_INV ? &b : &a;

	doing("a window of type 1");
	open_window(IBV_MW_TYPE_1);
	bind_window(START, LENGTH, ACCESS_REMOTE);
	post_invalidate(end, variant, key);
	CHECK(next_completion(end->send_cq).status != IBV_WC_SUCCESS);
	pair_reconnect(&a, &b);
	use(IBV_WR_RDMA_WRITE, START, 100);

	doing("an ordinary region");
	pair_open(&a, &b, IBV_QPT_RC);
	post_invalidate(end, variant, b.buffer.mr->rkey);
	CHECK(next_completion(end->send_cq).status != IBV_WC_SUCCESS);
	pair_reconnect(&a, &b);
	exercise(&a);
}

/* The specification lets a device refuse this, or leave the window dead. */
static void region_goes_first(void)
{
	struct work work;

	open_window(variant);
	bind_window(START, LENGTH, ACCESS_REMOTE);
	work_init(&work, &a, IBV_WR_RDMA_WRITE, 0, START, 100);
	work.wr.wr.rdma.rkey = key;
	if (ibv_dereg_mr(b.buffer.mr))
		perform(&a, &work);
	else
		EXPECT_REFUSAL(&a, &work, IBV_WC_REM_ACCESS_ERR);
	CHECK_OK(ibv_dealloc_mw(window));
}

static void window_key_is_no_local_key(void)
{
	struct work work;

	open_window(IBV_MW_TYPE_1);
	bind_window(0, LENGTH, ACCESS_REMOTE);
	work_init(&work, &b, IBV_WR_RDMA_WRITE, 0, 0, 100);
	work.sge[0].lkey = key;
	EXPECT_REFUSAL(&b, &work, IBV_WC_LOC_PROT_ERR);
}

static const struct test tests[] = {
	{ "type 1 grants access", grants_access, IBV_MW_TYPE_1 },
	{ "type 2 grants access", grants_access, IBV_MW_TYPE_2 },
	{ "type 1 grants nothing more", grants_nothing_more, IBV_MW_TYPE_1 },
	{ "type 2 grants nothing more", grants_nothing_more, IBV_MW_TYPE_2 },
	{ "type 1 refuses bad binds", bad_binds, IBV_MW_TYPE_1 },
	{ "type 2 refuses bad binds", bad_binds, IBV_MW_TYPE_2 },
	{ "no bind to a region of another PD", region_of_another_pd },
	{ "type 1 loses its key when bound again", rebinding_retires_the_key },
	{ "type 1 is revoked by an empty bind", empty_bind_revokes },
	{ "type 1 serves every QP of its PD", use_through_another_qp, IBV_MW_TYPE_1 },
	{ "type 2 serves one QP", use_through_another_qp, IBV_MW_TYPE_2 },
	{ "type 2 cannot be bound twice", bound_type_2_cannot_be_bound },
	{ "type 2 can be zero-based", zero_based },
	{ "local invalidation revokes", invalidation_revokes, IBV_WR_LOCAL_INV },
	{ "remote invalidation revokes", invalidation_revokes, IBV_WR_SEND_WITH_INV },
	{ "the receive tells of a remote invalidation", invalidation_is_flagged },
	{ "other keys resist local invalidation", cannot_be_invalidated, IBV_WR_LOCAL_INV },
	{ "other keys resist remote invalidation", cannot_be_invalidated, IBV_WR_SEND_WITH_INV },
	{ "type 1 does not outlive its region", region_goes_first, IBV_MW_TYPE_1 },
	{ "type 2 does not outlive its region", region_goes_first, IBV_MW_TYPE_2 },
	{ "a window's key is no local key", window_key_is_no_local_key },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
