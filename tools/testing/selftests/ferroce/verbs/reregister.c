// SPDX-License-Identifier: GPL-2.0
/* Re-registration, which the provider does not offer. */
#include "lib/raw.h"
#include "lib/work.h"

#include <sys/mman.h>

static struct endpoint a, b;

/* Gives the far end's region the buffer's present range, @pd and @access. */
static int reregister(unsigned int change, struct ibv_pd *pd, unsigned int access)
{
	struct ibv_mr *mr = b.buffer.mr;
	struct ib_uverbs_rereg_mr command = {
		.mr_handle = mr->handle,
		.flags = change,
		.start = (uintptr_t)b.buffer.data,
		.length = b.buffer.length,
		.hca_va = b.buffer.iova,
		.pd_handle = pd->handle,
		.access_flags = access,
	};
	struct ib_uverbs_rereg_mr_resp reply;
	int error = raw_write(far.context->cmd_fd, IB_USER_VERBS_CMD_REREG_MR, &command,
			      sizeof(command), &reply, sizeof(reply));

	if (!error) {
		mr->lkey = reply.lkey;
		mr->rkey = reply.rkey;
	}
	return error;
}

static void expect_write_denied(size_t offset)
{
	struct work work;

	work_init(&work, &a, IBV_WR_RDMA_WRITE, 0, offset, 100);
	EXPECT_REFUSAL(&a, &work, IBV_WC_REM_ACCESS_ERR);
	pair_reconnect(&a, &b);
}

static void change_access(void)
{
	pair_open(&a, &b, IBV_QPT_RC);
	exercise(&a);
	CHECK_OK(reregister(IBV_REREG_MR_CHANGE_ACCESS, far.pd, IBV_ACCESS_REMOTE_READ));
	transfer(&a, IBV_WR_RDMA_READ, 0, 0, 9000);
	expect_write_denied(0);
	CHECK_OK(reregister(IBV_REREG_MR_CHANGE_ACCESS, far.pd, ACCESS_ALL));
	exercise(&a);
}

static void change_pd(void)
{
	struct ibv_pd *other = node_new_pd(&far);

	pair_open(&a, &b, IBV_QPT_RC);
	exercise(&a);
	CHECK_OK(reregister(IBV_REREG_MR_CHANGE_PD, other, 0));
	CHECK_EQ(ibv_dealloc_pd(other), EBUSY);
	expect_write_denied(0);
	CHECK_OK(reregister(IBV_REREG_MR_CHANGE_PD, far.pd, 0));
	CHECK_OK(ibv_dealloc_pd(other));
	exercise(&a);
}

static void change_range(void)
{
	struct buffer old;

	pair_open(&a, &b, IBV_QPT_RC);
	exercise(&a);
	old = b.buffer;
	buffer_map(&b.buffer, 40000, 24);
	b.buffer.mr = old.mr;
	b.buffer.iova = old.iova + 24;
	CHECK_OK(reregister(IBV_REREG_MR_CHANGE_TRANSLATION, far.pd, 0));
	exercise(&a);
	expect_write_denied(40000 - 99);
	buffer_verify(&old);
	CHECK_OK(ibv_dereg_mr(b.buffer.mr));
}

static void read_only_pages_stay_so(void)
{
	pair_open(&a, &b, IBV_QPT_RC);
	CHECK_OK(mprotect(b.buffer.data, b.buffer.length, PROT_READ));
	buffer_register(&b.buffer, far.pd, IBV_ACCESS_REMOTE_READ);
	CHECK(reregister(IBV_REREG_MR_CHANGE_ACCESS, far.pd, ACCESS_ALL));
	expect_write_denied(0);
	CHECK_OK(ibv_dereg_mr(b.buffer.mr));
}

static const struct test tests[] = {
	{ "access changes", change_access },
	{ "the PD changes", change_pd },
	{ "the range changes", change_range },
	{ "read-only pages do not become writable", read_only_pages_stay_so },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
