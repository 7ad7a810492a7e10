// SPDX-License-Identifier: GPL-2.0
#include "rig.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>

#include <linux/rtnetlink.h>
#include <linux/veth.h>

#include "netlink.h"

#define NETDEV_MTU 9000

struct side {
	struct node *node;
	const char *netdev;
	const char *address;
	uint8_t mac[6];
};

static const struct side sides[] = {
	{ &near, RIG_NEAR_NETDEV, "10.9.0.1", { 2, 0, 0, 9, 0, 1 } },
	{ &far, RIG_FAR_NETDEV, "10.9.0.2", { 2, 0, 0, 9, 0, 2 } },
};

static int open_namespace(void)
{
	int fd = open("/proc/thread-self/ns/net", O_RDONLY);

	CHECK(fd >= 0);
	return fd;
}

static void start_netdev_message(struct message *message, uint16_t type, const char *netdev)
{
	struct ifinfomsg link = {
		.ifi_index = if_nametoindex(netdev), .ifi_flags = IFF_UP, .ifi_change = IFF_UP,
	};

	message_start(message, type, 0);
	message_append(message, &link, sizeof(link));
}

static void set_up(const char *netdev)
{
	struct message message;

	start_netdev_message(&message, RTM_SETLINK, netdev);
	CHECK_OK(message_exchange(&message, NETLINK_ROUTE));
}

static void add_namespace(void)
{
	CHECK_OK(unshare(CLONE_NEWNET));
	far.netns = open_namespace();
	set_up("lo");
	node_enter(&near);
}

static void describe_netdev(struct message *message, const struct side *side)
{
	message_append(message, &(struct ifinfomsg){}, sizeof(struct ifinfomsg));
	message_put_string(message, IFLA_IFNAME, side->netdev);
	message_put(message, IFLA_ADDRESS, side->mac, sizeof(side->mac));
	message_put_u32(message, IFLA_MTU, NETDEV_MTU);
	message_put_u32(message, IFLA_NET_NS_FD, side->node->netns);
}

static void configure(const struct side *side, const struct side *other)
{
	struct ifaddrmsg address = { .ifa_family = AF_INET, .ifa_prefixlen = 24 };
	struct ndmsg neighbour = { .ndm_family = AF_INET, .ndm_state = NUD_PERMANENT };
	struct message message;

	node_enter(side->node);
	set_up(side->netdev);
	address.ifa_index = if_nametoindex(side->netdev);
	message_start(&message, RTM_NEWADDR, NLM_F_CREATE);
	message_append(&message, &address, sizeof(address));
	message_put_u32(&message, IFA_LOCAL, inet_addr(side->address));
	CHECK_OK(message_exchange(&message, NETLINK_ROUTE));

	/* An ARP request that is lost while the link comes up would cost a second. */
	neighbour.ndm_ifindex = address.ifa_index;
	message_start(&message, RTM_NEWNEIGH, NLM_F_CREATE);
	message_append(&message, &neighbour, sizeof(neighbour));
	message_put_u32(&message, NDA_DST, inet_addr(other->address));
	message_put(&message, NDA_LLADDR, other->mac, sizeof(other->mac));
	CHECK_OK(message_exchange(&message, NETLINK_ROUTE));
}

static void add_netdevs(void)
{
	struct nlattr *info, *data, *peer;
	struct message message;

	message_start(&message, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL);
	describe_netdev(&message, &sides[0]);
	info = message_put(&message, IFLA_LINKINFO, NULL, 0);
	message_put_string(&message, IFLA_INFO_KIND, "veth");
	data = message_put(&message, IFLA_INFO_DATA, NULL, 0);
	peer = message_put(&message, VETH_INFO_PEER, NULL, 0);
	describe_netdev(&message, &sides[1]);
	message_enclose(&message, peer);
	message_enclose(&message, data);
	message_enclose(&message, info);
	CHECK_OK(message_exchange(&message, NETLINK_ROUTE));

	configure(&sides[1], &sides[0]);
	configure(&sides[0], &sides[1]);
	/* Asking for an interface makes the kernel act at once on its carrier. */
	for (int i = 1; i >= 0; i--) {
		node_enter(sides[i].node);
		start_netdev_message(&message, RTM_GETLINK, sides[i].netdev);
		CHECK_OK(message_exchange(&message, NETLINK_ROUTE));
	}
}

static bool has_link(const struct node *node)
{
	return node->device && link_exists(ibv_get_device_name(node->device));
}

static void add_link(const struct side *side)
{
	static unsigned int serial;
	char name[32], description[64];
	int netns = side->node->netns;

	/* A removed device keeps its name for a moment. */
	snprintf(name, sizeof(name), "rig%d_%u", getpid(), serial++);
	snprintf(description, sizeof(description), "%s,%s", name, side->address);
	node_enter(side->node);
	CHECK_OK(link_add(name, side->netdev));
	CHECK(node_find(side->node, description));
	side->node->netns = netns;
	node_enter(&near);
}

void rig_build(void)
{
	if (!near.device) {
		near.netns = open_namespace();
		far.netns = -1;
	}
	node_enter(&near);
	if (far.netns < 0)
		add_namespace();
	if (!if_nametoindex(RIG_NEAR_NETDEV))
		add_netdevs();
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		if (!has_link(sides[i].node))
			add_link(&sides[i]);
	}
}

void rig_delete_netdevs(void)
{
	struct message message;

	node_enter(&near);
	start_netdev_message(&message, RTM_DELLINK, RIG_NEAR_NETDEV);
	CHECK_OK(message_exchange(&message, NETLINK_ROUTE));
}

void rig_release_namespace(void)
{
	node_enter(&near);
	CHECK_OK(close(far.netns));
	far.netns = -1;
}

void rig_await_removal(const struct node *node)
{
	struct wait wait = {};

	while (has_link(node))
		keep_waiting(&wait, "the device to go");
}

void rig_dismantle(void)
{
	node_enter(&near);
	if (if_nametoindex(RIG_NEAR_NETDEV))
		rig_delete_netdevs();
	rig_await_removal(&near);
	rig_await_removal(&far);
}
