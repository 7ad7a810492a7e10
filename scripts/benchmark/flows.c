// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: flows NETNS DEVICE GID-INDEX NETNS DEVICE GID-INDEX
 *
 * Sends RDMA WRITEs over many RC connections between two ends. Commands come on
 * standard input, and each is answered by a line that starts with "ok":
 *
 *   create PAIRS          connects that many pairs of QPs
 *   rotate SIZE SECONDS   all QPs write in turn; answers the number of messages
 *   compete SIZE SECONDS  the first end's QPs keep their queues full; answers
 *                         the number of messages of each
 *   destroy               destroys the QPs
 *   register COUNT KIB    registers that many regions of that size, then
 *                         deregisters them; answers the microseconds of each
 */
#include <err.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define QUEUE_DEPTH	16
#define ROTATE_WINDOW	64
#define CQ_ENTRIES	4096
#define MAX_SIZE	65536
#define MAX_PAIRS	50000

struct end {
	int netns;
	int gid_index;
	union ibv_gid gid;
	enum ibv_mtu mtu;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
};

static struct end ends[2];
/* QP i belongs to end i % 2 and is connected to QP i ^ 1. */
static struct ibv_qp *qps[2 * MAX_PAIRS];
static unsigned long completed[2 * MAX_PAIRS];
static unsigned int nr_qps, outstanding;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static void enter(const struct end *end)
{
	if (setns(end->netns, CLONE_NEWNET))
		err(1, "setns");
}

static void open_end(struct end *end, char **args)
{
	struct ibv_context *context = NULL;
	struct ibv_device **devices;
	struct ibv_port_attr port;

	end->netns = open(args[0], O_RDONLY);
	end->gid_index = atoi(args[2]);
	enter(end);
	devices = ibv_get_device_list(NULL);
	for (int i = 0; devices && devices[i]; i++)
		if (!strcmp(ibv_get_device_name(devices[i]), args[1]))
			context = ibv_open_device(devices[i]);
	if (!context || ibv_query_port(context, 1, &port) ||
	    ibv_query_gid(context, 1, end->gid_index, &end->gid))
		errx(1, "cannot open %s", args[1]);
	ibv_free_device_list(devices);

	end->mtu = port.active_mtu;
	end->pd = ibv_alloc_pd(context);
	end->cq = ibv_create_cq(context, CQ_ENTRIES, NULL, NULL, 0);
	if (!end->pd || !end->cq)
		err(1, "cannot create a PD and a CQ");
	/* The first half is the source of writes and the second their target. */
	end->mr = ibv_reg_mr(end->pd, calloc(2, MAX_SIZE), 2 * MAX_SIZE,
			     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	if (!end->mr)
		err(1, "ibv_reg_mr");
}

static struct ibv_qp *create_qp(const struct end *end)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};
	struct ibv_qp *qp = ibv_create_qp(end->pd, &attr);

	if (!qp)
		err(1, "ibv_create_qp");
	return qp;
}

static void move_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	int error;

	attr->qp_state = state;
	error = ibv_modify_qp(qp, attr, IBV_QP_STATE | mask);
	if (error)
		errx(1, "ibv_modify_qp to state %d: %s", state, strerror(error));
}

