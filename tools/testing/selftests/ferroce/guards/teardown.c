// SPDX-License-Identifier: GPL-2.0
/*
 * Takes something away under traffic, round after round. The victim is on the far
 * device; its peer, the survivor, is on the near one or on the same. Each round
 * runs in a process of its own, whose exit must leave no object behind.
 */
#include "lib/rig.h"
#include "lib/stand_in.h"
#include "lib/stream.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum memory { PINNED, ON_DEMAND, IMPLICIT };

struct shape {
	enum ibv_qp_type type;
	bool one_device;
	enum memory memory;
	bool shared_receives;
};

/* The rounds take these in turn. */
static const struct shape shapes[] = {
	{ IBV_QPT_RC, false, PINNED },
	{ IBV_QPT_RC, true, PINNED },
	{ IBV_QPT_RC, false, ON_DEMAND, true },
	{ IBV_QPT_RC, true, ON_DEMAND, true },
	{ IBV_QPT_UC, false, PINNED },
	{ IBV_QPT_UC, true, PINNED },
	{ IBV_QPT_UD, false, PINNED },
	{ IBV_QPT_UD, true, PINNED, true },
};

struct pair {
	struct stream victim;
	struct stream survivor;
};

static struct pair pairs[2];
static struct stream *const victim = &pairs[0].victim, *const survivor = &pairs[0].survivor;
static struct stream *streams[] = {
	&pairs[0].survivor, &pairs[0].victim, &pairs[1].survivor, &pairs[1].victim,
};

static unsigned long round_number;

static struct shape shape_of(unsigned long number)
{
	return shapes[number % ARRAY_SIZE(shapes)];
}

static struct shape paged_shape(void)
{
	return (struct shape){ IBV_QPT_RC, round_number & 1, round_number & 2 ? IMPLICIT : ON_DEMAND };
}

static void register_memory(struct endpoint *end, enum memory memory)
{
	unsigned int access = ACCESS_ALL | IBV_ACCESS_ON_DEMAND;

	if (memory == ON_DEMAND) {
		buffer_register(&end->buffer, end->node->pd, access);
	} else if (memory == IMPLICIT) {
		CHECK_OK(ibv_dereg_mr(end->buffer.mr));
		end->buffer.mr = ibv_reg_mr(end->node->pd, NULL, SIZE_MAX, access);
		CHECK(end->buffer.mr);
	}
}

static void create_victim(struct stream *stream, struct shape shape)
{
	struct ibv_srq_init_attr shared = { .attr = { .max_wr = STREAM_DEPTH, .max_sge = 1 } };
	struct options options = stream_options(shape.type);

	if (shape.shared_receives) {
		options.srq = ibv_create_srq(far.pd, &shared);
		CHECK(options.srq);
	}
	endpoint_create(&stream->end, &far, &options);
	register_memory(&stream->end, shape.memory);
	/* One that sends soon fails by itself, and then its peer gets no further. */
	stream->passive = random_below(2);
}

static void create_survivor(struct stream *stream, struct shape shape)
{
	struct options options = stream_options(shape.type);

	endpoint_create(&stream->end, shape.one_device ? &far : &near, &options);
	stream->varying = true;
}

static void open_pair(struct pair *pair, struct shape shape)
{
	create_victim(&pair->victim, shape);
	create_survivor(&pair->survivor, shape);
	pair_connect(&pair->victim.end, &pair->survivor.end);
	stream_prepare(&pair->victim);
	stream_prepare(&pair->survivor);
}

static bool flows(const struct stream *stream)
{
	CHECK_EQ(stream->failed, 0);
	return stream->received > 1 && (stream->passive || stream->sent > 4);
}

static void pause_at_random(void)
{
	usleep(random_below(2000));
}

static void start_traffic(size_t pair_count)
{
	struct wait wait = {};

	pump_start(streams, 2 * pair_count);
	for (size_t i = 0; i < pair_count; i++) {
		while (!flows(&pairs[i].victim))
			keep_waiting(&wait, "traffic");
		CHECK_EQ(pairs[i].survivor.failed, 0);
	}
	pause_at_random();
}

/* The stream's memory, at @view, has been withdrawn: nothing may write or read it any more. */
static void poison(uint8_t *view)
{
	memset(view, POISON, STREAM_BYTES);
}

static void expect_untouched(const struct pair *pair, const uint8_t *view)
{
	const uint8_t *peer = pair->survivor.end.buffer.data;

	if (view[0] != POISON || memcmp(view, view + 1, STREAM_BYTES - 1))
		FAIL("memory was written after it had been withdrawn");
	if (memchr(peer + AREA_WRITTEN * AREA_BYTES, POISON, 2 * AREA_BYTES))
		FAIL("memory was read after it had been withdrawn");
}

