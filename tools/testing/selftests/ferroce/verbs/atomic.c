// SPDX-License-Identifier: GPL-2.0
/* Compare-and-swap, fetch-and-add, ATOMIC WRITE and FLUSH. */
#include "lib/work.h"

#define WORD 0x0123456789abcdef

static struct endpoint a, b;

static void add(void)
{
	pair_open(&a, &b, IBV_QPT_RC);
	buffer_set_word(&b.buffer, 64, UINT64_MAX - 1);
	fetch_add(&a, 0, 64, 0);
	fetch_add(&a, 3, 64, 5);
	CHECK_EQ(buffer_word(&b.buffer, 64), 3);
	fetch_add(&a, 4092, b.buffer.length - 8, WORD);
}

static void compare_swap(void)
{
	struct work work;
	struct ibv_wc wc;

	pair_open(&a, &b, IBV_QPT_RC);
	buffer_set_word(&b.buffer, 8, WORD);
	work_init(&work, &a, IBV_WR_ATOMIC_CMP_AND_SWP, 0, 8, 8);
	work.wr.wr.atomic.compare_add = variant ? WORD : WORD ^ 1ULL << 63;
	work.wr.wr.atomic.swap = ~WORD;
	post(&a, &work);
	wc = EXPECT_SUCCESS(a.send_cq, 8);
	CHECK_EQ(wc.opcode, IBV_WC_COMP_SWAP);
	CHECK_EQ(wc.byte_len, 8);
	model_set_word(&a.buffer, 0, WORD);
	model_set_word(&b.buffer, 8, variant ? ~WORD : WORD);
	pair_verify(&a, &b);
}

static void contended_word(void)
{
	enum { PAIRS = 4, DEPTH = 32, TOTAL = PAIRS * DEPTH };
	struct endpoint senders[PAIRS], receivers[PAIRS];
	bool seen[TOTAL] = {};
	struct work work;

	for (int i = 0; i < PAIRS; i++)
		pair_open(&senders[i], &receivers[i], IBV_QPT_RC);
	buffer_set_word(&receivers[0].buffer, 0, 0);
	for (int i = 0; i < TOTAL; i++) {
		work_init(&work, &senders[i % PAIRS], IBV_WR_ATOMIC_FETCH_AND_ADD, 8 * i, 0, 8);
		work.wr.wr.atomic.remote_addr = receivers[0].buffer.iova;
		work.wr.wr.atomic.rkey = receivers[0].buffer.mr->rkey;
		post(&senders[i % PAIRS], &work);
	}
	for (int i = 0; i < TOTAL; i++) {
		uint64_t before;

		EXPECT_SUCCESS(senders[i % PAIRS].send_cq, 0);
		before = buffer_word(&senders[i % PAIRS].buffer, 8 * i);
		CHECK(before < TOTAL && !seen[before]);
		seen[before] = true;
	}
	CHECK_EQ(buffer_word(&receivers[0].buffer, 0), TOTAL);
}

/* Going back to the old PSN makes the next request a duplicate of the first. */
static void repeated_request(void)
{
	pair_open(&a, &b, IBV_QPT_RC);
	buffer_set_word(&b.buffer, 0, WORD);
	fetch_add(&a, 0, 0, 1);

	endpoint_set_state(&a, IBV_QPS_RESET);
	endpoint_advance(&a, IBV_QPS_RTS);
	buffer_set_word(&a.buffer, 0, 0);
	post_simple(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0, 8);
	EXPECT_SUCCESS(a.send_cq, 1);
	CHECK_EQ(buffer_word(&a.buffer, 0), WORD);
	CHECK_EQ(buffer_word(&b.buffer, 0), WORD + 1);
}

static void open_extended(unsigned int rights)
{
	struct options options = default_options(IBV_QPT_RC);

	options.access |= IBV_ACCESS_FLUSH_GLOBAL | IBV_ACCESS_FLUSH_PERSISTENT;
	options.send_ops = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_WRITE |
			   IBV_QP_EX_WITH_FLUSH;
	pair_open_with(&a, &b, &options);
	buffer_register(&b.buffer, far.pd, IBV_ACCESS_LOCAL_WRITE | rights);
}

static struct ibv_qp_ex *start(void)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a.qp);

	ibv_wr_start(qp);
	qp->wr_id = 1;
	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

static struct ibv_wc finish(struct ibv_qp_ex *qp, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	CHECK_OK(ibv_wr_complete(qp));
	wc = EXPECT(a.send_cq, 1, status);
	pair_verify(&a, &b);
	return wc;
}

