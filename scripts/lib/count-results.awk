# SPDX-License-Identifier: GPL-2.0
# Prints how many cases of a KTAP log passed, failed and were skipped. A case
# with subtests counts only if it failed while none of them did.

/^ *(not )?ok [0-9]/ {
	depth = match($0, /[^ ]/)
	is_parent = depth < previous_depth
	previous_depth = depth
	if ($1 == "not") {
		if (!is_parent || !subtest_failed)
			failed++
		subtest_failed = 1
	} else if (!is_parent) {
		if (toupper($0) ~ /# SKIP/)
			skipped++
		else
			passed++
	}
	if (depth == 1)
		subtest_failed = 0
}

END { print passed + 0, failed + 0, skipped + 0 }
