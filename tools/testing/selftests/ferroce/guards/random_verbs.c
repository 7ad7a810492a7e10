// SPDX-License-Identifier: GPL-2.0
/*
 * Verbs in random order, with arguments that are mostly right. Any of them may
 * fail, but no byte may change that no region made writable, and in the end every
 * object must go. A seed gives the same calls again, as far as timing allows.
 */
#include "lib/control.h"

#include "work.h"

#define STEPS 3000
#define REGION_BYTES (20 * KIB)
#define TAG 0x7a67000000000000
#define PICK(array) (&(array)[random_below(ARRAY_SIZE(array))])

struct region {
	struct buffer buffer;
	bool writable;
};

static struct side {
	struct node *node;
	struct ibv_pd *pds[2];
	struct ibv_cq *cqs[3];
	struct ibv_srq *srqs[2];
	struct ibv_ah *ahs[2];
	struct ibv_mw *windows[3];
	struct region regions[5];
	struct endpoint ends[4];
} sides[2];

static const union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 } };
static unsigned long successes, failures;

static bool one_in(size_t count)
{
	return !random_below(count);
}

/* Usually @good, but now and then something near it, or anything. */
static uint64_t spoil(uint64_t good)
{
	if (!one_in(48))
		return good;
	return one_in(2) ? good + random_below(17) - 8 : random_next() >> random_below(64);
}

/* Sizes stay small, or are past every limit, so that memory does not run out. */
static uint32_t random_size(uint32_t most)
{
	return one_in(24) ? (one_in(2) ? 0 : UINT32_MAX >> random_below(8)) : 1 + random_below(most);
}

static struct ibv_pd *random_pd(struct side *side)
{
	return side->pds[one_in(24)];
}

static struct side *side_of(const struct endpoint *end)
{
	return &sides[end->node == &far];
}

static bool deregister(struct region *region)
{
	if (ibv_dereg_mr(region->buffer.mr))
		return false;
	region->buffer.mr = NULL;
	if (region->writable)
		model_accept(&region->buffer, 0, region->buffer.length);
	buffer_verify(&region->buffer);
	return true;
}

static void toggle_region(struct side *side)
{
	struct region *region = PICK(side->regions);
	struct buffer *buffer = &region->buffer;
	unsigned int access = ACCESS_ALL | IBV_ACCESS_MW_BIND;

	if (buffer->mr && (!deregister(region) || one_in(4)))
		return;
	buffer_verify(buffer);
	if (one_in(5))
		access &= one_in(2) ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND : random_next();
	buffer->iova = (uintptr_t)buffer->data;
	if (one_in(3))
		access |= IBV_ACCESS_ON_DEMAND;
	else if (one_in(3))
		buffer->iova = buffer->iova % getpagesize() + (random_next() << 16);
	region->writable = access & IBV_ACCESS_LOCAL_WRITE;
	buffer->mr = ibv_reg_mr_iova2(random_pd(side), buffer->data, buffer->length, buffer->iova,
				      access);
}

static void toggle_cq(struct side *side)
{
	struct ibv_cq **cq = PICK(side->cqs);

	if (!*cq)
		*cq = ibv_create_cq(side->node->context, random_size(500), NULL, NULL, spoil(0));
	else if (one_in(2))
		ibv_resize_cq(*cq, random_size(500));
	else if (one_in(2))
		ibv_req_notify_cq(*cq, one_in(2));
	else if (!ibv_destroy_cq(*cq))
		*cq = NULL;
}

static void toggle_srq(struct side *side)
{
	struct ibv_srq_init_attr init = {};
	struct ibv_srq **srq = PICK(side->srqs);

	init.attr.max_wr = random_size(40);
	init.attr.max_sge = 2 + random_size(4);
	init.attr.srq_limit = random_size(8);
	if (!*srq)
		*srq = ibv_create_srq(random_pd(side), &init);
	else if (one_in(2))
		ibv_modify_srq(*srq, &init.attr, random_below(4));
	else if (!ibv_destroy_srq(*srq))
		*srq = NULL;
}

static void toggle_window(struct side *side)
{
	struct ibv_mw **window = PICK(side->windows);

	if (*window)
		CHECK_OK(ibv_dealloc_mw(*window));
	*window = ibv_alloc_mw(random_pd(side), spoil(IBV_MW_TYPE_1 + one_in(2)));
}

static void toggle_address_handle(struct side *side)
{
	struct ibv_ah **ah = PICK(side->ahs);
	struct ibv_ah_attr path = endpoint_path(side->ends, one_in(6) ? &group :
							    &PICK(sides)->node->gid);

	if (*ah)
		CHECK_OK(ibv_destroy_ah(*ah));
	path.grh.traffic_class = random_next();
	*ah = ibv_create_ah(random_pd(side), &path);
}