static void connect_qp(unsigned int i)
{
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = ends[i % 2].mtu,
		.dest_qp_num = qps[i ^ 1]->qp_num,
		.ah_attr = {
			.is_global = 1,
			.port_num = 1,
			.grh.dgid = ends[!(i % 2)].gid,
			.grh.sgid_index = ends[i % 2].gid_index,
			.grh.hop_limit = 64,
		},
		.min_rnr_timer = 12,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	move_qp(qps[i], &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	move_qp(qps[i], &attr, IBV_QPS_RTR,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	move_qp(qps[i], &attr, IBV_QPS_RTS,
		IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
		IBV_QP_MAX_QP_RD_ATOMIC);
}

static void create(unsigned int pairs)
{
	nr_qps = 2 * pairs;
	for (unsigned int i = 0; i < nr_qps; i++)
		qps[i] = create_qp(&ends[i % 2]);
	for (unsigned int side = 0; side < 2; side++) {
		enter(&ends[side]);
		for (unsigned int i = side; i < nr_qps; i += 2)
			connect_qp(i);
	}
}

static void destroy(void)
{
	while (nr_qps)
		if (ibv_destroy_qp(qps[--nr_qps]))
			errx(1, "ibv_destroy_qp failed");
}

static void post_write(unsigned int i, unsigned int size)
{
	const struct ibv_mr *local = ends[i % 2].mr, *remote = ends[!(i % 2)].mr;
	struct ibv_sge sge = { (uintptr_t)local->addr, size, local->lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = i,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.wr.rdma = { (uintptr_t)remote->addr + MAX_SIZE, remote->rkey },
	};

	if (ibv_post_send(qps[i], &wr, &bad))
		errx(1, "ibv_post_send failed");
	outstanding++;
}

/* Returns the QP whose write has completed, or -1 if none has. */
static int poll_end(const struct end *end)
{
	struct ibv_wc wc;
	int count = ibv_poll_cq(end->cq, 1, &wc);

	if (!count)
		return -1;
	if (count < 0)
		errx(1, "ibv_poll_cq failed");
	if (wc.status)
		errx(1, "a write failed: %s", ibv_wc_status_str(wc.status));
	outstanding--;
	completed[wc.wr_id]++;
	return wc.wr_id;
}

static void rotate(unsigned int size, double seconds)
{
	static unsigned long posted[2 * MAX_PAIRS];
	/* Kept between calls, so that short runs together reach every QP. */
	static unsigned int next;
	double deadline = now() + seconds;
	unsigned long total = 0;

	memset(posted, 0, nr_qps * sizeof(*posted));
	while (now() < deadline) {
		next %= nr_qps;
		if (outstanding < ROTATE_WINDOW && posted[next] - completed[next] < QUEUE_DEPTH) {
			posted[next]++;
			post_write(next++, size);
		}
		total += (poll_end(&ends[0]) >= 0) + (poll_end(&ends[1]) >= 0);
	}
	while (outstanding) {
		poll_end(&ends[0]);
		poll_end(&ends[1]);
	}
	printf("ok %lu\n", total);
}

/* Leaves its last writes outstanding, so only destroy may follow. */
static void compete(unsigned int size, double seconds)
{
	double deadline = now() + seconds;

	for (unsigned int depth = 0; depth < QUEUE_DEPTH; depth++)
		for (unsigned int i = 0; i < nr_qps; i += 2)
			post_write(i, size);
	while (now() < deadline) {
		int done = poll_end(&ends[0]);

		if (done >= 0)
			post_write(done, size);
	}
	printf("ok");
	for (unsigned int i = 0; i < nr_qps; i += 2)
		printf(" %lu", completed[i]);
	printf("\n");
}

static void register_regions(unsigned int count, size_t size)
{
	struct ibv_mr **regions = calloc(count, sizeof(*regions));
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	double start = now(), middle;

	if (!regions || memory == MAP_FAILED)
		err(1, "no memory");
	for (unsigned int i = 0; i < count; i++) {
		regions[i] = ibv_reg_mr(ends[0].pd, memory, size, IBV_ACCESS_LOCAL_WRITE);
		if (!regions[i])
			err(1, "ibv_reg_mr");
	}
	middle = now();
	for (unsigned int i = 0; i < count; i++)
		if (ibv_dereg_mr(regions[i]))
			errx(1, "ibv_dereg_mr failed");
	printf("ok %f %f\n", (middle - start) * 1e6 / count, (now() - middle) * 1e6 / count);
	munmap(memory, size);
	free(regions);
}

static void obey(const char *line)
{
	unsigned int number = 0;
	char verb[16] = "";
	double amount = 0;
	int words = sscanf(line, "%15s %u %lf", verb, &number, &amount);
	int can_send = words == 3 && nr_qps && !outstanding && number <= MAX_SIZE;

	memset(completed, 0, nr_qps * sizeof(*completed));
	if (!strcmp(verb, "create") && !nr_qps && number <= MAX_PAIRS) {
		create(number);
		puts("ok");
	} else if (!strcmp(verb, "destroy")) {
		destroy();
		puts("ok");
	} else if (!strcmp(verb, "register") && words == 3 && number) {
		register_regions(number, amount * 1024);
	} else if (!strcmp(verb, "rotate") && can_send) {
		rotate(number, amount);
	} else if (!strcmp(verb, "compete") && can_send) {
		compete(number, amount);
	} else {
		errx(1, "bad command: %s", line);
	}
	fflush(stdout);
}

int main(int argc, char **argv)
{
	char line[80];

	if (argc != 7)
		errx(2, "usage: flows NETNS DEVICE GID-INDEX NETNS DEVICE GID-INDEX");
	open_end(&ends[0], &argv[1]);
	open_end(&ends[1], &argv[4]);
	while (fgets(line, sizeof(line), stdin))
		obey(line);
	return 0;
}
