#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# timeout: 900
# The verbs between two namespaces, with real packets.

# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=lib_verbs.sh
. "$TEST_DIR/lib_verbs.sh"

topology_veth
# Not the defaults, so that a constant cannot pass for the route's hop limit.
on_client bash -c "echo 33 >/proc/sys/net/ipv4/ip_default_ttl &&
	echo 44 | tee /proc/sys/net/ipv6/conf/{all,$CLIENT_NETDEV}/hop_limit" >/dev/null

check_traffic 4 "${TRAFFIC_PROGRAMS[@]}" headers rings
check_programs 6 transfer datagram multicast headers
check "the programs left no object behind" wait_until 10 no_user_objects
