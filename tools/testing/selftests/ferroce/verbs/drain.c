// SPDX-License-Identifier: GPL-2.0
/* The send-queue-drained state. */
#include "lib/work.h"

static struct endpoint a, b;

static void start_draining(bool notify)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = notify };

	CHECK_OK(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
}

static struct ibv_qp_attr query(void)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_OK(ibv_query_qp(a.qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT, &init));
	return attr;
}

static void holds_new_sends(void)
{
	pair_open(&a, &b, variant);
	exercise(&a);
	start_draining(true);
	expect_event(&near, IBV_EVENT_SQ_DRAINED, a.qp);
	CHECK_EQ(query().qp_state, IBV_QPS_SQD);
	CHECK_EQ(query().sq_draining, 0);

	post_receive(&b, 1, 0, 1000);
	post_simple(&a, IBV_WR_SEND, 2, 0, 100);
	exercise(&b);
	expect_no_completion(a.send_cq);
	expect_no_completion(b.recv_cq);

	endpoint_set_state(&a, IBV_QPS_RTS);
	EXPECT_SUCCESS(a.send_cq, 2);
	EXPECT_SUCCESS(b.recv_cq, 1);
	expect_no_event(&near);
}

static void finishes_what_has_started(void)
{
	uint64_t refusals = node_counter(&near, "rcvd_rnr_err");

	pair_open(&a, &b, IBV_QPT_RC);
	post_simple(&a, IBV_WR_SEND, 1, 0, 10000);
	await_counter(&near, "rcvd_rnr_err", refusals + 1);
	start_draining(true);
	post_simple(&a, IBV_WR_RDMA_WRITE, 2, 20000, 100);
	expect_no_event(&near);
	CHECK_EQ(query().sq_draining, 1);

	post_receive(&b, 3, 0, 10000);
	EXPECT_SUCCESS(a.send_cq, 1);
	expect_event(&near, IBV_EVENT_SQ_DRAINED, a.qp);
	CHECK_EQ(query().sq_draining, 0);
	expect_no_completion(a.send_cq);
	model_copy(&b.buffer, 0, &a.buffer, 0, 10000);
	pair_verify(&a, &b);

	endpoint_set_state(&a, IBV_QPS_RTS);
	EXPECT_SUCCESS(a.send_cq, 2);
	model_copy(&b.buffer, 20000, &a.buffer, 20000, 100);
	pair_verify(&a, &b);
}

static void drain_quietly(void)
{
	pair_open(&a, &b, IBV_QPT_RC);
	exercise(&a);
	start_draining(false);
	await_drained(&a);
}

static void no_event_unless_asked(void)
{
	drain_quietly();
	expect_no_event(&near);
}

static void attributes_change_while_drained(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .timeout = 20, .retry_cnt = 3 };

	drain_quietly();
	CHECK_OK(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT));
	await_drained(&a);
	endpoint_set_state(&a, IBV_QPS_RTS);
	CHECK_EQ(query().timeout, 20);
	CHECK_EQ(query().retry_cnt, 3);
	exercise(&a);
}

static void held_sends_are_flushed(void)
{
	drain_quietly();
	post_simple(&a, IBV_WR_RDMA_WRITE, 1, 40000, 100);
	endpoint_set_state(&a, IBV_QPS_ERR);
	EXPECT(a.send_cq, 1, IBV_WC_WR_FLUSH_ERR);
	pair_verify(&a, &b);
}

static const struct test tests[] = {
	{ "RC holds new sends and still receives", holds_new_sends, IBV_QPT_RC },
	{ "UC holds new sends and still receives", holds_new_sends, IBV_QPT_UC },
	{ "UD holds new sends and still receives", holds_new_sends, IBV_QPT_UD },
	{ "the event waits for what has started", finishes_what_has_started },
	{ "no event unless asked for", no_event_unless_asked },
	{ "attributes change while drained", attributes_change_while_drained },
	{ "an error flushes the held sends", held_sends_are_flushed },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