static void destroy_qp(struct endpoint *end)
{
	if (!end->qp)
		return;
	ibv_detach_mcast(end->qp, &group, 0);
	CHECK_OK(ibv_destroy_qp(end->qp));
	end->qp = NULL;
}

static void create_qp(struct endpoint *end, enum ibv_qp_type type)
{
	struct side *side = side_of(end);
	struct ibv_qp_init_attr init = { .qp_type = type };

	destroy_qp(end);
	init.send_cq = *PICK(side->cqs);
	init.recv_cq = *PICK(side->cqs);
	init.srq = one_in(4) ? *PICK(side->srqs) : NULL;
	init.sq_sig_all = one_in(2);
	init.cap.max_send_wr = random_size(40);
	init.cap.max_recv_wr = random_size(40);
	init.cap.max_send_sge = 2 + random_size(4);
	init.cap.max_recv_sge = 2 + random_size(4);
	init.cap.max_inline_data = random_size(MAX_INLINE);
	if (init.send_cq && init.recv_cq)
		end->qp = ibv_create_qp(random_pd(side), &init);
	end->options = default_options(type);
}

static void modify(struct endpoint *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr;
	int mask = IBV_QP_STATE;

	if (!end->qp || !end->peer || !end->peer->qp)
		return;
	node_enter(end->node);
	if (state >= IBV_QPS_INIT && state <= IBV_QPS_RTS && !one_in(100))
		mask = endpoint_attributes(end, state, &attr);
	else
		endpoint_attributes(end, state, &attr);
	if (one_in(60))
		mask ^= 1 << random_below(21);
	attr.min_rnr_timer = 1 + random_below(12);
	attr.path_mtu = spoil(attr.path_mtu);
	attr.rq_psn = spoil(attr.rq_psn);
	attr.max_rd_atomic = spoil(attr.max_rd_atomic);
	attr.max_dest_rd_atomic = spoil(attr.max_dest_rd_atomic);
	ibv_modify_qp(end->qp, &attr, mask);
}

static void change_state(struct side *side)
{
	struct endpoint *end = PICK(side->ends);

	modify(end, random_below(IBV_QPS_ERR + 1));
}

/* Prefers a region that is registered in the side's usual PD. */
static struct buffer *random_buffer(struct side *side)
{
	struct buffer *buffer = &PICK(side->regions)->buffer;

	for (int i = 0; i < 3 && !(buffer->mr && buffer->mr->pd == side->pds[0]); i++)
		buffer = &PICK(side->regions)->buffer;
	return buffer;
}

/* Many ranges touch an end of their region, so that spoiling takes them past it. */
static struct ibv_sge random_range(struct side *side, uint32_t length)
{
	const struct buffer *buffer = random_buffer(side);
	size_t room = buffer->length - length;
	size_t offset = one_in(2) ? one_in(2) * room : random_below(room + 1) & ~7;
	struct ibv_sge range;

	range.addr = spoil(buffer->iova + offset);
	range.length = spoil(length);
	range.lkey = spoil(buffer->mr ? buffer->mr->lkey : 0);
	return range;
}

static void post_receives(struct endpoint *end, int count)
{
	struct ibv_sge sge[3];
	struct ibv_recv_wr wr = { .wr_id = TAG, .sg_list = sge }, *bad;

	while (end->qp && count--) {
		wr.num_sge = 1 + random_below(ARRAY_SIZE(sge));
		for (int i = 0; i < wr.num_sge; i++)
			sge[i] = random_range(side_of(end), REGION_BYTES >> random_below(3));
		if (end->qp->srq)
			ibv_post_srq_recv(end->qp->srq, &wr, &bad);
		else
			ibv_post_recv(end->qp, &wr, &bad);
	}
}

/* The two may be on one device, or even be the same. */
static void connect_two(struct side *side)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct side *other = PICK(sides);
	enum ibv_qp_type type = *PICK(types);
	enum ibv_mtu mtu = IBV_MTU_256 + random_below(5);
	struct endpoint *ends[2];

	ends[0] = PICK(side->ends);
	ends[1] = PICK(other->ends);
	for (int i = 0; i < 2; i++) {
		if (!ends[i]->qp || ends[i]->qp->qp_type != type || one_in(8))
			create_qp(ends[i], type);
		ends[i]->peer = ends[!i];
		ends[i]->options.path_mtu = mtu;
		ends[i]->options.psn = one_in(2) ? random_below(1 << 24) : 0xffffff;
		ends[i]->options.timeout = 10 + random_below(8);
		ends[i]->options.rnr_retry = random_below(8);
	}
	for (enum ibv_qp_state state = IBV_QPS_RESET; state <= IBV_QPS_RTS; state++) {
		modify(ends[0], state);
		modify(ends[1], state);
	}
	post_receives(ends[0], 8);
	post_receives(ends[1], 8);
}

