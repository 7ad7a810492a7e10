// SPDX-License-Identifier: GPL-2.0
/* SEND, WRITE and READ in every shape, on each QP type that has them. */
#include "lib/work.h"

/* Ordered so that each QP type has a prefix of the list. */
static const enum ibv_wr_opcode opcodes[] = {
	IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
	IBV_WR_RDMA_READ,
};

static struct endpoint a, b;

static int opcode_count(enum ibv_qp_type type)
{
	return type == IBV_QPT_RC ? 5 : type == IBV_QPT_UC ? 4 : 2;
}

static void transfer_each_way(uint32_t length)
{
	if (a.options.type == IBV_QPT_UD && length > mtu_bytes(a.options.path_mtu))
		return;
	for (int i = 0; i < opcode_count(a.options.type); i++)
		transfer(&a, opcodes[i], random_below(4096), random_below(4096), length);
}

static void transfer_around_packet_boundaries(void)
{
	uint32_t mtu = mtu_bytes(a.options.path_mtu);
	const uint32_t lengths[] = {
		1, 2, 3, 4, 61, mtu - 1, mtu, mtu + 1, 2 * mtu, 2 * mtu + 2, 3 * mtu - 1, 9 * mtu,
	};

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		transfer_each_way(lengths[i]);
}

static void datagram_lengths(void)
{
	pair_open(&a, &b, IBV_QPT_UD);
	transfer_around_packet_boundaries();
}

static void every_path_mtu(void)
{
	struct options options = default_options(variant);

	CHECK_EQ(options.path_mtu, IBV_MTU_4096);
	for (options.path_mtu = IBV_MTU_256; options.path_mtu <= IBV_MTU_4096; options.path_mtu++) {
		pair_open_with(&a, &b, &options);
		transfer_around_packet_boundaries();
	}
}

static void zero_length(void)
{
	struct work work;

	pair_open(&a, &b, variant);
	transfer_each_way(0);
	for (int i = 0; i < opcode_count(variant); i++) {
		doing("opcode %d with one empty SGE and no valid remote key", opcodes[i]);
		work_init(&work, &a, opcodes[i], 0, 0, 0);
		work.wr.num_sge = 1;
		if (variant != IBV_QPT_UD) {
			work.wr.wr.rdma.rkey = 0;
			work.wr.wr.rdma.remote_addr = 0;
		}
		perform(&a, &work);
	}
}

static void long_messages(void)
{
	struct options options = default_options(IBV_QPT_RC);

	options.buffer_length = 2 * MIB;
	options.path_mtu = variant;
	pair_open_with(&a, &b, &options);
	transfer_each_way(MIB + 4321);
}

static void inline_data(void)
{
	static const uint32_t lengths[] = { 1, 63, MAX_INLINE };
	struct work work;

	pair_open(&a, &b, variant);
	for (int i = 0; i < opcode_count(variant) && opcodes[i] != IBV_WR_RDMA_READ; i++) {
		for (size_t j = 0; j < ARRAY_SIZE(lengths); j++) {
			doing("opcode %d, %u bytes", opcodes[i], lengths[j]);
			work_init(&work, &a, opcodes[i], random_below(4096), 9, lengths[j]);
			work.wr.send_flags |= IBV_SEND_INLINE;
			work.sge[0].lkey = 0;
			perform(&a, &work);
		}
	}
}

static void inline_data_is_taken_at_once(void)
{
	struct options options = default_options(IBV_QPT_RC);
	struct work work;

	/* Two packets, sent again and again until there is a receive. */
	options.path_mtu = IBV_MTU_256;
	pair_open_with(&a, &b, &options);
	work_init(&work, &a, IBV_WR_SEND, 0, 0, MAX_INLINE);
	work.wr.send_flags |= IBV_SEND_INLINE;
	post(&a, &work);
	model_copy(&b.buffer, 0, &a.buffer, 0, MAX_INLINE);
	buffer_refill(&a.buffer, 0, MAX_INLINE);
	post_receive(&b, 1, 0, MAX_INLINE);
	EXPECT_SUCCESS(b.recv_cq, 1);
	pair_verify(&a, &b);
}

/* Entries of uneven length, some empty, that run backwards through the buffer. */
static uint32_t uneven_list(struct ibv_sge *sge, const struct buffer *buffer, uint32_t longest)
{
	size_t slot = buffer->length / MAX_SGE;
	uint32_t total = 0;

	for (int i = 0; i < MAX_SGE; i++) {
		uint32_t length = i % 7 == 3 ? 0 : 1 + random_below(longest);

		sge[i] = buffer_sge(buffer, (MAX_SGE - 1 - i) * slot + random_below(64), length);
		total += length;
	}
	return total;
}

