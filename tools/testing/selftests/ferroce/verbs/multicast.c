// SPDX-License-Identifier: GPL-2.0
/* Multicast groups. The near end sends; members are on the far end. */
#include "lib/work.h"

#include <arpa/inet.h>


#define MULTICAST_QPN 0xffffff

static struct endpoint sender, members[3];
static union ibv_gid group;

static union ibv_gid group_number(uint8_t number)
{
	union ibv_gid gid;

	inet_pton(AF_INET6, node_is_ipv4(&near) ? "::ffff:239.1.2.0" : "ff15::1234:0", &gid);
	gid.raw[15] = number;
	return gid;
}

static void open_group(void)
{
	struct ibv_ah_attr path;

	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		pair_open(&sender, &members[i], IBV_QPT_UD);
	group = group_number(3);
	node_enter(&near);
	path = endpoint_path(&sender, &group);
	sender.ah = ibv_create_ah(near.pd, &path);
	CHECK(sender.ah);
	node_enter(&far);
}

static void join(struct endpoint *end)
{
	CHECK_OK(ibv_attach_mcast(end->qp, &group, 0));
}

static void leave(struct endpoint *end)
{
	CHECK_OK(ibv_detach_mcast(end->qp, &group, 0));
}

static void expect_datagram(struct endpoint *end)
{
	struct ibv_wc wc = EXPECT_SUCCESS(end->recv_cq, 1);

	CHECK_EQ(wc.byte_len, GRH_BYTES + 500);
	CHECK_EQ(wc.src_qp, sender.qp->qp_num);
	model_accept(&end->buffer, 0, GRH_BYTES);
	model_copy(&end->buffer, GRH_BYTES, &sender.buffer, 1000, 500);
}

/* Exactly the members in the bit mask @expected get one copy each. */
static void send_to_group(unsigned int expected)
{
	struct work work;

	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		post_receive(&members[i], 1, 0, 1000);
		post_receive(&members[i], 1, 0, 1000);
	}
	buffer_refill(&sender.buffer, 1000, 500);
	work_init(&work, &sender, IBV_WR_SEND, 1000, 0, 500);
	work.wr.wr.ud.remote_qpn = MULTICAST_QPN;
	post(&sender, &work);
	EXPECT_SUCCESS(sender.send_cq, 0);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		doing("member %zu of the mask %#x", i, expected);
		if (expected & 1 << i)
			expect_datagram(&members[i]);
		expect_no_completion(members[i].recv_cq);
		buffer_verify(&members[i].buffer);
	}
}

/* Whether the IP stack has joined, which is what makes it send IGMP and MLD reports. */
static bool is_announced(void)
{
	bool ipv4 = node_is_ipv4(&far), found = false;
	FILE *file = fopen(ipv4 ? "/proc/net/igmp" : "/proc/net/igmp6", "r");
	char wanted[33], line[256];
	uint32_t address;

	memcpy(&address, &group.raw[12], sizeof(address));
	sprintf(wanted, "%08X", address);
	for (int i = 0; !ipv4 && i < 16; i++)
		sprintf(wanted + 2 * i, "%02x", group.raw[i]);
	CHECK(file);
	while (fgets(line, sizeof(line), file))
		found |= !!strstr(line, wanted);
	fclose(file);
	return found;
}

static void await_announced(bool announced)
{
	struct wait wait = {};

	while (is_announced() != announced)
		keep_waiting(&wait, announced ? "the IP join" : "the IP leave");
}

static void reaches_the_members(void)
{
	union ibv_gid other = group_number(4);

	open_group();
	join(&members[0]);
	join(&members[2]);
	CHECK_OK(ibv_attach_mcast(members[1].qp, &other, 0));
	send_to_group(0b101);
}

static void joins_are_counted(void)
{
	open_group();
	join(&members[0]);
	join(&members[1]);
	join(&members[1]);
	send_to_group(0b011);
	leave(&members[0]);
	send_to_group(0b010);
	leave(&members[1]);
	send_to_group(0);
	CHECK_EQ(ibv_detach_mcast(members[1].qp, &group, 0), EINVAL);
	join(&members[2]);
	send_to_group(0b100);
}

static void announced_until_the_last_leaves(void)
{
	open_group();
	/* The tests before this one exited as members. */
	await_announced(false);
	join(&members[0]);
	join(&members[1]);
	await_announced(true);
	leave(&members[0]);
	settle();
	CHECK(is_announced());
	leave(&members[1]);
	await_announced(false);
}

static void sender_hears_itself(void)
{
	open_group();
	join(&sender);
	join(&members[0]);
	post_receive(&sender, 1, 0, 1000);
	post_receive(&sender, 1, 0, 1000);
	send_to_group(0b001);
	expect_datagram(&sender);
	expect_no_completion(sender.recv_cq);
	buffer_verify(&sender.buffer);
}

static void many_groups(void)
{
	open_group();
	/* More than one socket may join by default. */
	for (int number = 100; number < 200; number++) {
		union ibv_gid other = group_number(number);

		CHECK_OK(ibv_attach_mcast(members[0].qp, &other, 0));
	}
	join(&members[0]);
	send_to_group(0b001);
}

static void misuse(void)
{
	struct endpoint a, b;

	open_group();
	pair_open(&a, &b, IBV_QPT_RC);
	CHECK_EQ(ibv_attach_mcast(b.qp, &group, 0), EINVAL);
	CHECK_EQ(ibv_attach_mcast(members[0].qp, &far.gid, 0), EINVAL);
	join(&members[0]);
	CHECK_EQ(ibv_destroy_qp(members[0].qp), EBUSY);
	leave(&members[0]);
	CHECK_OK(ibv_destroy_qp(members[0].qp));
}

static const struct test tests[] = {
	{ "a datagram reaches the members and no others", reaches_the_members },
	{ "joins are counted", joins_are_counted },
	{ "a group is announced until its last member leaves", announced_until_the_last_leaves },
	{ "a sender that is a member hears itself once", sender_hears_itself },
	{ "a hundred groups", many_groups },
	{ "misuse is refused", misuse },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