static void toggle_membership(struct side *side)
{
	struct ibv_qp *qp = PICK(side->ends)->qp;

	if (qp && ibv_detach_mcast(qp, &group, 0))
		ibv_attach_mcast(qp, &group, 0);
}

static void post_binding(struct endpoint *end, struct ibv_mw *window)
{
	struct ibv_sge range = random_range(side_of(end), REGION_BYTES >> random_below(2));
	struct ibv_mw_bind bind = { .wr_id = TAG, .send_flags = IBV_SEND_SIGNALED };
	struct work work = { .wr = { .wr_id = TAG, .opcode = IBV_WR_BIND_MW } };

	for (size_t i = 0; i < ARRAY_SIZE(sides->regions); i++) {
		struct ibv_mr *mr = side_of(end)->regions[i].buffer.mr;

		if (mr && (mr->lkey == range.lkey || !bind.bind_info.mr))
			bind.bind_info = (struct ibv_mw_bind_info){ mr, range.addr, range.length };
	}
	bind.bind_info.mw_access_flags = spoil(ACCESS_REMOTE);
	if (!window || !bind.bind_info.mr || end->qp->qp_type == IBV_QPT_UD)
		return;
	if (window->type == IBV_MW_TYPE_1) {
		ibv_bind_mw(end->qp, window, &bind);
		return;
	}
	window->rkey = ibv_inc_rkey(window->rkey);
	work.wr.bind_mw.mw = window;
	work.wr.bind_mw.rkey = window->rkey;
	work.wr.bind_mw.bind_info = bind.bind_info;
	try_post(end, &work);
}

static uint32_t random_window_key(struct side *side)
{
	const struct ibv_mw *window = *PICK(side->windows);

	return spoil(window ? window->rkey : 0);
}

/* Returns the length of the request. */
static uint32_t choose_segments(struct work *work, struct side *side, bool atomic, uint32_t most)
{
	uint32_t total = 0;

	work->wr.sg_list = work->sge;
	work->wr.num_sge = atomic ? 1 : random_below(4);
	for (int i = 0; i < work->wr.num_sge; i++) {
		uint32_t length = atomic ? 8 : random_below(most / 3) >> random_below(8);

		work->sge[i] = random_range(side, length);
		/* The provider copies inline data itself. */
		if (work->wr.send_flags & IBV_SEND_INLINE)
			work->sge[i] = (struct ibv_sge){ (uintptr_t)side->regions->buffer.data, length };
		total += length;
	}
	return total;
}

static void post_request(struct endpoint *end)
{
	/* UD has the first two, and UC the first four. */
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_SEND_WITH_INV, IBV_WR_LOCAL_INV,
	};
	enum ibv_qp_type type = end->qp->qp_type;
	size_t usual = type == IBV_QPT_UD ? 2 : type == IBV_QPT_UC ? 4 : 7;
	size_t choice = random_below(one_in(12) ? ARRAY_SIZE(opcodes) : usual);
	struct side *side = side_of(end), *other = side_of(end->peer);
	struct work work = { .wr = { .wr_id = TAG, .opcode = opcodes[choice] } };
	bool atomic = choice == 5 || choice == 6;
	struct ibv_send_wr *wr = &work.wr;
	struct ibv_sge remote;

	wr->send_flags = random_below(IBV_SEND_INLINE) | (one_in(8) ? IBV_SEND_INLINE : 0);
	remote = random_range(other, choose_segments(&work, side, atomic,
						     type == IBV_QPT_UD ? 4 * KIB : REGION_BYTES));
	if (one_in(24))
		remote.lkey = random_window_key(other);
	wr->invalidate_rkey = random_window_key(wr->opcode == IBV_WR_LOCAL_INV ? side : other);
	if (type == IBV_QPT_UD) {
		wr->wr.ud.ah = *PICK(side->ahs);
		wr->wr.ud.remote_qpn = end->peer->qp && !one_in(6) ? end->peer->qp->qp_num : 0xffffff;
		wr->wr.ud.remote_qkey = spoil(QKEY);
		if (!wr->wr.ud.ah)
			return;
	} else if (atomic) {
		wr->wr.atomic.remote_addr = remote.addr;
		wr->wr.atomic.rkey = remote.lkey;
		wr->wr.atomic.compare_add = random_next();
	} else {
		wr->wr.rdma.remote_addr = remote.addr;
		wr->wr.rdma.rkey = remote.lkey;
	}
	try_post(end, &work);
}