static void expect_withdrawn(uint8_t *view)
{
	poison(view);
	await_passes(survivor);
	pump_stop();
	expect_untouched(pairs, view);
}

static void connect_through(int channel, struct stream *stream)
{
	static struct stand_in peer;

	peer = stand_in_for(&stream->end);
	CHECK_EQ(write(channel, &peer, sizeof(peer)), sizeof(peer));
	CHECK_EQ(read(channel, &peer, sizeof(peer)), sizeof(peer));
	stand_in_connect(&stream->end, &peer);
	stream_prepare(stream);
	/* Neither sends before the other is ready. */
	CHECK_EQ(write(channel, "", 1), 1);
	CHECK_EQ(read(channel, &(char){ 0 }, 1), 1);
}

static _Noreturn void run_until_killed(int channel, struct shape shape)
{
	struct wait wait = {};

	node_open(&far);
	create_victim(victim, shape);
	connect_through(channel, victim);
	pump_start(streams + 1, 1);
	while (!flows(victim))
		keep_waiting(&wait, "traffic");
	CHECK_EQ(write(channel, "", 1), 1);
	/* The signal finds this thread in some verb. */
	for (;;) {
		struct ibv_mr *mr = ibv_reg_mr(far.pd, victim->end.buffer.data, KIB, ACCESS_ALL);

		if (mr)
			ibv_dereg_mr(mr);
		CHECK_OK(ibv_destroy_cq(node_new_cq(&far, 1)));
	}
}

static void kill_program(void)
{
	struct shape shape = shape_of(round_number);
	struct node *node = shape.one_device ? &far : &near;
	int channel[2], status;
	uint64_t objects;
	pid_t child;

	CHECK_OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel));
	objects = count_objects(&far);
	child = start_child();
	close(channel[!child]);
	if (!child)
		run_until_killed(channel[0], shape);

	node_open(node);
	create_survivor(survivor, shape);
	connect_through(channel[1], survivor);
	pump_start(streams, 1);
	CHECK_EQ(read(channel[1], &(char){ 0 }, 1), 1);
	pause_at_random();
	CHECK_OK(kill(child, SIGKILL));
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	if (!shape.one_device)
		await_objects(&far, objects);
	await_passes(survivor);
}

static void destroy_queue_pair(void)
{
	struct endpoint *end = &victim->end;
	struct wait wait = {};
	struct ibv_wc wc;

	open_pair(pairs, shape_of(round_number));
	pump_start(streams, 1);
	while (!flows(victim)) {
		if (!stream_pump(victim))
			keep_waiting(&wait, "traffic");
	}
	CHECK_OK(ibv_destroy_qp(end->qp));
	poison(end->buffer.data);
	while (ibv_poll_cq(end->send_cq, 1, &wc) || ibv_poll_cq(end->recv_cq, 1, &wc))
		;
	await_passes(survivor);
	pump_stop();
	expect_untouched(pairs, end->buffer.data);
	CHECK_EQ(ibv_poll_cq(end->send_cq, 1, &wc), 0);
	CHECK_EQ(ibv_poll_cq(end->recv_cq, 1, &wc), 0);
}

static void deregister(void)
{
	open_pair(pairs, shape_of(round_number));
	start_traffic(1);
	CHECK_OK(ibv_dereg_mr(victim->end.buffer.mr));
	expect_withdrawn(victim->end.buffer.data);
}

static void unmap(void)
{
	const int protection = PROT_READ | PROT_WRITE;
	int fd = memfd_create("victim", 0);
	uint8_t *view, *data;

	/* A second mapping shows what becomes of the pages. */
	CHECK_OK(ftruncate(fd, STREAM_BYTES));
	view = mmap(NULL, STREAM_BYTES, protection, MAP_SHARED, fd, 0);
	CHECK(view != MAP_FAILED);
	open_pair(pairs, paged_shape());
	data = victim->end.buffer.data;
	CHECK(mmap(data, STREAM_BYTES, protection, MAP_SHARED | MAP_FIXED, fd, 0) == data);
	start_traffic(1);
	CHECK_OK(munmap(data, STREAM_BYTES));
	expect_withdrawn(view);
}

static void await_more_traffic(void)
{
	unsigned int goal = survivor->sent + 2 * survivor->kinds;
	struct wait wait = {};

	while (survivor->sent < goal) {
		CHECK_EQ(survivor->failed + victim->failed, 0);
		keep_waiting(&wait, "traffic to go on");
	}
}

