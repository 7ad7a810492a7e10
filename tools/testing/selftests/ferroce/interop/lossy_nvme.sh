#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NVMe-oF between two Ferroce guests on a link that loses and reorders packets.
# peer: ferroce
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=../workloads/libstorage.sh
. "$TEST_DIR/workloads/libstorage.sh"

# netem would drop a batch whole, so it gets what each guest receives: single
# packets, which without GRO stay single.
impair() {
	"$@" sh -ec 'ethtool -K eth0 gro off
		ip link add impaired up type ifb
		tc qdisc add dev impaired root netem limit 10000 loss 1% delay 200us 200us seed 1
		tc qdisc add dev eth0 ingress
		tc filter add dev eth0 ingress matchall action mirred egress redirect dev impaired'
}

verify_through_loss() {
	local side
	verify_service nvme
	for side in on_client on_server; do
		expect_match "$($side tc -s qdisc show dev impaired)" 'dropped [1-9]'
	done
	expect_eq "$(dmesg | grep -c 'error recovery' || true)" 0 "the count of NVMe resets"
}

topology_peer 1500
impair on_client
impair on_server
check "NVMe-oF connects at 1% loss with reordering" start_services nvme
check "fio verifies, with no reset" verify_through_loss
check "NVMe-oF disconnects" stop_services nvme
