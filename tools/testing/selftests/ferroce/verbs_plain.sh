#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# timeout: 900
# The verbs with the fast paths switched off.

# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=lib_verbs.sh
. "$TEST_DIR/lib_verbs.sh"

reload_driver batching=0 one_copy=0
topology_veth
check_programs 4 transfer datagram ordering headers counters
check_programs 6 smoke
topology_single
check_traffic 4 "${TRAFFIC_PROGRAMS[@]}"

reload_driver extensions=0
topology_veth
check_programs 4 smoke retry