static void post_work(struct side *side)
{
	struct endpoint *end = PICK(side->ends);

	if (!end->qp)
		return;
	post_receives(end->peer, random_below(3));
	if (one_in(12))
		post_binding(end, *PICK(side->windows));
	for (int count = random_below(4); count; count--)
		post_request(end);
}

static void poll_all(struct side *side)
{
	struct ibv_wc wc;

	for (size_t i = 0; i < ARRAY_SIZE(side->cqs); i++) {
		while (side->cqs[i] && ibv_poll_cq(side->cqs[i], 1, &wc) > 0) {
			CHECK_EQ(wc.wr_id, TAG);
			CHECK(wc.status <= IBV_WC_GENERAL_ERR);
			++*(wc.status == IBV_WC_SUCCESS ? &successes : &failures);
		}
	}
}

static const struct action {
	void (*run)(struct side *side);
	unsigned int weight;
} actions[] = {
	{ toggle_cq, 3 }, { toggle_region, 4 }, { toggle_srq, 2 }, { toggle_window, 1 },
	{ toggle_address_handle, 1 }, { toggle_membership, 1 }, { change_state, 2 },
	{ connect_two, 14 }, { post_work, 60 }, { poll_all, 12 },
};

static void take_step(void)
{
	const struct action *action = actions;
	struct side *side = PICK(sides);

	for (unsigned int lot = random_below(100); lot >= action->weight; action++)
		lot -= action->weight;
	node_enter(side->node);
	action->run(side);
}

static void open_side(struct side *side, struct node *node)
{
	*side = (struct side){ .node = node, .pds = { node_new_pd(node), node_new_pd(node) } };
	for (size_t i = 0; i < ARRAY_SIZE(side->ends); i++)
		side->ends[i].node = node;
	for (size_t i = 0; i < ARRAY_SIZE(side->regions); i++)
		buffer_map(&side->regions[i].buffer, REGION_BYTES, random_below(512) * 8);
	for (int i = 0; i < 12; i++) {
		toggle_cq(side);
		toggle_region(side);
	}
}

static void close_side(struct side *side)
{
	for (size_t i = 0; i < ARRAY_SIZE(side->windows); i++)
		CHECK(!side->windows[i] || !ibv_dealloc_mw(side->windows[i]));
	for (size_t i = 0; i < ARRAY_SIZE(side->regions); i++) {
		CHECK(!side->regions[i].buffer.mr || deregister(&side->regions[i]));
		buffer_verify(&side->regions[i].buffer);
	}
	for (size_t i = 0; i < ARRAY_SIZE(side->ahs); i++)
		CHECK(!side->ahs[i] || !ibv_destroy_ah(side->ahs[i]));
	for (size_t i = 0; i < ARRAY_SIZE(side->ends); i++)
		destroy_qp(&side->ends[i]);
	for (size_t i = 0; i < ARRAY_SIZE(side->srqs); i++)
		CHECK(!side->srqs[i] || !ibv_destroy_srq(side->srqs[i]));
	for (size_t i = 0; i < ARRAY_SIZE(side->cqs); i++)
		CHECK(!side->cqs[i] || !ibv_destroy_cq(side->cqs[i]));
	for (size_t i = 0; i < ARRAY_SIZE(side->pds); i++)
		CHECK_OK(ibv_dealloc_pd(side->pds[i]));
}

static void random_verbs(void)
{
	unsigned long seed = setting("FERROCE_SEED", 1);
	struct endpoint bystander, bystander_peer;
	long pinned;

	printf("# FERROCE_SEED=%lu\n", seed);
	pair_open(&bystander, &bystander_peer, IBV_QPT_RC);
	pinned = pinned_kib();
	random_seed(seed);
	open_side(&sides[0], &near);
	open_side(&sides[1], &far);
	for (int step = 0; step < STEPS; step++) {
		/* So that a step that timing has changed does not change all later ones. */
		random_seed(seed * STEPS + step);
		doing("step %d", step);
		take_step();
	}
	doing("the end");
	close_side(&sides[0]);
	close_side(&sides[1]);
	printf("# %lu requests succeeded and %lu failed\n", successes, failures);
	CHECK(successes && failures);
	CHECK_EQ(pinned_kib(), pinned);
	exercise(&bystander);
}

static const struct test tests[] = {
	{ "random verbs change nothing that is not granted", random_verbs },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
