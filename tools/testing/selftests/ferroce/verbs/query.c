// SPDX-License-Identifier: GPL-2.0
/* Every way of asking a device about itself. */
#include "lib/endpoint.h"

#include <net/if.h>

#define RXE_VENDOR_ID 0xffffff
#define PHYS_STATE_LINK_UP 5

static void identity(void)
{
	CHECK_EQ(near.limits.vendor_id, RXE_VENDOR_ID);
	CHECK_EQ(near.limits.phys_port_cnt, 1);
	CHECK_EQ(near.device->node_type, IBV_NODE_CA);
	CHECK_EQ(near.device->transport_type, IBV_TRANSPORT_IB);
	CHECK(near.limits.node_guid);
	CHECK(near.limits.sys_image_guid);
	CHECK_EQ(ibv_get_device_guid(near.device), near.limits.node_guid);
	CHECK(near.device == far.device || near.limits.node_guid != far.limits.node_guid);
	CHECK(near.context->num_comp_vectors >= 1);
	CHECK(strstr(node_sysfs(&near, "node_desc"), "Ferroce"));
}

static void limits(void)
{
	const struct ibv_device_attr *attr = &near.limits;

	CHECK_EQ(attr->max_sge, MAX_SGE);
	CHECK_EQ(attr->max_sge_rd, MAX_SGE);
	CHECK_EQ(attr->max_qp_rd_atom, MAX_READS);
	CHECK_EQ(attr->max_qp_init_rd_atom, MAX_READS);
	CHECK(attr->max_res_rd_atom >= MAX_READS);
	CHECK(attr->page_size_cap & getpagesize());
	CHECK(attr->max_mr_size >= 1ULL << 40);
	CHECK(attr->max_pkeys >= near.port.pkey_tbl_len);

	/* No lower than rxe's. */
	CHECK(attr->max_qp >= (1 << 20) - 16);
	CHECK(attr->max_qp_wr >= 1 << 20);
	CHECK(attr->max_cq >= 1 << 20);
	CHECK(attr->max_pd >= 1 << 20);
	CHECK(attr->max_mr >= (1 << 19) - 1);
	CHECK(attr->max_mw >= (1 << 19) - 1);
	CHECK(attr->max_ah >= (1 << 15) - 1);
	CHECK(attr->max_srq >= (1 << 20) - 0x20001);
	CHECK(attr->max_srq_wr >= 1 << 20);
	CHECK(attr->max_srq_sge >= 27);
	CHECK(attr->max_mcast_grp >= 8192);
	CHECK(attr->max_mcast_qp_attach >= 56);
	CHECK(attr->max_total_mcast_qp_attach >= 8192 * 56);

	CHECK(attr->max_cqe > 1 << 20);
}

static void capabilities(void)
{
	unsigned int wanted = IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |
			      IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
			      IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SRQ_RESIZE |
			      IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW |
			      IBV_DEVICE_MEM_WINDOW_TYPE_2B;

	CHECK_EQ(near.limits.device_cap_flags & wanted, wanted);
	CHECK_EQ(near.limits.device_cap_flags & IBV_DEVICE_XRC, 0);
	CHECK(near.limits.atomic_cap != IBV_ATOMIC_NONE);
}

static void extended_attributes(void)
{
	struct ibv_device_attr_ex attr;

	memset(&attr, 0xff, sizeof(attr));
	CHECK_OK(ibv_query_device_ex(near.context, NULL, &attr));
	CHECK_EQ(attr.orig_attr.node_guid, near.limits.node_guid);
	CHECK_EQ(attr.orig_attr.max_cqe, near.limits.max_cqe);
	CHECK_EQ((uint32_t)attr.device_cap_flags_ex, near.limits.device_cap_flags);
	CHECK(attr.device_cap_flags_ex & IB_UVERBS_DEVICE_FLUSH_GLOBAL);
	CHECK(attr.device_cap_flags_ex & IB_UVERBS_DEVICE_ATOMIC_WRITE);
	CHECK_EQ(attr.phys_port_cnt_ex, 1);

	CHECK_EQ(attr.completion_timestamp_mask, 0);
	CHECK_EQ(attr.hca_core_clock, 0);
	CHECK_EQ(attr.tso_caps.max_tso, 0);
	CHECK_EQ(attr.rss_caps.supported_qpts, 0);
	CHECK_EQ(attr.rss_caps.max_rwq_indirection_tables, 0);
	CHECK_EQ(attr.max_wq_type_rq, 0);
	CHECK_EQ(attr.packet_pacing_caps.supported_qpts, 0);
	CHECK_EQ(attr.raw_packet_caps, 0);
	CHECK_EQ(attr.tm_caps.max_num_tags, 0);
	CHECK_EQ(attr.cq_mod_caps.max_cq_count, 0);
	CHECK_EQ(attr.max_dm_size, 0);
	CHECK_EQ(attr.pci_atomic_caps.fetch_add, 0);
	CHECK_EQ(attr.xrc_odp_caps, 0);
}

