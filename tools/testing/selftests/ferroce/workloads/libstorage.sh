# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The kernel's RDMA services between a topology's sides, and checks of their data.

# server_step STEP NAME..., client_step STEP NAME...: see workloads/service.
server_step() {
	within 120 "${SERVER[@]}" "$TEST_DIR/workloads/service" "$SERVER_IP4" "$CLIENT_IP4" "$@"
}

client_step() {
	within 120 "${CLIENT[@]}" "$TEST_DIR/workloads/service" "$SERVER_IP4" "$CLIENT_IP4" "$@"
}

start_services() {
	server_step serve "$@"
	client_step attach "$@"
}

stop_services() {
	client_step detach "$@"
	server_step stop "$@"
}

# fio_verify PATH: writes blocks of 512 bytes to 1 MiB and reads them back.
fio_verify() {
	# fio writes the same data each time, which must not be there already.
	within 120 "${CLIENT[@]}" dd if=/dev/zero of="$1" bs=1M count=4 oflag=direct conv=notrunc
	within 120 "${CLIENT[@]}" fio --name=verify --filename="$1" --direct=1 \
		--ioengine=libaio --iodepth=8 --rw=randwrite --size=4M \
		--bssplit=512/30:4k/30:17k/25:128k/12:1m/3 \
		--verify=crc32c --verify_fatal=1 --verify_state_save=0
}

# verify_service NAME
verify_service() {
	local path
	path=$(client_step path "$1")
	fio_verify "$path"
}

# start_ledger NAME COUNT_FILE: starts a writer, whose process is then $!.
start_ledger() {
	local path
	echo 0 >"$2"
	if [ "$1" = rds ]; then
		"$TEST_DIR/workloads/ledger.py" send "$2" "$CLIENT_IP4" "$SERVER_IP4" &
	else
		path=$(client_step path "$1")
		"$TEST_DIR/workloads/ledger.py" write "$2" "$path" &
	fi
}

# ledger_reaches COUNT_FILE COUNT
ledger_reaches() {
	(($(<"$1") >= $2))
}

# Accepting an RDS connection takes rds_trans_sem and rdma_cm's lock in an order that
# lockdep reports, with any driver, and then it checks no more.
can_run_rds() {
	[ "$FERROCE_KERNEL" != debug ]
}
