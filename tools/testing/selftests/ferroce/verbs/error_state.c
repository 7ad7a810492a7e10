// SPDX-License-Identifier: GPL-2.0
/* What becomes of work when a QP fails, and the events that tell of it. */
#include "lib/work.h"

static struct endpoint a, b;

static void expect_flushed(const struct endpoint *end, struct ibv_cq *cq, int first, int count)
{
	for (int id = first; id < first + count; id++)
		CHECK_EQ(EXPECT(cq, id, IBV_WC_WR_FLUSH_ERR).qp_num, end->qp->qp_num);
}

static void post_bad_write(uint64_t id)
{
	struct work work;

	work_init(&work, &a, IBV_WR_RDMA_WRITE, 0, 0, 100);
	work.wr.wr_id = id;
	work.wr.wr.rdma.rkey ^= 1;
	post(&a, &work);
}

static void queued_work_is_flushed(void)
{
	struct work work;

	pair_open(&a, &b, IBV_QPT_RC);
	for (int id = 0; id < 10; id++) {
		post_receive(&a, id, 0, 100);
		work_init(&work, &a, IBV_WR_SEND, 0, id, 100);
		if (id % 2)
			work.wr.send_flags = 0;
		post(&a, &work);
	}
	endpoint_set_state(&a, IBV_QPS_ERR);
	expect_flushed(&a, a.send_cq, 0, 10);
	expect_flushed(&a, a.recv_cq, 0, 10);
	expect_no_completion(a.send_cq);
	expect_no_event(&near);
	pair_verify(&a, &b);
}

static void work_behind_a_failure_is_flushed(void)
{
	pair_open(&a, &b, IBV_QPT_RC);
	post_receive(&a, 0, 0, 100);
	post_receive(&b, 0, 0, 100);
	post_simple(&a, IBV_WR_RDMA_WRITE, 1, 1000, 100);
	post_bad_write(2);
	post_simple(&a, IBV_WR_RDMA_WRITE, 3, 2000, 100);
	post_simple(&a, IBV_WR_RDMA_READ, 4, 3000, 100);

	EXPECT_SUCCESS(a.send_cq, 1);
	EXPECT(a.send_cq, 2, IBV_WC_REM_ACCESS_ERR);
	expect_flushed(&a, a.send_cq, 3, 2);
	expect_flushed(&a, a.recv_cq, 0, 1);
	expect_flushed(&b, b.recv_cq, 0, 1);
	model_copy(&b.buffer, 1000, &a.buffer, 1000, 100);
	pair_verify(&a, &b);

	pair_reconnect(&a, &b);
	exercise(&a);
}

static void work_before_a_local_failure_succeeds(void)
{
	struct work read, bad;

	pair_open(&a, &b, IBV_QPT_RC);
	work_init(&read, &a, IBV_WR_RDMA_READ, 0, 0, 30000);
	work_init(&bad, &a, IBV_WR_RDMA_WRITE, 40000, 40000, 100);
	bad.sge[0].lkey ^= 1;
	read.wr.next = &bad.wr;
	post(&a, &read);
	EXPECT_SUCCESS(a.send_cq, 0);
	EXPECT(a.send_cq, 40000, IBV_WC_LOC_PROT_ERR);
	model_copy(&a.buffer, 0, &b.buffer, 0, 30000);
	pair_verify(&a, &b);
}

static void late_sends_are_flushed(void)
{
	pair_open(&a, &b, variant);
	post_receive(&b, 0, 0, 1000);
	endpoint_set_state(&a, IBV_QPS_ERR);
	for (int id = 0; id < 100; id++) {
		post_simple(&a, IBV_WR_SEND, id, 0, 100);
		expect_flushed(&a, a.send_cq, id, 1);
	}
	expect_no_completion(b.recv_cq);
}

/* Posting a receive makes no system call, and nothing else is called here. */
static void late_receives_are_flushed(void)
{
	pair_open(&a, &b, variant);
	endpoint_set_state(&a, IBV_QPS_ERR);
	for (int id = 0; id < 6; id += 2) {
		settle();
		post_receive(&a, id, 0, 100);
		post_receive(&a, id + 1, 0, 100);
		expect_flushed(&a, a.recv_cq, id, 2);
	}
}

