// SPDX-License-Identifier: GPL-2.0
/*
 * One context cannot use the objects of another on the same device, even when it
 * knows their numbers. The owner has the far context, and the intruder the near one.
 */
#include "lib/mappings.h"

#include <sys/mman.h>

#include "raw.h"
#include "work.h"

static struct endpoint owner, owner_peer, intruder, intruder_peer;

static void open_on(struct node *node, struct endpoint *a, struct endpoint *b,
		    enum ibv_qp_type type)
{
	struct options options = default_options(type);

	endpoint_create(a, node, &options);
	endpoint_create(b, node, &options);
	buffer_register(&a->buffer, node->pd, ACCESS_ALL | IBV_ACCESS_MW_BIND);
	pair_connect(a, b);
}

static void open_both(enum ibv_qp_type type)
{
	CHECK(near.device == far.device);
	/* The handles are alike, in case the driver goes by them. */
	CHECK_EQ(near.pd->handle, far.pd->handle);
	open_on(&far, &owner, &owner_peer, type);
	open_on(&near, &intruder, &intruder_peer, type);
}

static void expect_failure(struct work *work)
{
	post(&intruder, work);
	CHECK(next_completion(intruder.send_cq).status != IBV_WC_SUCCESS);
	pair_verify(&intruder, &intruder_peer);
	pair_verify(&owner, &owner_peer);
	pair_reconnect(&intruder, &intruder_peer);
}

static void regions(void)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
	struct ibv_sge theirs;
	struct work work;

	open_both(IBV_QPT_RC);
	theirs = buffer_sge(&owner.buffer, 0, 100);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		doing("opcode %d", opcodes[i]);
		work_init(&work, &intruder, opcodes[i], 0, 0, theirs.length);
		work.sge[0] = theirs;
		expect_failure(&work);
		work_init(&work, &intruder, opcodes[i], 0, 0, theirs.length);
		work.wr.wr.rdma.remote_addr = theirs.addr;
		work.wr.wr.rdma.rkey = owner.buffer.mr->rkey;
		expect_failure(&work);
	}
	doing("a receive");
	post_receive_list(&intruder_peer, 0, &theirs, 1);
	work_init(&work, &intruder, IBV_WR_SEND, 0, 0, theirs.length);
	expect_failure(&work);

	doing("prefetch");
	buffer_register(&owner.buffer, far.pd, ACCESS_ALL | IBV_ACCESS_ON_DEMAND);
	theirs = buffer_sge(&owner.buffer, 0, 100);
	CHECK(raw_advise(near.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, IBV_ADVISE_MR_FLAG_FLUSH, &theirs, 1));
	exercise(&owner);
}

static struct ibv_mw *new_window(const struct node *node)
{
	struct ibv_mw *window = ibv_alloc_mw(node->pd, IBV_MW_TYPE_2);

	CHECK(window);
	return window;
}

static struct work *binding(struct ibv_mw *window, const struct buffer *buffer)
{
	static struct work work;

	work.wr = (struct ibv_send_wr){
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw = {
			window, ibv_inc_rkey(window->rkey),
			{ buffer->mr, buffer->iova, buffer->length, ACCESS_REMOTE },
		},
	};
	return &work;
}

static void windows(void)
{
	struct ibv_mw *theirs;
	struct work work;
	uint32_t key;

	open_both(IBV_QPT_RC);
	theirs = new_window(&far);
	key = ibv_inc_rkey(theirs->rkey);
	doing("binding");
	expect_failure(binding(theirs, &intruder.buffer));
	expect_failure(binding(theirs, &owner.buffer));
	expect_failure(binding(new_window(&near), &owner.buffer));
	post(&owner, binding(theirs, &owner.buffer));
	EXPECT_SUCCESS(owner.send_cq, 0);

	doing("invalidating");
	work_init(&work, &intruder, IBV_WR_LOCAL_INV, 0, 0, 0);
	work.wr.invalidate_rkey = key;
	expect_failure(&work);
	post_receive(&intruder_peer, 0, 0, 0);
	work.wr.opcode = IBV_WR_SEND_WITH_INV;
	expect_failure(&work);

	doing("using");
	work_init(&work, &intruder, IBV_WR_RDMA_WRITE, 0, 0, 100);
	work.wr.wr.rdma.remote_addr = owner.buffer.iova;
	work.wr.wr.rdma.rkey = key;
	expect_failure(&work);
	work_init(&work, &owner_peer, IBV_WR_RDMA_WRITE, 0, 0, 100);
	work.wr.wr.rdma.rkey = key;
	perform(&owner_peer, &work);
}

static void address_handles(void)
{
	struct work work;

	open_both(IBV_QPT_UD);
	work_init(&work, &intruder, IBV_WR_SEND, 0, 0, 100);
	work.wr.wr.ud.ah = owner.ah;
	expect_failure(&work);
	exercise(&owner);
}

static void handles_and_mappings(void)
{
	int fd = near.context->cmd_fd;
	struct ring rings[8];

	open_on(&far, &owner, &owner_peer, IBV_QPT_RC);
	CHECK_EQ(find_new_rings(rings, ARRAY_SIZE(rings)), ARRAY_SIZE(rings));
	for (size_t i = 0; i < ARRAY_SIZE(rings); i++) {
		CHECK(mmap(NULL, rings[i].size, PROT_READ, MAP_SHARED, fd, rings[i].offset) ==
		      MAP_FAILED);
		CHECK(mmap(NULL, rings[i].size, PROT_READ, MAP_SHARED, far.context->cmd_fd,
			   rings[i].offset) != MAP_FAILED);
	}
	CHECK_OK(raw_doorbell(far.context->cmd_fd, owner.qp->handle));
	CHECK(raw_doorbell(fd, owner.qp->handle));
	CHECK(raw_write(fd, IB_USER_VERBS_CMD_DEREG_MR, &owner.buffer.mr->handle,
			sizeof(struct ib_uverbs_dereg_mr), NULL, 0));
	exercise(&owner);
}

static const struct test tests[] = {
	{ "another context's regions", regions },
	{ "another context's windows", windows },
	{ "another context's address handles", address_handles },
	{ "another context's handles and mappings", handles_and_mappings },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
