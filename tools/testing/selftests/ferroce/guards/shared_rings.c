// SPDX-License-Identifier: GPL-2.0
/* What a program finds in its rings, and what it can do to them while they are in use. */
#include "lib/mappings.h"
#include "lib/stream.h"

#include <pthread.h>
#include <sys/mman.h>

#include "raw.h"

#define ROUNDS 12

/* The two CQs, then the two work queues. */
enum { FIRST_WORK_QUEUE = 2, RINGS = 4 };

static struct careless {
	struct stream stream;
	struct ring rings[RINGS];
} careless[2];

static atomic_bool stop;
static atomic_uint laps, completions;

static void expect_zero(const void *bytes, size_t from, size_t to)
{
	for (const uint8_t *byte = bytes + from; from < to; from++, byte++) {
		if (*byte)
			FAIL("byte %zu of a ring is %#x", from, *byte);
	}
}

/* Then leaves them dirty, for whoever gets their pages next. */
static void expect_clean_rings(size_t count)
{
	struct ring rings[2];

	CHECK_EQ(find_new_rings(rings, ARRAY_SIZE(rings)), count);
	for (size_t i = 0; i < count; i++) {
		size_t slots = offsetof(struct rxe_queue_buf, data);

		expect_zero(rings[i].header, offsetof(struct rxe_queue_buf, pad_1), rings[i].size);
		memset(rings[i].header->data, 0xff, rings[i].size - slots);
	}
}

static void fresh_rings_are_zero(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		uint32_t entries = 1 + random_below(300);
		struct ibv_srq_init_attr shared = { .attr = { .max_wr = entries, .max_sge = 2 } };
		struct ibv_cq *cq = node_new_cq(&near, entries);
		struct ibv_qp_init_attr init = {
			.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC,
			.cap = { .max_send_wr = entries, .max_recv_wr = entries, .max_recv_sge = 3 },
		};
		struct ibv_srq *srq;
		struct ibv_qp *qp;

		expect_clean_rings(1);
		CHECK_OK(ibv_resize_cq(cq, 2 * entries + 1));
		expect_clean_rings(1);
		srq = ibv_create_srq(near.pd, &shared);
		expect_clean_rings(1);
		shared.attr.max_wr = 2 * entries + 1;
		CHECK_OK(ibv_modify_srq(srq, &shared.attr, IBV_SRQ_MAX_WR));
		expect_clean_rings(1);
		qp = ibv_create_qp(near.pd, &init);
		expect_clean_rings(2);
		CHECK_OK(ibv_destroy_qp(qp));
		CHECK_OK(ibv_destroy_srq(srq));
		CHECK_OK(ibv_destroy_cq(cq));
	}
}

static void *map_again(struct ring ring)
{
	return mmap(NULL, ring.size, PROT_READ | PROT_WRITE, MAP_SHARED, near.context->cmd_fd,
		    ring.offset);
}

static void mapping_outlives_its_ring(void)
{
	struct ibv_cq *cq = node_new_cq(&near, 64);
	struct endpoint a, b;
	struct ring ring;
	uint8_t *kept;

	CHECK_EQ(find_new_rings(&ring, 1), 1);
	kept = map_again(ring);
	CHECK(kept != MAP_FAILED);
	CHECK(mremap(kept, ring.size, 2 * ring.size, MREMAP_MAYMOVE) == MAP_FAILED);
	CHECK_OK(ibv_destroy_cq(cq));
	CHECK(map_again(ring) == MAP_FAILED);

	/* The pages are no one else's yet. */
	memset(kept, 0, ring.size);
	for (int round = 0; round < 4; round++) {
		pair_open(&a, &b, IBV_QPT_RC);
		exercise(&a);
	}
	expect_zero(kept, 0, ring.size);
	memset(kept, 0xff, ring.size);
	exercise(&a);
}

static void create_careless(struct careless *side, struct node *node, enum ibv_qp_type type)
{
	struct options options = stream_options(type);

	*side = (struct careless){};
	options.send_cq = node_new_cq(node, 2 * STREAM_DEPTH);
	options.recv_cq = node_new_cq(node, 2 * STREAM_DEPTH);
	CHECK_EQ(find_new_rings(side->rings, FIRST_WORK_QUEUE), FIRST_WORK_QUEUE);
	endpoint_create(&side->stream.end, node, &options);
	CHECK_EQ(find_new_rings(side->rings + FIRST_WORK_QUEUE, 2), 2);
}