static void late_receive_wakes_a_sleeper(void)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(far.context);
	struct options options = default_options(IBV_QPT_RC);

	endpoint_create(&a, &near, &options);
	options.recv_cq = ibv_create_cq(far.context, 8, NULL, channel, 0);
	endpoint_create(&b, &far, &options);
	pair_connect(&a, &b);
	post_bad_write(1);
	await_state(&b, IBV_QPS_ERR);
	CHECK_OK(ibv_req_notify_cq(b.recv_cq, 0));
	settle();
	post_receive(&b, 2, 0, 100);
	CHECK(readable(channel->fd, PATIENCE_SECONDS * 1000));
	expect_flushed(&b, b.recv_cq, 2, 1);
}

static void send_queue_error(void)
{
	struct work work;

	pair_open(&a, &b, variant);
	work_init(&work, &a, IBV_WR_SEND, 0, 0, 100);
	work.sge[0].lkey ^= 1;
	EXPECT_REFUSAL(&a, &work, IBV_WC_LOC_PROT_ERR);
	CHECK_EQ(endpoint_state(&a), IBV_QPS_SQE);
	post_simple(&a, IBV_WR_SEND, 1, 0, 100);
	expect_flushed(&a, a.send_cq, 1, 1);
	transfer(&b, IBV_WR_SEND, 0, 0, 100);
	endpoint_set_state(&a, IBV_QPS_RTS);
	exercise(&a);
}

static void access_violation_event(void)
{
	pair_open(&a, &b, IBV_QPT_RC);
	post_bad_write(1);
	EXPECT(a.send_cq, 1, IBV_WC_REM_ACCESS_ERR);
	expect_event(&far, IBV_EVENT_QP_ACCESS_ERR, b.qp);
	expect_no_event(&far);
	expect_no_event(&near);
}

static void established_event(void)
{
	struct options options = default_options(variant);

	pair_create(&a, &b, &options);
	endpoint_advance(&b, IBV_QPS_RTR);
	endpoint_advance(&a, IBV_QPS_RTS);
	expect_no_event(&far);
	exercise(&a);
	expect_event(&far, IBV_EVENT_COMM_EST, b.qp);
	expect_no_event(&far);
	expect_no_event(&near);
}

static void objects_in_use_stay(void)
{
	pair_open(&a, &b, IBV_QPT_RC);
	CHECK_EQ(ibv_destroy_cq(a.send_cq), EBUSY);
	CHECK_EQ(ibv_dealloc_pd(near.pd), EBUSY);
	exercise(&a);

	post_receive(&a, 1, 0, 100);
	post_simple(&a, IBV_WR_SEND, 2, 0, 100);
	CHECK_OK(ibv_destroy_qp(a.qp));
	CHECK_OK(ibv_destroy_cq(a.send_cq));
	CHECK_OK(ibv_destroy_cq(a.recv_cq));
	CHECK_OK(ibv_dereg_mr(a.buffer.mr));
	CHECK_OK(ibv_dealloc_pd(near.pd));
	CHECK_OK(ibv_close_device(near.context));
}

static const struct test tests[] = {
	{ "queued work is flushed in order", queued_work_is_flushed },
	{ "work behind a failure is flushed", work_behind_a_failure_is_flushed },
	{ "work before a local failure succeeds", work_before_a_local_failure_succeeds },
	{ "RC sends posted after an error are flushed", late_sends_are_flushed, IBV_QPT_RC },
	{ "UC sends posted after an error are flushed", late_sends_are_flushed, IBV_QPT_UC },
	{ "UD sends posted after an error are flushed", late_sends_are_flushed, IBV_QPT_UD },
	{ "RC receives posted after an error are flushed", late_receives_are_flushed, IBV_QPT_RC },
	{ "UD receives posted after an error are flushed", late_receives_are_flushed, IBV_QPT_UD },
	{ "such a flush raises a completion event", late_receive_wakes_a_sleeper },
	{ "a UC send error stops only the send queue", send_queue_error, IBV_QPT_UC },
	{ "a UD send error stops only the send queue", send_queue_error, IBV_QPT_UD },
	{ "an access violation raises one event", access_violation_event },
	{ "the first RC packet in RTR raises one event", established_event, IBV_QPT_RC },
	{ "the first UC packet in RTR raises one event", established_event, IBV_QPT_UC },
	{ "objects in use stay; a QP with work goes", objects_in_use_stay },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
