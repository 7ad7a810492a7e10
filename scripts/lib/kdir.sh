# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For the scripts that build and install on a user's machine, which need neither
# root nor the test environment. $kdir is the kernel's build tree.

kdir=${1:?name the build tree of a kernel}

# refuse CAUSE REMEDY...
refuse() {
	printf 'ferroce: error: %s\n' "$1" >&2
	printf '  %s\n' "${@:2}" >&2
	exit 1
}

# option NAME: prints the value of CONFIG_NAME, if it is set.
option() {
	sed -n "s/^CONFIG_$1=//p" "$kdir/include/config/auto.conf"
}

# Prints, for example, 7.3.8.
kernel_version() {
	sed -En 's/^#define LINUX_VERSION_(MAJOR|PATCHLEVEL|SUBLEVEL) //p' \
		"$kdir/include/generated/uapi/linux/version.h" | paste -sd.
}
