// SPDX-License-Identifier: GPL-2.0
/* The write() command interface and the shared rings, with no provider between. */
#include "lib/buffer.h"
#include "lib/raw.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <rdma/rdma_user_rxe.h>
#include <sys/mman.h>

#define COMMAND(name, in, out) \
	raw_write(fd, IB_USER_VERBS_CMD_##name, in, sizeof(*(in)), out, sizeof(*(out)))

struct cq_reply {
	uint32_t handle, entries;
	struct mminfo ring;
};

struct qp_reply {
	uint32_t handle, number, capabilities[6];
	struct rxe_create_qp_resp driver;
};

static int fd;

static void open_context(void)
{
	struct ib_uverbs_get_context command = {};
	struct ib_uverbs_get_context_resp reply;
	char path[128];

	node_enter(&near);
	snprintf(path, sizeof(path), "/dev/infiniband/%s", near.device->dev_name);
	fd = open(path, O_RDWR);
	CHECK(fd >= 0);
	CHECK_OK(COMMAND(GET_CONTEXT, &command, &reply));
	CHECK_EQ(reply.num_comp_vectors, near.context->num_comp_vectors);
	CHECK(fcntl(reply.async_fd, F_GETFL) >= 0);
}

static void queries(void)
{
	struct ib_uverbs_query_port ask_port = { .port_num = PORT };
	struct ib_uverbs_query_device ask_device = {};
	struct ib_uverbs_query_device_resp device;
	struct ib_uverbs_query_port_resp port;

	open_context();
	CHECK_OK(COMMAND(QUERY_DEVICE, &ask_device, &device));
	CHECK_EQ(device.node_guid, near.limits.node_guid);
	CHECK_EQ(device.vendor_id, near.limits.vendor_id);
	CHECK_EQ(device.max_cqe, near.limits.max_cqe);
	CHECK_EQ(device.max_sge, near.limits.max_sge);

	CHECK_OK(COMMAND(QUERY_PORT, &ask_port, &port));
	CHECK_EQ(port.state, IBV_PORT_ACTIVE);
	CHECK_EQ(port.active_mtu, near.port.active_mtu);
	CHECK_EQ(port.gid_tbl_len, near.port.gid_tbl_len);
	CHECK_EQ(port.link_layer, IBV_LINK_LAYER_ETHERNET);
	ask_port.port_num++;
	CHECK_EQ(COMMAND(QUERY_PORT, &ask_port, &port), EINVAL);
}

static void extended_query(void)
{
	struct ib_uverbs_ex_query_device_resp reply;
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_ex_cmd_hdr extension;
		struct ib_uverbs_ex_query_device body;
	} message = {
		.header = {
			.command = IB_USER_VERBS_CMD_FLAG_EXTENDED |
				   IB_USER_VERBS_EX_CMD_QUERY_DEVICE,
			.in_words = sizeof(message.body) / 8,
			.out_words = sizeof(reply) / 8,
		},
		.extension.response = (uintptr_t)&reply,
	};
	struct ibv_device_attr_ex attr;

	open_context();
	memset(&reply, 0xff, sizeof(reply));
	CHECK_EQ(write(fd, &message, sizeof(message)), sizeof(message));
	CHECK_OK(ibv_query_device_ex(near.context, NULL, &attr));
	CHECK_EQ(reply.response_length, sizeof(reply));
	CHECK_EQ(reply.device_cap_flags_ex, attr.device_cap_flags_ex);
	CHECK_EQ(reply.odp_caps.general_caps, attr.odp_caps.general_caps);
	CHECK_EQ(reply.max_dm_size, 0);
}

static struct rxe_queue_buf *map_ring(struct mminfo where)
{
	void *ring = mmap(NULL, where.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, where.offset);

	CHECK(ring != MAP_FAILED);
	return ring;
}

static struct cq_reply create_cq(void)
{
	struct ib_uverbs_create_cq command = { .cqe = 8, .comp_channel = -1 };
	struct cq_reply reply;

	CHECK_OK(COMMAND(CREATE_CQ, &command, &reply));
	return reply;
}

static struct qp_reply create_looped_qp(uint32_t pd, uint32_t cq)
{
	struct ib_uverbs_create_qp create = {
		.pd_handle = pd, .send_cq_handle = cq, .recv_cq_handle = cq,
		.max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1,
		.qp_type = IBV_QPT_RC,
	};
	struct ib_uverbs_modify_qp modify = {
		.dest = { .sgid_index = near.gid_index, .is_global = 1, .port_num = PORT },
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_1024,
		.port_num = PORT,
		.timeout = 18,
		.retry_cnt = 7,
	};
	static const uint32_t masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct qp_reply reply;

