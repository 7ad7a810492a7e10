// SPDX-License-Identifier: GPL-2.0
/*
 * Runs every operation on every QP type against a second copy of itself, in
 * both roles and at each path MTU, and checks the data and the completions.
 *
 * Usage: exchange listen|connect DEVICE LOCAL_ADDRESS PEER_ADDRESS [no-flush] [MTU...]
 */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exchange.h"

char current_step[128] = "set-up";
static char current_qp[32] = "no QP";

void fail(const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "%s, %s: ", current_qp, current_step);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	exit(EXIT_FAILURE);
}

static enum ibv_mtu parse_mtu(const char *text)
{
	for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++)
		if (atoi(text) == 128 << mtu)
			return mtu;
	fail("%s is not a path MTU", text);
}

static unsigned int run_qp_types(struct endpoint *end, enum ibv_mtu mtu, bool listening)
{
	static const struct {
		enum ibv_qp_type type;
		const char *name;
	} types[] = { { IBV_QPT_RC, "RC" }, { IBV_QPT_UC, "UC" }, { IBV_QPT_UD, "UD" } };
	unsigned int checked = 0;

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		snprintf(current_qp, sizeof(current_qp), "%s at MTU %d", types[i].name, 128 << mtu);
		strcpy(current_step, "connecting");
		endpoint_connect(end, types[i].type, mtu);
		checked += run_operations(end, listening);
		checked += run_operations(end, !listening);
		strcpy(current_step, "disconnecting");
		endpoint_disconnect(end);
	}
	return checked;
}

int main(int argc, char **argv)
{
	struct endpoint end = {};
	unsigned int checked = 0;
	int first_mtu = 5;
	bool listening;

	expect(argc >= 5, "usage: exchange listen|connect DEVICE LOCAL PEER [no-flush] [MTU...]");
	listening = !strcmp(argv[1], "listen");
	if (argc > first_mtu && !strcmp(argv[first_mtu], "no-flush")) {
		end.without_flush = true;
		first_mtu++;
	}
	endpoint_open(&end, argv[2], argv[3]);
	end.channel = channel_open(argv[3], argv[4], listening);

	for (int i = first_mtu; i < argc; i++)
		checked += run_qp_types(&end, parse_mtu(argv[i]), listening);
	if (argc == first_mtu)
		for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++)
			checked += run_qp_types(&end, mtu, listening);

	printf("%u operations checked\n", checked);
	return EXIT_SUCCESS;
}