/* Runs until every slot of every work queue has held a good request. */
static void open_careless(enum ibv_qp_type type)
{
	struct stream *a = &careless[0].stream, *b = &careless[1].stream;
	struct wait wait = {};

	create_careless(&careless[0], &near, type);
	create_careless(&careless[1], &far, type);
	pair_connect(&a->end, &b->end);
	stream_prepare(a);
	stream_prepare(b);
	while (a->received < STREAM_DEPTH || b->received < STREAM_DEPTH ||
	       a->posted < 2 * STREAM_DEPTH || b->posted < 2 * STREAM_DEPTH) {
		if (!(stream_pump(a) | stream_pump(b)))
			keep_waiting(&wait, "traffic");
	}
}

/* The provider would crash on damaged rings, so this posts the old requests again by hand. */
static void drive(const struct careless *side)
{
	for (int i = 0; i < RINGS; i++) {
		struct rxe_queue_buf *ring = side->rings[i].header;

		if (i >= FIRST_WORK_QUEUE) {
			ring->producer_index = ring->consumer_index + 4;
		} else if (ring->consumer_index != ring->producer_index) {
			ring->consumer_index = ring->producer_index;
			completions++;
		}
	}
	raw_doorbell(side->stream.end.node->context->cmd_fd, side->stream.end.qp->handle);
}

static void *keep_driving(void *unused)
{
	for (; !stop; laps++) {
		drive(&careless[0]);
		drive(&careless[1]);
	}
	return unused;
}

/* Most damage is undone at once, so that what the driver reads twice would differ. */
static void scribble(void)
{
	const struct ring *ring = &careless[random_below(2)].rings[random_below(RINGS)];
	uint32_t *word = (uint32_t *)ring->header + random_below(ring->size / sizeof(*word));
	uint32_t before;

	if (!random_below(16))
		word = random_below(2) ? &ring->header->producer_index : &ring->header->consumer_index;
	before = __atomic_exchange_n(word, random_next() >> random_below(64), __ATOMIC_SEQ_CST);
	if (random_below(64))
		__atomic_store_n(word, before, __ATOMIC_SEQ_CST);
}

static void close_careless(struct endpoint *end)
{
	CHECK_OK(ibv_destroy_qp(end->qp));
	CHECK_OK(ibv_destroy_cq(end->send_cq));
	CHECK_OK(ibv_destroy_cq(end->recv_cq));
	model_accept(&end->buffer, 0, end->buffer.length);
	buffer_verify(&end->buffer);
}

static void scribbling_under_traffic(void)
{
	unsigned long seed = setting("FERROCE_SEED", 1);
	struct endpoint bystander, bystander_peer;
	pthread_t driver;

	printf("# FERROCE_SEED=%lu\n", seed);
	random_seed(seed);
	pair_open(&bystander, &bystander_peer, IBV_QPT_RC);
	find_new_rings(NULL, 0);
	/* Not even a lucky key reaches the bystanders from another PD. */
	near.pd = node_new_pd(&near);
	far.pd = node_new_pd(&far);

	for (int round = 0; round < ROUNDS / 3; round++) {
		struct wait wait = {};

		open_careless(variant);
		stop = false;
		completions = 0;
		CHECK_OK(pthread_create(&driver, NULL, keep_driving, NULL));
		while (completions < 8)
			keep_waiting(&wait, "requests that were posted by hand");
		for (unsigned int goal = laps + 24; laps < goal;)
			scribble();
		exercise(&bystander);
		for (int i = 0; i < 2 * RINGS; i++)
			random_fill(careless[i % 2].rings[i / 2].header, careless[i % 2].rings[i / 2].size);
		exercise(&bystander_peer);
		stop = true;
		CHECK_OK(pthread_join(driver, NULL));
		close_careless(&careless[0].stream.end);
		close_careless(&careless[1].stream.end);
	}
	exercise(&bystander);
}

static const struct test tests[] = {
	{ "new and resized rings are zero", fresh_rings_are_zero },
	{ "a mapping that outlives its ring shares no one's pages", mapping_outlives_its_ring },
	{ "scribbling under RC traffic harms no other QP", scribbling_under_traffic, IBV_QPT_RC },
	{ "scribbling under UC traffic harms no other QP", scribbling_under_traffic, IBV_QPT_UC },
	{ "scribbling under UD traffic harms no other QP", scribbling_under_traffic, IBV_QPT_UD },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
