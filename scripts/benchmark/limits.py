# SPDX-License-Identifier: GPL-2.0
"""How fast the guest's kernel copies and checksums, which bounds any driver."""

import contextlib
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path

from .commands import run

BLOCK = 1 << 20


def best_speed(process_block: Callable[[], object]) -> float:
    def speed() -> float:
        start = time.perf_counter()
        for _ in range(8):
            process_block()
        return 8 / (time.perf_counter() - start)

    return max(speed() for _ in range(15))


def measure_limits() -> dict[str, float]:
    """Returns MiB/s. The CRC's is missing if the kernel offers it to no program."""
    data = bytearray(b"x" * BLOCK)
    with open(os.memfd_create("copy"), "r+b", buffering=0) as file:
        file.write(data)
        limits = {"copy": best_speed(lambda: os.preadv(file.fileno(), [data], 0))}
    run(["modprobe", "algif_hash"])
    with contextlib.suppress(OSError):
        # By default, programs may use only a few algorithms, and CRC-32 is not one.
        Path("/proc/sys/crypto/af_alg_restrict").write_text("0")
    with contextlib.suppress(OSError), socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET) as alg:
        alg.bind(("hash", "crc32"))
        with alg.accept()[0] as crc:
            limits["crc"] = best_speed(lambda: crc.sendall(data))
    return limits
