# SPDX-License-Identifier: GPL-2.0
"""Running programs in a guest."""

import subprocess
import time
from collections.abc import Callable, Sequence

TIMEOUT = 60


class RunError(Exception):
    """A run gave no figure."""


def run(command: Sequence[str], timeout: float = TIMEOUT) -> str:
    try:
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"timed out: {' '.join(command)}") from None
    if done.returncode:
        raise RunError(f"{' '.join(command)}: {done.stdout.strip()[-400:]}")
    return done.stdout


def shell(script: str, prefix: Sequence[str] = ()) -> str:
    return run([*prefix, "sh", "-ec", script])


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 20
    while not condition():
        if time.monotonic() > deadline:
            raise RunError(f"gave up waiting for {what}")
        time.sleep(0.02)
