// SPDX-License-Identifier: GPL-2.0
#include "raw.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

int raw_write(int fd, uint32_t command, const void *in, size_t in_length, void *out,
	      size_t out_length)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		uint64_t body[32];
	} message;
	size_t length = sizeof(message.header) + in_length;

	CHECK(in_length <= sizeof(message.body));
	message.header = (struct ib_uverbs_cmd_hdr){ command, length / 4, out_length / 4 };
	memcpy(message.body, in, in_length);
	if (out)
		message.body[0] = (uintptr_t)out;
	return write(fd, &message, length) < 0 ? errno : 0;
}

int raw_doorbell(int fd, uint32_t qp_handle)
{
	struct ib_uverbs_post_send command = {
		.qp_handle = qp_handle,
		.wqe_size = sizeof(struct ib_uverbs_send_wr),
	};
	struct ib_uverbs_post_send_resp reply;

	return raw_write(fd, IB_USER_VERBS_CMD_POST_SEND, &command, sizeof(command),
			 &reply, sizeof(reply));
}

static struct ib_uverbs_attr attribute(uint16_t id, uint16_t length, uint64_t data)
{
	return (struct ib_uverbs_attr){
		.attr_id = id,
		.len = length,
		.flags = UVERBS_ATTR_F_MANDATORY,
		.data = data,
	};
}

int raw_advise(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
	       struct ibv_sge *sge, unsigned int count)
{
	const struct ib_uverbs_attr attributes[] = {
		attribute(UVERBS_ATTR_ADVISE_MR_PD_HANDLE, 0, pd->handle),
		attribute(UVERBS_ATTR_ADVISE_MR_ADVICE, sizeof(uint64_t), advice),
		attribute(UVERBS_ATTR_ADVISE_MR_FLAGS, sizeof(uint64_t), flags),
		attribute(UVERBS_ATTR_ADVISE_MR_SGE_LIST, count * sizeof(*sge), (uintptr_t)sge),
	};
	const struct ib_uverbs_ioctl_hdr header = {
		.length = sizeof(header) + sizeof(attributes),
		.object_id = UVERBS_OBJECT_MR,
		.method_id = UVERBS_METHOD_ADVISE_MR,
		.num_attrs = ARRAY_SIZE(attributes),
		.driver_id = RDMA_DRIVER_RXE,
	};
	uint8_t message[sizeof(header) + sizeof(attributes)];

	memcpy(message, &header, sizeof(header));
	memcpy(message + sizeof(header), attributes, sizeof(attributes));
	return ioctl(pd->context->cmd_fd, RDMA_VERBS_IOCTL, message) ? errno : 0;
}
