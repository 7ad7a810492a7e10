// SPDX-License-Identifier: GPL-2.0
/* The ibv_wr_*() and ibv_start_poll() interfaces. */
#include "lib/work.h"

static struct endpoint a, b;
static struct ibv_cq_ex *cq;
static struct ibv_qp_ex *qp;

static void open_extended(enum ibv_qp_type type)
{
	struct options options = default_options(type);
	struct ibv_cq_init_attr_ex init = {
		.cqe = 16,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM |
			    IBV_WC_EX_WITH_SRC_QP,
	};

	options.send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
	if (type != IBV_QPT_UD)
		options.send_ops |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	if (type == IBV_QPT_RC)
		options.send_ops |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP;
	endpoint_create(&a, &near, &options);
	qp = ibv_qp_to_qp_ex(a.qp);

	cq = ibv_create_cq_ex(far.context, &init);
	CHECK(cq);
	options.recv_cq = ibv_cq_ex_to_cq(cq);
	endpoint_create(&b, &far, &options);
	pair_connect(&a, &b);
}

static void label(uint64_t id)
{
	qp->wr_id = id;
	qp->wr_flags = IBV_SEND_SIGNALED;
}

static void set_buffer(size_t offset, uint32_t length)
{
	ibv_wr_set_sge(qp, a.buffer.mr->lkey, a.buffer.iova + offset, length);
}

static void add_send(uint64_t id, unsigned int flags)
{
	label(id);
	qp->wr_flags |= flags;
	ibv_wr_send_imm(qp, htobe32(IMMEDIATE));
	if (a.ah)
		ibv_wr_set_ud_addr(qp, a.ah, b.qp->qp_num, QKEY);
}

static void expect_receive(uint64_t id, uint32_t length)
{
	struct ibv_poll_cq_attr attr = {};
	struct wait wait = {};
	int result;

	while ((result = ibv_start_poll(cq, &attr)) == ENOENT)
		keep_waiting(&wait, "a receive");
	CHECK_OK(result);
	CHECK_EQ(cq->status, IBV_WC_SUCCESS);
	CHECK_EQ(cq->wr_id, id);
	CHECK_EQ(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	CHECK_EQ(ibv_wc_read_byte_len(cq), length);
	CHECK_EQ(ibv_wc_read_qp_num(cq), b.qp->qp_num);
	CHECK(ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM);
	CHECK_EQ(be32toh(ibv_wc_read_imm_data(cq)), IMMEDIATE);
	CHECK(!a.ah || ibv_wc_read_src_qp(cq) == a.qp->qp_num);
	ibv_end_poll(cq);
}

static void sends(void)
{
	uint32_t header = variant == IBV_QPT_UD ? GRH_BYTES : 0;

	open_extended(variant);
	for (int id = 0; id < 2; id++)
		post_receive(&b, id, id * 1000, 1000);
	ibv_wr_start(qp);
	add_send(0, 0);
	set_buffer(0, 300);

	add_send(1, IBV_SEND_INLINE);
	ibv_wr_set_inline_data(qp, a.buffer.data + 1000, 300);
	CHECK_OK(ibv_wr_complete(qp));

	for (int id = 0; id < 2; id++) {
		CHECK_EQ(EXPECT_SUCCESS(a.send_cq, id).opcode, IBV_WC_SEND);
		expect_receive(id, header + 300);
		model_accept(&b.buffer, id * 1000, header);
		model_copy(&b.buffer, id * 1000 + header, &a.buffer, id * 1000, 300);
	}
	pair_verify(&a, &b);
}

static void one_sided(void)
{
	open_extended(IBV_QPT_RC);
	ibv_wr_start(qp);
	label(1);
	ibv_wr_rdma_write(qp, b.buffer.mr->rkey, b.buffer.iova);
	set_buffer(0, 9000);
	label(2);
	ibv_wr_rdma_read(qp, b.buffer.mr->rkey, b.buffer.iova + 10000);
	set_buffer(10000, 9000);
	label(3);
	ibv_wr_atomic_cmp_swp(qp, b.buffer.mr->rkey, b.buffer.iova + 20000,
			      buffer_word(&b.buffer, 20000), 42);
	set_buffer(20000, 8);
	CHECK_OK(ibv_wr_complete(qp));

	CHECK_EQ(EXPECT_SUCCESS(a.send_cq, 1).opcode, IBV_WC_RDMA_WRITE);
	CHECK_EQ(EXPECT_SUCCESS(a.send_cq, 2).opcode, IBV_WC_RDMA_READ);
	CHECK_EQ(EXPECT_SUCCESS(a.send_cq, 3).opcode, IBV_WC_COMP_SWAP);
	model_copy(&b.buffer, 0, &a.buffer, 0, 9000);
	model_copy(&a.buffer, 10000, &b.buffer, 10000, 9000);
	model_copy(&a.buffer, 20000, &b.buffer, 20000, 8);
	model_set_word(&b.buffer, 20000, 42);
	pair_verify(&a, &b);
}

/* The provider records a wrong total for such a list; the SGEs are what count. */
static void uneven_list(void)
{
	struct ibv_sge sge[3];

	open_extended(IBV_QPT_RC);
	sge[0] = buffer_sge(&a.buffer, 0, 10);
	sge[1] = buffer_sge(&a.buffer, 10, 5000);
	sge[2] = buffer_sge(&a.buffer, 5010, 90);
	post_receive(&b, 1, 0, 20000);
	ibv_wr_start(qp);
	add_send(1, 0);
	ibv_wr_set_sge_list(qp, ARRAY_SIZE(sge), sge);
	CHECK_OK(ibv_wr_complete(qp));
	expect_receive(1, 5100);
	model_copy(&b.buffer, 0, &a.buffer, 0, 5100);
	pair_verify(&a, &b);
}

/* The manual does not ask for IBV_SEND_INLINE here, and the provider does not add it. */
static void inline_without_the_flag(void)
{
	open_extended(IBV_QPT_RC);
	post_receive(&b, 1, 0, 1000);
	ibv_wr_start(qp);
	add_send(1, 0);
	ibv_wr_set_inline_data(qp, a.buffer.data, 300);
	CHECK_OK(ibv_wr_complete(qp));
	expect_receive(1, 300);
	model_copy(&b.buffer, 0, &a.buffer, 0, 300);
	pair_verify(&a, &b);
}

static void aborted_work_is_not_done(void)
{
	open_extended(IBV_QPT_RC);
	ibv_wr_start(qp);
	label(1);
	ibv_wr_rdma_write(qp, b.buffer.mr->rkey, b.buffer.iova + 50000);
	set_buffer(0, 9000);
	ibv_wr_abort(qp);
	exercise(&a);
}

static const struct test tests[] = {
	{ "RC sends and polling", sends, IBV_QPT_RC },
	{ "UC sends and polling", sends, IBV_QPT_UC },
	{ "UD sends and polling", sends, IBV_QPT_UD },
	{ "WRITE, READ and an atomic in one batch", one_sided },
	{ "a list of uneven SGEs", uneven_list },
	{ "inline data needs no flag", inline_without_the_flag },
	{ "aborted work is not done", aborted_work_is_not_done },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
