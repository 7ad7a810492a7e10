# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# The systems of scripts/install-tests, which are apart from the toolchain root.

CLEAN_SYSTEM=$CACHE/systems/clean

# What scripts/guest/init and rping need.
GUEST_PACKAGES=(busybox-static ibverbs-providers iproute2 kmod procps rdmacm-utils)

apt_install() {
	in_root apt-get install -y --no-install-recommends "$@"
	in_root apt-get clean
}

# The signed image often lags behind the source, so this takes the unsigned one.
make_clean_system() {
	local newest release version
	mkdir -p "${ROOT%/*}"
	bootstrap_root
	in_root apt-get update
	newest=$(newest_kernel)
	read -r release version <<<"$newest"
	apt_install "${GUEST_PACKAGES[@]}" "linux-base/$SUITE-backports" \
		linux-{binary-unsigned,modules}-"$release=$version"
	in_root depmod "$release"
}

# make_bootable DIRECTORY RELEASE: readies DIRECTORY/root for `scripts/vm --system`.
make_bootable() (
	cp "$1/root/lib/modules/$2/vmlinuz.unsigned" "$1/vmlinuz"
	make_initramfs "$1" system-init "$1/root" -d "$1/root" -S "$2" virtio_pci virtio_console overlay
)
