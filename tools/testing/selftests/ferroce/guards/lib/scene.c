// SPDX-License-Identifier: GPL-2.0
#include "scene.h"

#include "stand_in.h"

/* Needs a pad. */
#define TAIL_BYTES 61
#define BUFFER_BYTES (16 * KIB)
#define RIGHTS (ACCESS_REMOTE | IBV_ACCESS_FLUSH_GLOBAL)

static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
static struct endpoint ends[ARRAY_SIZE(types)], *current;
static struct stand_in peers[ARRAY_SIZE(types)];
static struct tally expected;
static uint8_t message[8 * KIB];

struct endpoint *scene_end(enum ibv_qp_type type)
{
	return &ends[type == IBV_QPT_RC ? 0 : type == IBV_QPT_UC ? 1 : 2];
}

/* A new QP number at the card sets late packets of the last scene apart. */
static void connect_afresh(struct endpoint *end)
{
	static uint32_t card_qp = 0x100;
	struct stand_in *peer = &peers[end - ends];

	endpoint_reset(end);
	peer->qp.qp_num = ++card_qp;
	peer->end.node = &card;
	/* Half of the messages wrap the PSN. */
	peer->end.options.psn = random_below(2) ? PSN_MASK : random_below(PSN_MASK);
	stand_in_connect(end, peer);
}

void scene_init(void)
{
	card_open();
	random_fill(message, sizeof(message));
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct options options = default_options(types[i]);

		options.buffer_length = BUFFER_BYTES;
		options.path_mtu = IBV_MTU_256;
		options.access = RIGHTS;
		options.timeout = 0;
		if (types[i] == IBV_QPT_RC)
			options.send_ops = IBV_QP_EX_WITH_ATOMIC_WRITE | IBV_QP_EX_WITH_FLUSH;
		endpoint_create(&ends[i], &near, &options);
		buffer_register(&ends[i].buffer, near.pd,
				RIGHTS | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
		connect_afresh(&ends[i]);
	}
	read_counters(&near, &expected);
}

void scene_receive(struct datagram *datagram)
{
	card_receive(current->peer->qp->qp_num, datagram);
}

static uint32_t message_length(struct kind kind)
{
	if (kind.parts & HAS_OPERAND)
		return sizeof(uint64_t);
	return kind.place == ONLY ? TAIL_BYTES : 2 * PATH_MTU + TAIL_BYTES;
}

static unsigned int index_in_message(struct kind kind)
{
	return kind.place == ONLY ? 0 : kind.place;
}

struct packet scene_packet(uint8_t opcode)
{
	const struct endpoint *end = scene_end(type_of(opcode));
	struct kind kind = kind_of(opcode);
	struct packet packet = {
		.opcode = opcode,
		.syndrome = SYNDROME_ACK,
		.qp = end->qp->qp_num,
		.psn = is_response(opcode) ? end->options.psn : end->peer->options.psn,
		.qkey = QKEY,
		.key = end->buffer.mr->rkey,
		.address = end->buffer.iova + TARGET,
		.length = message_length(kind),
		.operand = random_next(),
		.compare = buffer_word(&end->buffer, TARGET),
		.payload = message + index_in_message(kind) * PATH_MTU,
	};

	if (kind.parts & HAS_PAYLOAD)
		packet.payload_length = kind.place < LAST ? PATH_MTU : TAIL_BYTES;
	/* This one names the next PSN that its sender expects. */
	if (opcode == SELECTIVE_ACKNOWLEDGE)
		packet.psn++;
	return packet;
}

static uint32_t bind_window(void)
{
	struct ibv_mw *window = ibv_alloc_mw(near.pd, IBV_MW_TYPE_2);
	struct work work = { .wr = { .opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED } };

	CHECK(window);
	work.wr.bind_mw.mw = window;
	work.wr.bind_mw.rkey = ibv_inc_rkey(window->rkey);
	work.wr.bind_mw.bind_info = (struct ibv_mw_bind_info){
		current->buffer.mr, current->buffer.iova, 8, IBV_ACCESS_REMOTE_READ,
	};
	post(current, &work);
	EXPECT_SUCCESS(current->send_cq, 0);
	return work.wr.bind_mw.rkey;
}

static void post_request_answered_by(struct kind kind)
{
	enum ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE;
	struct datagram request;

	if (kind.operation != ACK)
		opcode = kind.operation == READ_RESPONSE ? IBV_WR_RDMA_READ :
							   IBV_WR_ATOMIC_FETCH_AND_ADD;
	post_simple(current, opcode, 0, TARGET, message_length(kind));
	scene_receive(&request);
}

struct packet scene_open_abruptly(uint8_t opcode)
{
	struct kind kind = kind_of(opcode);
	struct packet packet;

	current = scene_end(type_of(opcode));
	connect_afresh(current);
	buffer_refill(&current->buffer, TARGET, RECEIVE_BYTES);
	post_receive(current, 0, TARGET, RECEIVE_BYTES);
	if (is_response(opcode))
		post_request_answered_by(kind);
	packet = scene_packet(opcode);
	if (kind.parts & HAS_INVALIDATE)
		packet.key = bind_window();
	return packet;
}

