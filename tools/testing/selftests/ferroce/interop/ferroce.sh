#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Verbs between two guests that both run Ferroce.
# peer: ferroce
# timeout: 600
# length: long
# shellcheck source=../lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=libexchange.sh
. "$TEST_DIR/interop/libexchange.sh"

check_exchanges "$DRIVER"
