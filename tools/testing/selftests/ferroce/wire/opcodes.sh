#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Tools that share no code with the driver read packets of every opcode.
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=libcapture.sh
. "$TEST_DIR/wire/libcapture.sh"
# shellcheck source=../interop/libexchange.sh
. "$TEST_DIR/interop/libexchange.sh"

exchange_over_both_families() {
	exchange_over 4 256
	exchange_over 6 256
}

topology_veth 9000
check "capture every operation" capture exchange_over_both_families
check "the capture has every opcode, on IPv4 and IPv6" check_capture every-opcode
check "tshark dissects every packet" check_capture tshark
check "scapy computes the same ICRC for every packet" check_capture scapy