struct packet scene_open(uint8_t opcode)
{
	struct packet packet = scene_open_abruptly(opcode);
	struct kind kind = kind_of(opcode);
	uint8_t first = kind.operation == SEND ? SEND_FIRST :
			kind.operation == WRITE ? WRITE_FIRST : RESPONSE_FIRST;

	for (unsigned int i = 0; i < index_in_message(kind); i++) {
		struct packet earlier = scene_packet((opcode & SERVICE_MASK) | (first + i));

		earlier.psn = packet.psn++;
		expect_accepted(&earlier);
	}
	return packet;
}

void send_packet(const struct packet *packet)
{
	struct datagram datagram;

	packet_encode(packet, &datagram);
	card_send(&datagram);
}

const struct datagram *expect_response(uint8_t opcode, uint32_t psn, uint8_t syndrome)
{
	static struct datagram response;

	do
		scene_receive(&response);
	while (!is_response(response.bytes[BTH_OPCODE]));
	CHECK_EQ(response.bytes[BTH_BYTES], syndrome);
	CHECK_EQ(response.bytes[BTH_OPCODE], opcode);
	CHECK_EQ(big_endian(response.bytes + BTH_PSN, 3), psn & PSN_MASK);
	return &response;
}

static void expect_answer(const struct packet *request)
{
	enum operation operation = kind_of(request->opcode).operation;
	uint8_t opcode = operation <= WRITE ? ACKNOWLEDGE :
			 operation == ATOMIC ? ATOMIC_ACKNOWLEDGE : RESPONSE_ONLY;
	const uint8_t *data = expect_response(opcode, request->psn, SYNDROME_ACK)->bytes +
			      BTH_BYTES + 4;

	if (operation == READ)
		CHECK_OK(memcmp(data, current->buffer.model + TARGET, request->length));
	if (operation == ATOMIC)
		CHECK_EQ(big_endian(data, sizeof(uint64_t)), request->compare);
}

static void model_packet(const struct packet *packet)
{
	struct kind kind = kind_of(packet->opcode);
	struct buffer *buffer = &current->buffer;
	size_t header = kind.parts & HAS_DETH ? GRH_BYTES : 0;

	model_accept(buffer, TARGET, header);
	memcpy(buffer->model + TARGET + header + index_in_message(kind) * PATH_MTU,
	       packet->payload, packet->payload_length);
	if (packet->opcode == FETCH_ADD)
		model_set_word(buffer, TARGET, packet->compare + packet->operand);
	else if (kind.operation == ATOMIC_WRITE)
		model_set_word(buffer, TARGET, htobe64(packet->operand));
	else if (kind.parts & HAS_OPERAND)
		model_set_word(buffer, TARGET, packet->operand);
}

void expect_accepted(const struct packet *packet)
{
	struct kind kind = kind_of(packet->opcode);
	struct wait wait = {};

	send_packet(packet);
	if (kind.operation == CONGESTION)
		expect_counted("rp_cnp_handled", 1);
	if (is_request(packet->opcode) && current->options.type == IBV_QPT_RC)
		expect_answer(packet);
	if (kind.place >= LAST && (kind.operation == SEND || kind.parts & HAS_IMMEDIATE))
		EXPECT_SUCCESS(current->recv_cq, 0);
	if (kind.place >= LAST && is_response(packet->opcode))
		EXPECT_SUCCESS(current->send_cq, 0);
	model_packet(packet);
	while (!has_arrived(current->buffer.data + TARGET, current->buffer.model + TARGET,
			    RECEIVE_BYTES))
		keep_waiting(&wait, "a good packet to be placed");
	expect_dropped(NULL, 0);
}

static bool counts_drops(const char *name)
{
	return !strncmp(name, "drop_", strlen("drop_"));
}

void expect_counted(const char *counter, unsigned int count)
{
	uint64_t goal = counter ? *tally_entry(&expected, counter) += count : 0;
	struct wait wait = {};
	struct tally now;

	for (;;) {
		read_counters(&near, &now);
		for (size_t i = 0; i < now.count; i++) {
			uint64_t excess = now.entries[i].value - expected.entries[i].value;

			if (counts_drops(now.entries[i].name) && (int64_t)excess > 0)
				FAIL("%s is %lu too high; expected %u of %s", now.entries[i].name,
				     excess, count, counter ?: "any");
		}
		if (!counter || *tally_entry(&now, counter) >= goal)
			return;
		keep_waiting(&wait, counter);
	}
}

void expect_dropped(const char *counter, unsigned int count)
{
	struct ibv_wc wc;

	expect_counted(counter, count);
	CHECK_EQ(ibv_poll_cq(current->send_cq, 1, &wc), 0);
	CHECK_EQ(ibv_poll_cq(current->recv_cq, 1, &wc), 0);
	verify_memory();
}

uint64_t accept_counters(void)
{
	struct tally before = expected;
	uint64_t drops = 0;

	read_counters(&near, &expected);
	for (size_t i = 0; i < expected.count; i++) {
		if (counts_drops(expected.entries[i].name))
			drops += expected.entries[i].value - before.entries[i].value;
	}
	return drops;
}

void verify_memory(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		buffer_verify(&ends[i].buffer);
}
