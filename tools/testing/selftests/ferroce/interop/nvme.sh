#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NVMe-oF each way between this guest and stock rxe.
# length: long
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=../workloads/libstorage.sh
. "$TEST_DIR/workloads/libstorage.sh"

verify_nvme() {
	start_services nvme
	verify_service nvme
	stop_services nvme
}

topology_peer 1500
check "NVMe-oF with rxe as the target" verify_nvme
swap_sides
check "NVMe-oF with rxe as the host" verify_nvme
