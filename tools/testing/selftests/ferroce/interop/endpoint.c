// SPDX-License-Identifier: GPL-2.0
/* The verbs objects of one side of an exchange. */

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "exchange.h"

#define PORT 1
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
		       IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_FLUSH_GLOBAL)
/* Close to the end, so that every connection's PSNs wrap. */
#define FIRST_PSN 0xfffff6

struct qp_address {
	union ibv_gid gid;
	uint32_t qpn;
};

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (int i = 0; devices && devices[i]; i++)
		if (!strcmp(ibv_get_device_name(devices[i]), name))
			context = ibv_open_device(devices[i]);
	expect(context, "cannot open %s", name);
	ibv_free_device_list(devices);
	return context;
}

static void find_gid(struct endpoint *end, const char *address)
{
	struct ibv_gid_entry table[32];
	ssize_t entries = ibv_query_gid_table(end->context, table, ARRAY_SIZE(table), 0);

	if (inet_pton(AF_INET, address, &end->gid.raw[12]) == 1)
		memset(&end->gid.raw[10], 0xff, 2);
	else
		expect(inet_pton(AF_INET6, address, &end->gid) == 1, "bad address %s", address);

	for (ssize_t i = 0; i < entries; i++) {
		if (!memcmp(&table[i].gid, &end->gid, sizeof(end->gid))) {
			end->gid_index = table[i].gid_index;
			return;
		}
	}
	fail("no GID for %s", address);
}

void endpoint_open(struct endpoint *end, const char *device, const char *address)
{
	end->context = open_device(device);
	find_gid(end, address);
	end->pd = ibv_alloc_pd(end->context);
	expect(end->pd, "ibv_alloc_pd: %m");
	end->cq = ibv_create_cq(end->context, 16, NULL, NULL, 0);
	expect(end->cq, "ibv_create_cq: %m");
	end->buffer = aligned_alloc(4096, BUFFER_BYTES);
	expect(end->buffer, "out of memory");
	end->mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_BYTES,
			     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ACCESS);
	expect(end->mr, "ibv_reg_mr: %m");
}

static void create_qp(struct endpoint *end, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex init = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1,
			 .max_recv_sge = 2, .max_inline_data = 64 },
		.qp_type = type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = end->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	};

	if (type != IBV_QPT_UD)
		init.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE |
			IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	if (type == IBV_QPT_RC)
		init.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ |
			IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |
			IBV_QP_EX_WITH_ATOMIC_WRITE | IBV_QP_EX_WITH_FLUSH |
			IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV |
			IBV_QP_EX_WITH_SEND_WITH_INV;
	end->qp = ibv_create_qp_ex(end->context, &init);
	expect(end->qp, "ibv_create_qp_ex: %m");
	end->sender = ibv_qp_to_qp_ex(end->qp);
}

static void move_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	int error;

	attr->qp_state = state;
	error = ibv_modify_qp(qp, attr, IBV_QP_STATE | mask);
	expect(!error, "moving the QP to state %d: %s", state, strerror(error));
}

void endpoint_connect(struct endpoint *end, enum ibv_qp_type type, enum ibv_mtu mtu)
{
	int init = IBV_QP_PKEY_INDEX | IBV_QP_PORT, receive = 0, send = IBV_QP_SQ_PSN;
	struct qp_address ours = { .gid = end->gid }, theirs;
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_ACCESS,
		.path_mtu = mtu,
		.rq_psn = FIRST_PSN,
		.sq_psn = FIRST_PSN,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 12,
		.timeout = 18,
		.retry_cnt = 6,
		.rnr_retry = 6,
		.ah_attr = { .is_global = 1, .port_num = PORT,
			     .grh = { .sgid_index = end->gid_index, .hop_limit = 64 } },
	};

	create_qp(end, type);
	ours.qpn = end->qp->qp_num;
	channel_swap(end->channel, &ours, &theirs, sizeof(ours));
	attr.ah_attr.grh.dgid = theirs.gid;
	attr.dest_qp_num = theirs.qpn;
	end->peer_qpn = theirs.qpn;
	end->mtu = 128 << mtu;

	if (type == IBV_QPT_UD) {
		init |= IBV_QP_QKEY;
		end->ah = ibv_create_ah(end->pd, &attr.ah_attr);
		expect(end->ah, "ibv_create_ah: %m");
	} else {
		init |= IBV_QP_ACCESS_FLAGS;
		receive |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	}
	if (type == IBV_QPT_RC) {
		receive |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		send |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC;
		end->window = ibv_alloc_mw(end->pd, IBV_MW_TYPE_2);
		expect(end->window, "ibv_alloc_mw: %m");
	}
	move_qp(end->qp, &attr, IBV_QPS_INIT, init);
	move_qp(end->qp, &attr, IBV_QPS_RTR, receive);
	move_qp(end->qp, &attr, IBV_QPS_RTS, send);
}

void endpoint_disconnect(struct endpoint *end)
{
	struct ibv_wc wc;

	channel_meet(end->channel);
	expect(!ibv_poll_cq(end->cq, 1, &wc), "stray completion with opcode %d", wc.opcode);
	expect(!end->window || !ibv_dealloc_mw(end->window), "ibv_dealloc_mw failed");
	expect(!ibv_destroy_qp(end->qp), "ibv_destroy_qp failed");
	expect(!end->ah || !ibv_destroy_ah(end->ah), "ibv_destroy_ah failed");
	end->window = NULL;
	end->ah = NULL;
}

/* Waits for the next completion, which must be a successful @opcode. */
struct ibv_wc endpoint_complete(struct endpoint *end, enum ibv_wc_opcode opcode)
{
	time_t deadline = time(NULL) + PATIENCE_SECONDS;
	struct ibv_wc wc;

	while (ibv_poll_cq(end->cq, 1, &wc) != 1) {
		expect(time(NULL) < deadline, "no completion");
		usleep(100);
	}
	expect(wc.status == IBV_WC_SUCCESS, "completed with: %s", ibv_wc_status_str(wc.status));
	expect(wc.opcode == opcode, "completion has opcode %d, not %d", wc.opcode, opcode);
	expect(wc.qp_num == end->qp->qp_num, "completion names QP %u", wc.qp_num);
	return wc;
}
