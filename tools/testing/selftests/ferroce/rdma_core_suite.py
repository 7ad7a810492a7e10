# SPDX-License-Identifier: GPL-2.0
"""Runs rdma-core's Python suite and prints a KTAP line for each of its tests.

usage: rdma_core_suite.py SUITE_DIRECTORY PASS_LIST [SUITE_OPTION...]

The tests named in PASS_LIST must be there and must not be skipped.
"""

import importlib
import os
import signal
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path

TEST_SECONDS = 60 * int(os.environ.get("FERROCE_TIMEOUT_SCALE", "1"))


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for member in suite:
        if isinstance(member, unittest.TestSuite):
            yield from cases(member)
        else:
            yield member


def load(directory: Path, options: list[str]) -> dict[str, unittest.TestCase]:
    sys.path[:0] = [str(directory), str(directory.parent)]
    sys.argv[1:] = options
    importlib.import_module("args_parser").parser.parse_args()
    suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module("tests"))
    return {case.id().removeprefix("tests."): case for case in cases(suite)}


def comment(text: str) -> None:
    for line in text.splitlines():
        print(f"# {line}")


def report(number: int, name: str, case: unittest.TestCase, required: bool) -> bool:
    result = unittest.TestResult()
    unittest.TestSuite([case]).run(result)
    for _, trace in result.errors + result.failures:
        comment(trace)
    passed = result.wasSuccessful()
    directive = ""
    if passed and result.skipped:
        reason = " ".join(result.skipped[0][1].split())
        if required:
            comment(f"passes on rxe, but was skipped: {reason}")
            passed = False
        else:
            directive = f" # SKIP {reason}"
    print(f"{'ok' if passed else 'not ok'} {number} {name}{directive}", flush=True)
    return passed


def run(number: int, name: str, case: unittest.TestCase, required: bool) -> bool:
    """Runs a test in a child, which ends before pyverbs can crash in its destructors."""
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        signal.alarm(TEST_SECONDS)
        os._exit(0 if report(number, name, case, required) else 1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        comment(f"ended by {signal.Signals(-status).name}")
        print(f"not ok {number} {name}")
    return status == 0


def main() -> int:
    directory, pass_list, *options = sys.argv[1:]
    lines = Path(pass_list).read_text().splitlines()
    required = {line for line in lines if line and not line.startswith("#")}
    tests = load(Path(directory), options)

    print(f"KTAP version 1\n1..{len(tests)}")
    results = [
        run(number, name, case, name in required)
        for number, (name, case) in enumerate(tests.items(), 1)
    ]
    missing = sorted(required - tests.keys())
    for name in missing:
        comment(f"the suite no longer has {name}")
    return 0 if all(results) and not missing else 1


if __name__ == "__main__":
    sys.exit(main())