	CHECK_OK(COMMAND(CREATE_QP, &create, &reply));
	modify.qp_handle = reply.handle;
	modify.dest_qp_num = reply.number;
	memcpy(modify.dest.dgid, &near.gid, sizeof(near.gid));
	for (modify.qp_state = IBV_QPS_INIT; modify.qp_state <= IBV_QPS_RTS; modify.qp_state++) {
		modify.attr_mask = IBV_QP_STATE | masks[modify.qp_state];
		CHECK_OK(raw_write(fd, IB_USER_VERBS_CMD_MODIFY_QP, &modify, sizeof(modify),
				   NULL, 0));
	}
	return reply;
}

static void moves_data(void)
{
	struct ib_uverbs_reg_mr reg = { .access_flags = ACCESS_ALL };
	struct rxe_queue_buf *sends, *completions;
	struct ib_uverbs_alloc_pd alloc = {};
	struct ib_uverbs_alloc_pd_resp pd;
	struct ib_uverbs_reg_mr_resp mr;
	struct rxe_send_wqe *wqe;
	struct ib_uverbs_wc *wc;
	struct wait wait = {};
	struct buffer buffer;
	struct cq_reply cq;
	struct qp_reply qp;

	open_context();
	CHECK_OK(COMMAND(ALLOC_PD, &alloc, &pd));
	buffer_map(&buffer, 20000, 0);
	reg.pd_handle = pd.pd_handle;
	reg.start = (uintptr_t)buffer.data;
	reg.length = buffer.length;
	CHECK_OK(COMMAND(REG_MR, &reg, &mr));
	cq = create_cq();
	qp = create_looped_qp(pd.pd_handle, cq.handle);
	completions = map_ring(cq.ring);
	sends = map_ring(qp.driver.sq_mi);

	wqe = (struct rxe_send_wqe *)sends->data;
	wqe->wr = (struct rxe_send_wr){
		.wr_id = 7,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { .remote_addr = 10000, .rkey = mr.rkey },
	};
	wqe->iova = 10000;
	wqe->dma = (struct rxe_dma_info){ .length = 9000, .resid = 9000, .num_sge = 1 };
	wqe->dma.sge[0] = (struct rxe_sge){ .length = 9000, .lkey = mr.lkey };
	__atomic_store_n(&sends->producer_index, 1, __ATOMIC_RELEASE);
	CHECK_OK(raw_doorbell(fd, qp.handle));

	while (!__atomic_load_n(&completions->producer_index, __ATOMIC_ACQUIRE))
		keep_waiting(&wait, "the completion");
	wc = (struct ib_uverbs_wc *)completions->data;
	CHECK_EQ(wc->status, IBV_WC_SUCCESS);
	CHECK_EQ(wc->wr_id, 7);
	CHECK_EQ(wc->qp_num, qp.number);
	CHECK_EQ(sends->consumer_index, 1);
	model_copy(&buffer, 10000, &buffer, 0, 9000);
	buffer_verify(&buffer);
}

static bool can_map(size_t length, uint64_t offset)
{
	return mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset) != MAP_FAILED;
}

static void only_own_rings_map(void)
{
	struct mminfo ring;

	open_context();
	ring = create_cq().ring;
	CHECK(!can_map(ring.size + getpagesize(), ring.offset));
	CHECK(!can_map(ring.size, ring.offset + 64 * MIB));
	open_context();
	CHECK(!can_map(ring.size, ring.offset));
}

static void no_room_for_the_reply(void)
{
	struct ib_uverbs_create_cq command = { .cqe = 8, .comp_channel = -1 };
	struct ib_uverbs_create_cq_resp core_only;

	open_context();
	CHECK_EQ(COMMAND(CREATE_CQ, &command, &core_only), EINVAL);
	create_cq();
}

static const struct test tests[] = {
	{ "queries agree with ioctl()", queries },
	{ "the extended query agrees with ioctl()", extended_query },
	{ "a WRITE made by hand moves data", moves_data },
	{ "a context maps only its own rings", only_own_rings_map },
	{ "no CQ is made if its ring cannot be named", no_room_for_the_reply },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
