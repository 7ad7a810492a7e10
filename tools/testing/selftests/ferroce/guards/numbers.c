// SPDX-License-Identifier: GPL-2.0
/* Neither a new link's first QP number nor any key can be told from earlier ones. */
#include "lib/rig.h"

#include "endpoint.h"

#define LINKS 4
#define KEYS 32

/* Chance alone fails this less than once in a million runs. */
static void expect_unrelated(const char *what, const uint32_t *numbers, size_t count)
{
	size_t distinct_steps = 0;

	doing("%s", what);
	for (size_t i = 1; i < count; i++) {
		CHECK(numbers[i] != numbers[0]);
		distinct_steps += numbers[i] - numbers[i - 1] != numbers[1] - numbers[0];
	}
	CHECK_EQ(distinct_steps, count - 2);
}

static void expect_every_bit_to_vary(const char *what, const uint32_t *keys, size_t count)
{
	uint32_t varied = 0;

	doing("%s", what);
	for (size_t i = 1; i < count; i++)
		varied |= keys[i] ^ keys[0];
	CHECK_EQ(varied, UINT32_MAX);
}

static void check_later_keys(struct endpoint *end)
{
	uint32_t regions[KEYS], windows[KEYS];

	for (int i = 0; i < KEYS; i++) {
		struct ibv_mw *window = ibv_alloc_mw(far.pd, IBV_MW_TYPE_1);

		CHECK(window);
		windows[i] = window->rkey;
		CHECK_OK(ibv_dealloc_mw(window));
		buffer_register(&end->buffer, far.pd, ACCESS_ALL);
		regions[i] = end->buffer.mr->rkey;
	}
	expect_unrelated("the keys of regions", regions, KEYS);
	expect_unrelated("the keys of windows", windows, KEYS);
	expect_every_bit_to_vary("the keys of regions", regions, KEYS);
	expect_every_bit_to_vary("the keys of windows", windows, KEYS);
}

int main(void)
{
	uint32_t qp_numbers[LINKS], keys[LINKS];
	struct options options;
	struct endpoint end;

	harness_init();
	for (int i = 0; i < LINKS; i++) {
		rig_build();
		node_open(&far);
		options = default_options(IBV_QPT_RC);
		endpoint_create(&end, &far, &options);
		qp_numbers[i] = end.qp->qp_num;
		keys[i] = end.buffer.mr->rkey;
		printf("# first QP %#x, first key %#x\n", qp_numbers[i], keys[i]);
		if (!i)
			check_later_keys(&end);
		link_delete(far.device);
	}
	rig_dismantle();
	expect_unrelated("the first QP numbers", qp_numbers, LINKS);
	expect_unrelated("the first keys", keys, LINKS);
	return 0;
}
