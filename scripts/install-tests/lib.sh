# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# The selftests' cases and assertions, for tests that run on the host.

set -eEu -o pipefail
# shellcheck source=../lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib/common.sh"
# shellcheck source=../../tools/testing/selftests/ferroce/lib/ktap.sh
. "$SELFTESTS/lib/ktap.sh"

KSFT_SKIP=4
# What the make that started the test was told is not meant for those it starts.
unset MAKEFLAGS MAKELEVEL

# The host's kernel is not under test, and its log is not ours to clear.
ktap_kernel_is_quiet() {
	true
}

ktap_begin() {
	TEST_TMP=$(mktemp -d)
	echo "KTAP version 1"
	trap 'ktap_trace $? "$BASH_COMMAND"' ERR
	trap ktap_end EXIT
}
