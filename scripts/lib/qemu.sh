# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# Starts and stops the guests of scripts/vm, whose variables it reads. Guest a
# runs the command; guest b is its peer.

BOOTED='ferroce-vm: booted'
KERNEL_PROBLEM=$(without_comments "$TOP/scripts/guest/kernel-problems" | paste -sd '|')
guests=()

accelerator() {
	if [ "$arch" = amd64 ] && grep -qwE 'vmx|svm' /proc/cpuinfo && [ -w /dev/kvm ]; then
		echo kvm
	else
		echo tcg
	fi
}

# Prints the emulator and its options for the guest's kind of machine.
machine() {
	case $arch/$FERROCE_ACCEL in
	amd64/kvm) echo qemu-system-x86_64 -M q35 -accel kvm -cpu host ;;
	# With ERMS the kernel copies with string instructions, which emulate slowly.
	amd64/tcg) echo qemu-system-x86_64 -M q35 -accel tcg,thread=multi -cpu max,-erms,-fsrm ;;
	arm64/tcg) echo qemu-system-aarch64 -M virt -accel tcg,thread=multi -cpu neoverse-n1 ;;
	esac
}

# An emulated guest reads the host's TSC. Left to measure its rate on a busy host,
# it can be wrong tenfold, and so then is its clock.
tsc_argument() {
	[ "$arch/$FERROCE_ACCEL/$(uname -m)" = amd64/tcg/x86_64 ] || return 0
	awk '$1 == "bogomips" { printf "tsc_early_khz=%d", $3 * 500; exit }' /proc/cpuinfo
}

start_guest() {
	local guest=$1 boot=${system:-$CACHE/kernel/$kernel} grace=60 i args serial=ttyS0
	[ "$arch" = amd64 ] || serial=ttyAMA0
	local cmdline="console=$serial quiet panic=-1 oops=panic tsc=reliable no_timer_check"
	cmdline+=" $(tsc_argument) log_buf_len=4M net.ifnames=0 ferroce_guest=$guest $append"
	[ "$kernel" = stock ] || grace=400

	mkdir "$run/$guest"
	mkfifo "$run/$guest"/{stdout,stderr}
	read -ra args < <(machine)
	args+=(
		-smp 2 -m "$memory" -nodefaults -display none -nic none -no-reboot
		-kernel "$boot/vmlinuz" -initrd "$boot/initramfs" -append "$cmdline"
		-serial "file:$run/$guest/console"
		-virtfs "local,path=$run,mount_tag=vm,security_model=none"
		-device virtio-serial-pci
	)
	if [ -n "$system" ]; then
		args+=(-virtfs "local,path=$system/root,mount_tag=system,security_model=none,readonly=on")
	else
		args+=(
			-drive "file=$CACHE/disk.img,format=raw,if=virtio,snapshot=on"
			-drive "file=$boot/modules.img,format=raw,if=virtio,snapshot=on"
		)
	fi
	for i in "${!shares[@]}"; do
		args+=(-virtfs "local,path=${shares[i]},mount_tag=share$i,security_model=none,multidevs=remap")
	done
	for i in stdout stderr; do
		args+=(-chardev "file,id=$i,path=$run/$guest/$i" -device "virtserialport,chardev=$i,name=$i")
	done
	# Link 0 is for tests. Link 1 carries commands, whatever is done to link 0.
	for i in ${peer:+0 1}; do
		local role=server=on
		[ "$guest" = a ] || role=server=off,reconnect-ms=100
		args+=(
			-netdev "stream,id=link$i,$role,addr.type=unix,addr.path=$run/link$i"
			-device "virtio-net-pci,netdev=link$i,romfile=,mac=52:54:00:00:0$i:0$guest"
		)
	done

	cat "$run/$guest/stdout" &
	cat "$run/$guest/stderr" >&2 &
	# Holding the pipes open ends both cats even if QEMU never starts.
	"$TOP/scripts/lib/enter-root" env TMPDIR="$run" \
		timeout --foreground -k 5 $((timeout + grace)) "${args[@]}" \
		</dev/null 3>"$run/$guest/stdout" 4>"$run/$guest/stderr" &
	guests+=($!)
}

# Fails if a guest hangs before it has loaded the driver. On a busy host, an
# emulated CPU now and then loses its timer while booting.
await_boot() {
	local guest deadline=$((SECONDS + 240))
	[ "$kernel" = stock ] || deadline=$((deadline + 360))
	for guest in a ${peer:+b}; do
		until grep -qas "$BOOTED" "$run/$guest/console"; do
			kill -0 "${guests[@]}" 2>/dev/null || return 0
			! grep -qas 'INFO: rcu_.* stall' "$run/$guest/console" || return 1
			[ $SECONDS -lt $deadline ] || return 1
			sleep 1
		done
	done
}

run_guests() {
	local attempt
	for attempt in 1 2 3; do
		start_guest a
		[ -z "$peer" ] || start_guest b
		if await_boot || [ $attempt = 3 ]; then break; fi
		progress "a guest hung while booting; starting again"
		stop_guests
		wait
		guests=()
		rm -r "$run/a" ${peer:+"$run/b"}
	done
	wait "${guests[0]}" || true
	if [ -e "$run/a/finished" ]; then
		touch "$run/stop"
	else
		stop_guests
	fi
	wait
	guests=()
}

stop_guests() {
	[ ${#guests[@]} = 0 ] || kill "${guests[@]}" 2>/dev/null || true
}
