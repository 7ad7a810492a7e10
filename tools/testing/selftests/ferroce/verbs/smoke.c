// SPDX-License-Identifier: GPL-2.0
/* A little of every kind of traffic, for the tests that vary the network. */
#include "lib/work.h"

static void both_ways(void)
{
	struct endpoint a, b;

	pair_open(&a, &b, variant);
	exercise(&a);
	exercise(&b);
}

static const struct test tests[] = {
	{ "RC moves data both ways", both_ways, IBV_QPT_RC },
	{ "UC moves data both ways", both_ways, IBV_QPT_UC },
	{ "UD moves data both ways", both_ways, IBV_QPT_UD },
};

int main(int argc, char **argv)
{
	return RUN_TESTS(argc, argv, tests);
}