/* ibv_post_send() would refuse this before it reached the driver. */
static void misaligned(void)
{
	struct ibv_qp_ex *qp;

	open_extended(ACCESS_REMOTE);
	qp = start();
	ibv_wr_atomic_fetch_add(qp, b.buffer.mr->rkey, b.buffer.iova + 4, 1);
	ibv_wr_set_sge(qp, a.buffer.mr->lkey, a.buffer.iova, 8);
	finish(qp, IBV_WC_REM_INV_REQ_ERR);
	expect_event(&far, IBV_EVENT_QP_REQ_ERR, b.qp);
	await_state(&b, IBV_QPS_ERR);
}

static struct ibv_wc atomic_write(size_t offset, enum ibv_wc_status status)
{
	struct ibv_qp_ex *qp = start();
	uint64_t value = WORD;

	ibv_wr_atomic_write(qp, b.buffer.mr->rkey, b.buffer.iova + offset, &value);
	if (status == IBV_WC_SUCCESS)
		model_set_word(&b.buffer, offset, value);
	return finish(qp, status);
}

static void atomic_write_stores(void)
{
	open_extended(IBV_ACCESS_REMOTE_WRITE);
	CHECK_EQ(atomic_write(4088, IBV_WC_SUCCESS).opcode, IBV_WC_ATOMIC_WRITE);
	atomic_write(b.buffer.length - 8, IBV_WC_SUCCESS);
	transfer(&a, IBV_WR_RDMA_WRITE, 0, 0, 100);
}

static void atomic_write_is_checked(void)
{
	open_extended(IBV_ACCESS_REMOTE_READ);
	atomic_write(0, IBV_WC_REM_ACCESS_ERR);
	open_extended(ACCESS_REMOTE);
	atomic_write(b.buffer.length, IBV_WC_REM_ACCESS_ERR);
	open_extended(ACCESS_REMOTE);
	atomic_write(4, IBV_WC_REM_INV_REQ_ERR);
}

static struct ibv_wc flush(size_t offset, size_t length, uint8_t type, uint8_t level,
			   enum ibv_wc_status status)
{
	struct ibv_qp_ex *qp = start();

	ibv_wr_flush(qp, b.buffer.mr->rkey, b.buffer.iova + offset, length, type, level);
	return finish(qp, status);
}

static void flush_for_visibility(void)
{
	struct work work;
	struct ibv_wc wc;

	open_extended(ACCESS_REMOTE | IBV_ACCESS_FLUSH_GLOBAL);
	work_init(&work, &a, IBV_WR_RDMA_WRITE, 0, 100, 30000);
	work.wr.send_flags = 0;
	post(&a, &work);
	model_copy(&b.buffer, 100, &a.buffer, 0, 30000);
	wc = flush(100, 30000, IBV_FLUSH_GLOBAL, variant, IBV_WC_SUCCESS);
	CHECK_EQ(wc.opcode, IBV_WC_FLUSH);
	exercise(&a);
}

static void flush_is_checked(void)
{
	doing("no right to flush");
	open_extended(ACCESS_REMOTE);
	flush(0, 100, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE, IBV_WC_REM_ACCESS_ERR);
	doing("past the end");
	open_extended(IBV_ACCESS_FLUSH_GLOBAL);
	flush(1, b.buffer.length, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE, IBV_WC_REM_ACCESS_ERR);
	doing("no right to make persistent");
	open_extended(IBV_ACCESS_FLUSH_GLOBAL);
	flush(0, 100, IBV_FLUSH_PERSISTENT, IBV_FLUSH_RANGE, IBV_WC_REM_ACCESS_ERR);
}

static void ordinary_memory_is_not_persistent(void)
{
	struct buffer buffer;

	buffer_map(&buffer, 4096, 0);
	CHECK(!ibv_reg_mr(far.pd, buffer.data, buffer.length,
			  ACCESS_ALL | IBV_ACCESS_FLUSH_PERSISTENT));
	CHECK(errno == EINVAL || errno == EOPNOTSUPP);
}

static const struct test tests[] = {
	{ "fetch-and-add", add },
	{ "compare-and-swap that matches", compare_swap, true },
	{ "compare-and-swap that does not match", compare_swap, false },
	{ "several QPs add to one word", contended_word },
	{ "a repeated request gets its first answer", repeated_request },
	{ "a misaligned atomic is an invalid request", misaligned },
	{ "ATOMIC WRITE", atomic_write_stores },
	{ "ATOMIC WRITE checks right, range and alignment", atomic_write_is_checked },
	{ "FLUSH of a range", flush_for_visibility, IBV_FLUSH_RANGE },
	{ "FLUSH of a region", flush_for_visibility, IBV_FLUSH_MR },
	{ "FLUSH checks right and range", flush_is_checked },
	{ "ordinary memory cannot be registered as persistent", ordinary_memory_is_not_persistent },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
