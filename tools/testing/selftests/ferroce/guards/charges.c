// SPDX-License-Identifier: GPL-2.0
/* Pinned memory counts against its process, and all memory against its cgroup. */
#include "lib/control.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "buffer.h"

/* The calling script makes it, if the kernel has memory cgroups. */
#define CGROUP "/sys/fs/cgroup/guards/"
#define NOBODY 65534
#define AMOUNT (8 * MIB)
/* Each CPU charges ahead in batches. */
#define SLACK (2 * MIB)

static void *map_pages(size_t length)
{
	void *pages = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED);
	return pages;
}

static struct ibv_mr *pin(const struct node *node, size_t length)
{
	return ibv_reg_mr(node->pd, map_pages(length), length, ACCESS_ALL);
}

static void pinned_pages_are_counted(void)
{
	struct ibv_mr *first = pin(&near, MIB), *second = pin(&far, 2 * MIB);
	uint8_t *holed = map_pages(MIB);

	CHECK(first && second);
	CHECK_EQ(pinned_kib(), 3 * KIB);
	CHECK_OK(munmap(holed + MIB / 2, MIB / 2));
	CHECK(!ibv_reg_mr(near.pd, holed, MIB, ACCESS_ALL));
	CHECK_OK(munmap(first->addr, first->length));
	CHECK_EQ(pinned_kib(), 3 * KIB);
	CHECK_OK(ibv_dereg_mr(first));
	CHECK_EQ(pinned_kib(), 2 * KIB);
	CHECK_OK(ibv_close_device(far.context));
	CHECK_EQ(pinned_kib(), 0);
}

static void limit_spans_contexts(void)
{
	CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ MIB, MIB }));
	CHECK_OK(setuid(NOBODY));
	CHECK(pin(&near, 768 * KIB));
	CHECK(!pin(&far, 512 * KIB));
	CHECK_EQ(errno, ENOMEM);
	CHECK(pin(&far, 256 * KIB));
	CHECK_EQ(pinned_kib(), KIB);
}

static void limit_cgroup(size_t bytes)
{
	if (access(CGROUP "memory.max", F_OK))
		skip("the kernel has no memory cgroups");
	file_write(CGROUP "memory.max", "%zu", bytes);
}

static long charged(void)
{
	return file_number(CGROUP "memory.current", "");
}

static void await_refund(long level)
{
	struct wait wait = {};

	while (charged() > level + (long)SLACK)
		keep_waiting(&wait, "the cgroup's charge to fall");
}

enum object { CQ, SEND_QUEUE, RECEIVE_QUEUE, SRQ, REGION };

/* No entry of any ring is shorter than 64 bytes. */
static bool create(enum object object, size_t bytes)
{
	uint32_t entries = bytes / 64 - 1;
	struct ibv_cq *cq = ibv_create_cq(near.context, object == CQ ? entries : 1, NULL, NULL, 0);
	struct ibv_srq_init_attr shared = { .attr = { .max_wr = entries, .max_sge = 1 } };
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC };
	struct ibv_mr *mr;

	switch (object) {
	case CQ:
		return cq;
	case SRQ:
		return ibv_create_srq(near.pd, &shared);
	case REGION:
		mr = pin(&near, bytes);
		return mr && !munmap(mr->addr, bytes);
	default:
		init.cap.max_send_wr = object == SEND_QUEUE ? entries / 4 : 1;
		init.cap.max_recv_wr = object == RECEIVE_QUEUE ? entries : 1;
		init.cap.max_recv_sge = 1;
		return ibv_create_qp(near.pd, &init);
	}
}

static void charged_to_the_cgroup(void)
{
	long before;
	pid_t child;

	limit_cgroup(16 * AMOUNT);
	await_refund(0);
	before = charged();
	/* Only an exit takes the provider's mappings away for certain. */
	child = start_child();
	if (!child) {
		file_write(CGROUP "cgroup.procs", "0");
		node_open(&near);
		CHECK(create(variant, AMOUNT));
		CHECK(charged() - before >= (long)(AMOUNT - SLACK));
		_exit(EXIT_SUCCESS);
	}
	await_success(child);
	await_refund(before);
}

/* Returns the status of a child that exits with the errno of its attempt. */
static int create_in_cgroup(enum object object, size_t bytes)
{
	pid_t child;
	int status;

	await_refund(0);
	child = start_child();
	if (!child) {
		file_write(CGROUP "cgroup.procs", "0");
		node_open(&near);
		_exit(create(object, bytes) ? 0 : errno);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	return status;
}

static void cgroup_limit_holds(void)
{
	limit_cgroup(2 * AMOUNT);
	for (enum object object = CQ; object <= SRQ; object++) {
		long kills = file_number(CGROUP "memory.events", "oom_kill ");
		int status;

		doing("object %d", object);
		status = create_in_cgroup(object, 4 * AMOUNT);
		/* The cgroup stays full until a worker has freed what the attempt did get. */
		if (WIFSIGNALED(status))
			CHECK(file_number(CGROUP "memory.events", "oom_kill ") > kills);
		else
			CHECK_EQ(WEXITSTATUS(status), ENOMEM);
		CHECK_OK(create_in_cgroup(object, AMOUNT / 2));
	}
}

static const struct test tests[] = {
	{ "VmPin follows the regions", pinned_pages_are_counted },
	{ "the locked-memory limit spans contexts", limit_spans_contexts },
	{ "a CQ is charged to the cgroup", charged_to_the_cgroup, CQ },
	{ "a send queue is charged to the cgroup", charged_to_the_cgroup, SEND_QUEUE },
	{ "a receive queue is charged to the cgroup", charged_to_the_cgroup, RECEIVE_QUEUE },
	{ "an SRQ is charged to the cgroup", charged_to_the_cgroup, SRQ },
	{ "pinned pages stay charged once unmapped", charged_to_the_cgroup, REGION },
	{ "a ring beyond the cgroup's limit is refused", cgroup_limit_holds },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