static void gather_lists(void)
{
	struct work work;

	pair_open(&a, &b, variant);
	for (int round = 0; round < 4; round++) {
		for (int i = 0; i < opcode_count(variant); i++) {
			doing("opcode %d, round %d", opcodes[i], round);
			work_init(&work, &a, opcodes[i], 0, random_below(1000), 1);
			uneven_list(work.sge, &a.buffer, variant == IBV_QPT_UD ? 100 : 1900);
			work.wr.num_sge = MAX_SGE;
			perform(&a, &work);
		}
	}
}

static void scatter_lists(void)
{
	uint32_t header = variant == IBV_QPT_UD ? GRH_BYTES : 0;
	struct ibv_sge sge[MAX_SGE];

	pair_open(&a, &b, variant);
	for (int round = 0; round < 8; round++) {
		/* Short entries split the network header of a datagram, too. */
		uint32_t room = uneven_list(sge, &b.buffer, header ? 30 : 1900);
		uint32_t total = room - round * 11, done = 0;

		post_receive_list(&b, round, sge, MAX_SGE);
		post_simple(&a, IBV_WR_SEND, round, 0, total - header);
		EXPECT_SUCCESS(a.send_cq, round);
		CHECK_EQ(EXPECT_SUCCESS(b.recv_cq, round).byte_len, total);
		for (int i = 0; i < MAX_SGE; i++) {
			size_t offset = sge[i].addr - b.buffer.iova;

			for (uint32_t j = 0; j < sge[i].length && done < total; j++, done++) {
				b.buffer.model[offset + j] = done < header ?
					b.buffer.data[offset + j] : a.buffer.model[done - header];
			}
		}
		pair_verify(&a, &b);
	}
}

static void psn_wrap(void)
{
	struct options options = default_options(variant);

	options.path_mtu = IBV_MTU_256;
	pair_open_with(&a, &b, &options);
	for (int i = 0; i < opcode_count(variant); i++) {
		for (int before = 1; before <= 4; before++) {
			/* Reconnecting moves the PSN on by 0x10000. */
			a.options.psn = 0xff0000 - before;
			pair_reconnect(&a, &b);
			transfer(&a, opcodes[i], 0, 0, 4 * 256);
			transfer(&a, opcodes[i], 1, 2, 300);
		}
	}
}

static void self_connection(void)
{
	struct options options = default_options(variant);

	endpoint_create(&a, &near, &options);
	pair_connect(&a, &a);
	for (int i = 0; i < opcode_count(variant); i++)
		transfer(&a, opcodes[i], 1, 32 * KIB, variant == IBV_QPT_UD ? 200 : 20000);
}

/* Equal lengths let packets of different messages share a batch. */
static void posted_lists(void)
{
	enum { COUNT = 24, SLOT = 2600 };
	uint32_t header = variant == IBV_QPT_UD ? GRH_BYTES : 0;
	static struct work works[COUNT];

	pair_open(&a, &b, variant);
	for (int round = 0; round < 6; round++) {
		buffer_refill(&a.buffer, 0, a.buffer.length);
		for (int i = 0; i < COUNT; i++) {
			uint32_t length = round % 2 ? 1 + random_below(SLOT - GRH_BYTES) : 64;

			work_init(&works[i], &a, IBV_WR_SEND_WITH_IMM, i * SLOT, 0, length);
			works[i].wr.wr_id = i;
			works[i].wr.imm_data = i;
			works[i].wr.next = i + 1 < COUNT ? &works[i + 1].wr : NULL;
			post_receive(&b, i, i * SLOT, SLOT);
			model_copy(&b.buffer, i * SLOT + header, &a.buffer, i * SLOT, length);
		}
		post(&a, works);
		for (int i = 0; i < COUNT; i++) {
			struct ibv_wc wc = EXPECT_SUCCESS(b.recv_cq, i);

			CHECK_EQ(wc.imm_data, i);
			CHECK_EQ(wc.byte_len, header + works[i].sge[0].length);
			model_accept(&b.buffer, i * SLOT, header);
			EXPECT_SUCCESS(a.send_cq, i);
		}
		pair_verify(&a, &b);
	}
}

static void mixed_pipeline_both_ways(void)
{
	enum { COUNT = 32, SLOT = 16 * KIB };
	struct options options = default_options(IBV_QPT_RC);

	options.buffer_length = 2 * COUNT * SLOT;
	options.path_mtu = IBV_MTU_1024;
	options.reads = 4;
	pair_open_with(&a, &b, &options);
	for (int i = 0; i < 2 * COUNT; i++) {
		enum ibv_wr_opcode opcode = opcodes[2 * random_below(3)];
		struct endpoint *end = i % 2 ? &b : &a;
		uint32_t length = random_below(SLOT);
		size_t at = i * SLOT;

		if (opcode == IBV_WR_SEND)
			post_receive(end->peer, i, at, SLOT);
		if (opcode == IBV_WR_RDMA_READ)
			model_copy(&end->buffer, at, &end->peer->buffer, at, length);
		else
			model_copy(&end->peer->buffer, at, &end->buffer, at, length);
		post_simple(end, opcode, i, at, length);
	}
	for (int i = 0; i < 2 * COUNT; i++)
		EXPECT_SUCCESS(i % 2 ? b.send_cq : a.send_cq, i);
	pair_verify(&a, &b);
}