static void port(void)
{
	struct ibv_port_attr attr;

	memset(&attr, 0xff, sizeof(attr));
	CHECK_OK(ibv_query_port(near.context, PORT, &attr));
	CHECK_EQ(attr.state, IBV_PORT_ACTIVE);
	CHECK_EQ(attr.phys_state, PHYS_STATE_LINK_UP);
	CHECK_EQ(attr.link_layer, IBV_LINK_LAYER_ETHERNET);
	CHECK_EQ(attr.max_mtu, IBV_MTU_4096);
	CHECK_EQ(attr.gid_tbl_len, 1024);
	CHECK_EQ(attr.max_msg_sz, 1U << 31);
	CHECK_EQ(attr.lid, 0);
	CHECK_EQ(attr.port_cap_flags2, 0);
	CHECK(attr.port_cap_flags & IBV_PORT_CM_SUP);
	CHECK(attr.pkey_tbl_len >= 1);
	CHECK(attr.active_speed && attr.active_width);

	CHECK_EQ(ibv_query_port(near.context, 0, &attr), EINVAL);
	CHECK_EQ(ibv_query_port(near.context, PORT + 1, &attr), EINVAL);
}

static void pkeys(void)
{
	__be16 pkey;

	CHECK_OK(ibv_query_pkey(near.context, PORT, 0, &pkey));
	CHECK_EQ(pkey, 0xffff);
	CHECK_EQ(ibv_get_pkey_index(near.context, PORT, pkey), 0);
	CHECK(ibv_query_pkey(near.context, PORT, near.port.pkey_tbl_len, &pkey));
}

static void check_gid_in_sysfs(const struct ibv_gid_entry *entry)
{
	unsigned int index = entry->gid_index;
	char text[48], *end = text;

	for (int i = 0; i < 16; i += 2)
		end += sprintf(end, ":%02x%02x", entry->gid.raw[i], entry->gid.raw[i + 1]);
	CHECK_OK(strcmp(node_sysfs(&near, "ports/1/gids/%u", index), text + 1));
	CHECK_OK(strcmp(node_sysfs(&near, "ports/1/gid_attrs/types/%u", index), "RoCE v2"));
	CHECK_EQ(if_nametoindex(node_sysfs(&near, "ports/1/gid_attrs/ndevs/%u", index)),
		 entry->ndev_ifindex);
}

static void gids(void)
{
	struct ibv_gid_entry table[32], entry;
	ssize_t count = ibv_query_gid_table(near.context, table, ARRAY_SIZE(table), 0);
	bool found = false;
	union ibv_gid gid;

	node_enter(&near);
	for (ssize_t i = 0; i < count; i++) {
		CHECK_EQ(table[i].port_num, PORT);
		CHECK_EQ(table[i].gid_type, IBV_GID_TYPE_ROCE_V2);
		CHECK_OK(ibv_query_gid_ex(near.context, PORT, table[i].gid_index, &entry, 0));
		CHECK_OK(memcmp(&entry, &table[i], sizeof(entry)));
		CHECK_OK(ibv_query_gid(near.context, PORT, entry.gid_index, &gid));
		CHECK_OK(memcmp(&gid, &entry.gid, sizeof(gid)));
		check_gid_in_sysfs(&entry);
		found |= !memcmp(&gid, &near.gid, sizeof(gid));
	}
	CHECK(found);
	CHECK_EQ(ibv_query_gid_ex(near.context, PORT, 1023, &entry, 0), ENODATA);
	CHECK_EQ(ibv_query_gid_ex(near.context, PORT, 1024, &entry, 0), EINVAL);
}

static const struct test tests[] = {
	{ "identity", identity },
	{ "limits", limits },
	{ "capabilities", capabilities },
	{ "extended attributes are true, or zero when absent", extended_attributes },
	{ "port", port },
	{ "P_Key table", pkeys },
	{ "all views of the GID table agree", gids },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
