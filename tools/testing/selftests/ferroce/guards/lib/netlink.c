// SPDX-License-Identifier: GPL-2.0
#include "netlink.h"

#include <sys/socket.h>

static uint8_t *end_of(struct message *message)
{
	return (uint8_t *)message + message->header.nlmsg_len;
}

void message_start(struct message *message, uint16_t type, uint16_t flags)
{
	message->header = (struct nlmsghdr){
		.nlmsg_len = NLMSG_HDRLEN,
		.nlmsg_type = type,
		.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags,
	};
}

void message_append(struct message *message, const void *data, size_t length)
{
	CHECK(message->header.nlmsg_len + NLA_ALIGN(length) <= sizeof(*message));
	memset(end_of(message), 0, NLA_ALIGN(length));
	if (length)
		memcpy(end_of(message), data, length);
	message->header.nlmsg_len += NLA_ALIGN(length);
}

struct nlattr *message_put(struct message *message, uint16_t type, const void *data, size_t length)
{
	struct nlattr header = { .nla_len = NLA_HDRLEN + length, .nla_type = type };
	struct nlattr *attribute = (struct nlattr *)end_of(message);

	message_append(message, &header, sizeof(header));
	message_append(message, data, length);
	return attribute;
}

void message_put_u32(struct message *message, uint16_t type, uint32_t value)
{
	message_put(message, type, &value, sizeof(value));
}

void message_put_string(struct message *message, uint16_t type, const char *text)
{
	message_put(message, type, text, strlen(text) + 1);
}

void message_enclose(struct message *message, struct nlattr *attribute)
{
	attribute->nla_len = end_of(message) - (uint8_t *)attribute;
}

int message_exchange(struct message *message, int protocol)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, protocol), error = 0;

	if (fd < 0)
		return errno;
	/* The kernel answers before send() returns, unless it has no memory to. */
	if (send(fd, message, message->header.nlmsg_len, 0) < 0 ||
	    recv(fd, message, sizeof(*message), MSG_DONTWAIT) < 0)
		error = errno;
	else if (message->header.nlmsg_type == NLMSG_ERROR)
		error = -((struct nlmsgerr *)message->body)->error;
	close(fd);
	return error;
}

const struct nlattr *attribute_find(const void *first, size_t length, uint16_t type,
				    const struct nlattr *after)
{
	const void *next = after ? (const void *)after + NLA_ALIGN(after->nla_len) : first;

	while (next + NLA_HDRLEN <= first + length) {
		const struct nlattr *attribute = next;

		if ((attribute->nla_type & NLA_TYPE_MASK) == type)
			return attribute;
		next += NLA_ALIGN(attribute->nla_len);
	}
	return NULL;
}

const struct nlattr *attribute_child(const struct nlattr *parent, uint16_t type,
				     const struct nlattr *after)
{
	return attribute_find(parent + 1, parent->nla_len - NLA_HDRLEN, type, after);
}
