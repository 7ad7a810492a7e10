# SPDX-License-Identifier: GPL-2.0
"""Runs of flows.c, for what perftest cannot tell: fairness and the cost of QPs."""

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .commands import RunError
from .model import Run

BOTTLENECK_MBIT = 40
# The payload's share of a full WRITE packet, Ethernet header included.
PAYLOAD_SHARE = 1024 / (1024 + 58)


class Generator:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def ask(self, command: str) -> list[float]:
        assert self.process.stdin and self.process.stdout
        print(command, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer.startswith("ok"):
            raise RunError(f"flows: {command}: {answer.strip()}")
        return [float(word) for word in answer.split()[1:]]

    def time(self, command: str) -> float:
        start = time.monotonic()
        self.ask(command)
        return time.monotonic() - start


@contextmanager
def generator(how: Run) -> Iterator[Generator]:
    command = ["timeout", "600", "flows"]
    for end in how.link.client, how.link.server:
        namespace = f"/run/netns/{end.namespace}" if end.namespace else "/proc/1/ns/net"
        command += [namespace, end.device, end.gid]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        yield Generator(process)


def fairness(how: Run) -> dict[str, float]:
    seconds, size = 4 * how.length, 65536
    with generator(how) as flows:
        flows.ask("create 8")
        counts = flows.ask(f"compete {size} {seconds}")
    total = sum(counts)
    if not total:
        raise RunError("no flow completed a message")
    capacity = BOTTLENECK_MBIT * 1e6 / 8 * PAYLOAD_SHARE * seconds
    return {
        "use": 100 * total * size / capacity,
        "jain": total**2 / (len(counts) * sum(count**2 for count in counts)),
    }


def kernel_kib() -> int:
    """Memory that is neither free, nor cached on a CPU's free list, nor a program's."""
    info = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
    cpu_pages = sum(map(int, re.findall(r" count: +(\d+)", Path("/proc/zoneinfo").read_text())))
    other = sum(int(info[key]) for key in ("MemFree", "AnonPages", "Cached", "Buffers"))
    return int(info["MemTotal"]) - other - 4 * cpu_pages


def many_qps(qps: int, how: Run) -> dict[str, float]:
    def best_rate() -> float:
        seconds = 0.5 * how.length
        return max(flows.ask(f"rotate 64 {seconds}")[0] for _ in range(7)) / seconds / 1000

    with generator(how) as flows:
        flows.ask("create 8")
        few = best_rate()
        flows.ask("destroy")
        before = kernel_kib()
        create = flows.time(f"create {qps // 2}")
        memory = kernel_kib() - before
        many = best_rate()
        destroy = flows.time("destroy")
    return {
        "few": few,
        "many": many,
        "kept": 100 * many / few,
        "memory": memory / qps,
        "create": create / qps * 1e6,
        "destroy": destroy / qps * 1e6,
    }
