// SPDX-License-Identifier: GPL-2.0
/* Peers that are not ready, or not there. */
#include "lib/work.h"

/* About 17 ms, for tests in which every attempt is meant to time out. */
#define SHORT_TIMEOUT 12

static struct endpoint a, b;

static void waits_for_a_receive(void)
{
	uint64_t sent = node_counter(&far, "send_rnr_err");
	uint64_t received = node_counter(&near, "rcvd_rnr_err");

	pair_open(&a, &b, IBV_QPT_RC);
	post_simple(&a, variant, 1, 0, 10000);
	post_simple(&a, IBV_WR_RDMA_WRITE, 2, 20000, 100);
	/* More refusals than any finite count allows. */
	await_counter(&near, "rcvd_rnr_err", received + 10);
	await_counter(&far, "send_rnr_err", sent + 10);
	expect_no_completion(a.send_cq);
	CHECK_OK(memcmp(b.buffer.data + 20000, b.buffer.model + 20000, 100));

	post_receive(&b, 3, 0, 10000);
	CHECK_EQ(EXPECT_SUCCESS(b.recv_cq, 3).byte_len, 10000);
	EXPECT_SUCCESS(a.send_cq, 1);
	EXPECT_SUCCESS(a.send_cq, 2);
	model_copy(&b.buffer, 0, &a.buffer, 0, 10000);
	model_copy(&b.buffer, 20000, &a.buffer, 20000, 100);
	pair_verify(&a, &b);
}

static void rnr_count_runs_out(void)
{
	uint64_t exceeded = node_counter(&near, "retry_rnr_exceeded_err");
	uint64_t refusals = node_counter(&far, "send_rnr_err");
	struct options options = default_options(IBV_QPT_RC);
	struct work work;

	options.rnr_retry = variant;
	pair_open_with(&a, &b, &options);
	work_init(&work, &a, IBV_WR_SEND, 0, 0, 100);
	EXPECT_REFUSAL(&a, &work, IBV_WC_RNR_RETRY_EXC_ERR);
	await_state(&a, IBV_QPS_ERR);
	CHECK_EQ(endpoint_state(&b), IBV_QPS_RTS);
	await_counter(&far, "send_rnr_err", refusals + variant + 1);
	await_counter(&near, "retry_rnr_exceeded_err", exceeded + 1);
}

static void open_impatient(uint8_t retry_count)
{
	struct options options = default_options(IBV_QPT_RC);

	options.timeout = SHORT_TIMEOUT;
	options.retry_count = retry_count;
	pair_open_with(&a, &b, &options);
}

static void expect_retries_to_run_out(void)
{
	struct work work;

	work_init(&work, &a, IBV_WR_RDMA_WRITE, 0, 0, 100);
	EXPECT_REFUSAL(&a, &work, IBV_WC_RETRY_EXC_ERR);
	await_state(&a, IBV_QPS_ERR);
}

static void retry_count_runs_out(void)
{
	uint64_t exceeded = node_counter(&near, "retry_exceeded_err");

	open_impatient(variant);
	CHECK_OK(ibv_destroy_qp(b.qp));
	expect_retries_to_run_out();
	await_counter(&near, "retry_exceeded_err", exceeded + 1);
}

static void peer_in_wrong_state(void)
{
	open_impatient(2);
	endpoint_set_state(&b, variant == IBV_QPS_ERR ? IBV_QPS_ERR : IBV_QPS_RESET);
	if (variant == IBV_QPS_INIT)
		endpoint_advance(&b, IBV_QPS_INIT);
	expect_retries_to_run_out();
}

static void peer_of_another_type(void)
{
	struct options options = default_options(IBV_QPT_RC);

	options.timeout = SHORT_TIMEOUT;
	options.retry_count = 2;
	endpoint_create(&a, &near, &options);
	options.type = IBV_QPT_UC;
	endpoint_create(&b, &far, &options);
	pair_connect(&a, &b);
	expect_retries_to_run_out();
}

static void peer_becomes_ready(void)
{
	struct options options = default_options(IBV_QPT_RC);

	options.timeout = 17;
	pair_create(&a, &b, &options);
	endpoint_advance(&b, IBV_QPS_INIT);
	endpoint_advance(&a, IBV_QPS_RTS);
	post_simple(&a, IBV_WR_RDMA_WRITE, 1, 0, 20000);
	post_simple(&a, IBV_WR_RDMA_READ, 2, 30000, 20000);
	expect_no_completion(a.send_cq);
	endpoint_advance(&b, IBV_QPS_RTS);
	EXPECT_SUCCESS(a.send_cq, 1);
	EXPECT_SUCCESS(a.send_cq, 2);
	model_copy(&b.buffer, 0, &a.buffer, 0, 20000);
	model_copy(&a.buffer, 30000, &b.buffer, 30000, 20000);
	pair_verify(&a, &b);
}

static void unreliable_send_without_receive(void)
{
	struct ibv_wc wc;

	pair_open(&a, &b, variant);
	post_simple(&a, IBV_WR_SEND, 1, 0, 100);
	EXPECT_SUCCESS(a.send_cq, 1);
	expect_no_completion(b.recv_cq);
	pair_verify(&a, &b);

	/* The first message may be slow rather than lost, so leave room for it. */
	post_receive(&b, 2, 0, 1000);
	post_receive(&b, 2, 0, 1000);
	post_simple(&a, IBV_WR_SEND_WITH_IMM, 3, 0, 200);
	do {
		wc = EXPECT_SUCCESS(b.recv_cq, 2);
	} while (!(wc.wc_flags & IBV_WC_WITH_IMM));
	CHECK_EQ(endpoint_state(&b), IBV_QPS_RTS);
}

static const struct test tests[] = {
	{ "SEND waits for a receive", waits_for_a_receive, IBV_WR_SEND },
	{ "WRITE with immediate waits for one", waits_for_a_receive, IBV_WR_RDMA_WRITE_WITH_IMM },
	{ "RNR count 0 runs out", rnr_count_runs_out, 0 },
	{ "RNR count 6 runs out", rnr_count_runs_out, 6 },
	{ "retry count 0 runs out", retry_count_runs_out, 0 },
	{ "retry count 7 runs out", retry_count_runs_out, 7 },
	{ "a peer in RESET takes nothing", peer_in_wrong_state, IBV_QPS_RESET },
	{ "a peer in INIT takes nothing", peer_in_wrong_state, IBV_QPS_INIT },
	{ "a peer in error takes nothing", peer_in_wrong_state, IBV_QPS_ERR },
	{ "a UC peer takes nothing from RC", peer_of_another_type },
	{ "retransmission reaches a late peer", peer_becomes_ready },
	{ "UC goes on after finding no receive", unreliable_send_without_receive, IBV_QPT_UC },
	{ "UD goes on after finding no receive", unreliable_send_without_receive, IBV_QPT_UD },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