static void fork_program(void)
{
	struct buffer *buffer = &victim->end.buffer;
	int channel[2];
	pid_t child;

	open_pair(pairs, paged_shape());
	CHECK_OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel));
	start_traffic(1);
	child = start_child();
	close(channel[!child]);
	if (!child) {
		model_accept(buffer, 0, buffer->length);
		CHECK_EQ(write(channel[0], "", 1), 1);
		CHECK_EQ(read(channel[0], &(char){ 0 }, 1), 0);
		buffer_verify(buffer);
		_exit(EXIT_SUCCESS);
	}
	CHECK_EQ(read(channel[1], &(char){ 0 }, 1), 1);
	await_more_traffic();
	close(channel[1]);
	await_success(child);

	/* The parent's own copy must be the one that is still being written. */
	memset(buffer->data + AREA_WRITTEN * AREA_BYTES, POISON, AREA_BYTES);
	for (struct wait wait = {};
	     memchr(buffer->data + AREA_WRITTEN * AREA_BYTES, POISON, AREA_BYTES);)
		keep_waiting(&wait, "a WRITE to reach the parent");
}

static void remove_device(void (*removal)(void), bool both)
{
	struct ibv_port_attr port;

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		open_pair(&pairs[i], shape_of(ARRAY_SIZE(pairs) * round_number + i));
	start_traffic(ARRAY_SIZE(pairs));
	removal();
	rig_await_removal(&far);
	if (both)
		rig_await_removal(&near);
	CHECK_EQ(ibv_query_port(far.context, PORT, &port), EIO);

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		poison(pairs[i].victim.end.buffer.data);
	await_passes(survivor);
	pump_stop();
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		expect_untouched(&pairs[i], pairs[i].victim.end.buffer.data);
	if (!both)
		CHECK_OK(ibv_dereg_mr(survivor->end.buffer.mr));
	CHECK_EQ(pinned_kib(), 0);
}

static void delete_far_link(void)
{
	link_delete(far.device);
}

static void delete_link(void)
{
	remove_device(delete_far_link, false);
}

static void delete_netdev(void)
{
	remove_device(rig_delete_netdevs, true);
}

static void delete_namespace(void)
{
	remove_device(rig_release_namespace, true);
}

/* Adding the next link loads it again. */
static void unload_module(void)
{
	remove_device(module_unload, true);
}

static const struct test kinds[] = {
	{ "kill", kill_program },
	{ "destroy", destroy_queue_pair },
	{ "deregister", deregister },
	{ "munmap", unmap },
	{ "fork", fork_program },
	{ "link", delete_link },
	{ "netdev", delete_netdev },
	{ "namespace", delete_namespace },
	{ "module", unload_module },
};

static void run_round(const struct test *kind)
{
	struct node *nodes[] = { &near, &far };
	uint64_t objects[ARRAY_SIZE(nodes)];
	pid_t child;

	doing("round %lu of %s", round_number, kind->name);
	rig_build();
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
		objects[i] = count_objects(nodes[i]);

	child = start_child();
	if (!child) {
		alarm(6 * PATIENCE_SECONDS);
		random_seed(round_number);
		/* The process to be killed must share no context with its parent. */
		if (kind->run != kill_program) {
			node_open(&near);
			node_open(&far);
		}
		kind->run();
		_exit(EXIT_SUCCESS);
	}
	if (kind->run == delete_namespace)
		rig_release_namespace();
	await_success(child);

	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		if (link_exists(ibv_get_device_name(nodes[i]->device)))
			await_objects(nodes[i], objects[i]);
	}
}

static const struct test *find_kind(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!strcmp(kinds[i].name, name))
			return &kinds[i];
	}
	FAIL("no kind of round is named %s", name);
}

int main(int argc, char **argv)
{
	unsigned long first;

	harness_init();
	if (argc < 3) {
		fprintf(stderr, "usage: %s ROUNDS KIND...\n", argv[0]);
		return 2;
	}
	first = setting("FERROCE_SEED", 0);
	rig_build();
	/* For stream_options(), in a process that opens only one of the nodes. */
	near.port.active_mtu = IBV_MTU_4096;
	far.port.active_mtu = IBV_MTU_4096;
	for (int i = 2; i < argc; i++) {
		for (round_number = first; round_number < first + atol(argv[1]); round_number++)
			run_round(find_kind(argv[i]));
	}
	rig_dismantle();
	return 0;
}
