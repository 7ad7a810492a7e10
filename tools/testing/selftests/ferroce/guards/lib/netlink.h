/* SPDX-License-Identifier: GPL-2.0 */
/* One netlink request and its answer. */
#ifndef FERROCE_NETLINK_H
#define FERROCE_NETLINK_H

#include "harness.h"

#include <linux/netlink.h>

struct message {
	struct nlmsghdr header;
	uint8_t body[8192];
};

void message_start(struct message *message, uint16_t type, uint16_t flags);
void message_append(struct message *message, const void *data, size_t length);
struct nlattr *message_put(struct message *message, uint16_t type, const void *data, size_t length);
void message_put_u32(struct message *message, uint16_t type, uint32_t value);
void message_put_string(struct message *message, uint16_t type, const char *text);
/* Makes @attribute hold all that has been put since. */
void message_enclose(struct message *message, struct nlattr *attribute);
/* Replaces the request by its answer, and returns zero or an errno. */
int message_exchange(struct message *message, int protocol);

/* Returns the next attribute of @type in @length bytes at @first, or NULL. */
const struct nlattr *attribute_find(const void *first, size_t length, uint16_t type,
				    const struct nlattr *after);
const struct nlattr *attribute_child(const struct nlattr *parent, uint16_t type,
				     const struct nlattr *after);

#endif