static void outstanding_reads(void)
{
	enum { COUNT = 2 * MAX_READS, SLOT = 250 };
	struct options options = default_options(IBV_QPT_RC);
	static struct work works[COUNT];

	options.reads = variant;
	options.cap.max_send_wr = COUNT;
	pair_open_with(&a, &b, &options);
	for (int i = 0; i < COUNT; i++) {
		work_init(&works[i], &a, IBV_WR_RDMA_READ, i * SLOT, i * SLOT, SLOT);
		works[i].wr.next = i + 1 < COUNT ? &works[i + 1].wr : NULL;
	}
	post(&a, works);
	for (int i = 0; i < COUNT; i++)
		EXPECT_SUCCESS(a.send_cq, i * SLOT);
	model_copy(&a.buffer, 0, &b.buffer, 0, COUNT * SLOT);
	pair_verify(&a, &b);
}

static void selective_signaling(void)
{
	struct options options = default_options(IBV_QPT_RC);
	struct work work;

	options.signal_all = variant;
	pair_open_with(&a, &b, &options);
	/* Enough requests to go round the ring several times. */
	for (int i = 0; i < 320; i++) {
		work_init(&work, &a, IBV_WR_RDMA_WRITE, i * 100, i * 100, 100);
		if (i % 16 != 15)
			work.wr.send_flags = 0;
		post(&a, &work);
		if (options.signal_all || work.wr.send_flags)
			EXPECT_SUCCESS(a.send_cq, i * 100);
	}
	expect_no_completion(a.send_cq);
	model_copy(&b.buffer, 0, &a.buffer, 0, 320 * 100);
	pair_verify(&a, &b);
}

static const struct test tests[] = {
	{ "RC lengths at every path MTU", every_path_mtu, IBV_QPT_RC },
	{ "UC lengths at every path MTU", every_path_mtu, IBV_QPT_UC },
	{ "UD lengths", datagram_lengths },
	{ "RC zero length", zero_length, IBV_QPT_RC },
	{ "UC zero length", zero_length, IBV_QPT_UC },
	{ "UD zero length", zero_length, IBV_QPT_UD },
	{ "RC long messages at path MTU 1024", long_messages, IBV_MTU_1024 },
	{ "RC long messages at path MTU 4096", long_messages, IBV_MTU_4096 },
	{ "RC inline data", inline_data, IBV_QPT_RC },
	{ "UC inline data", inline_data, IBV_QPT_UC },
	{ "UD inline data", inline_data, IBV_QPT_UD },
	{ "inline data is taken when posted", inline_data_is_taken_at_once },
	{ "RC uneven lists of 32 SGEs", gather_lists, IBV_QPT_RC },
	{ "UC uneven lists of 32 SGEs", gather_lists, IBV_QPT_UC },
	{ "UD uneven lists of 32 SGEs", gather_lists, IBV_QPT_UD },
	{ "RC receives of 32 SGEs", scatter_lists, IBV_QPT_RC },
	{ "UC receives of 32 SGEs", scatter_lists, IBV_QPT_UC },
	{ "UD receives of 32 SGEs", scatter_lists, IBV_QPT_UD },
	{ "RC PSN wrap", psn_wrap, IBV_QPT_RC },
	{ "UC PSN wrap", psn_wrap, IBV_QPT_UC },
	{ "RC QP connected to itself", self_connection, IBV_QPT_RC },
	{ "UC QP connected to itself", self_connection, IBV_QPT_UC },
	{ "UD QP sending to itself", self_connection, IBV_QPT_UD },
	{ "RC requests posted in lists", posted_lists, IBV_QPT_RC },
	{ "UC requests posted in lists", posted_lists, IBV_QPT_UC },
	{ "UD requests posted in lists", posted_lists, IBV_QPT_UD },
	{ "mixed requests in flight both ways", mixed_pipeline_both_ways },
	{ "many READs, one at a time", outstanding_reads, 1 },
	{ "many READs, 128 at a time", outstanding_reads, MAX_READS },
	{ "unsignaled requests leave no completion", selective_signaling, false },
	{ "sq_sig_all signals every request", selective_signaling, true },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
