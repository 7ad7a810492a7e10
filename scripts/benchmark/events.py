# SPDX-License-Identifier: GPL-2.0
"""Counts of kernel events, which emulation does not distort as it does times."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

INSTANCES = Path("/sys/kernel/tracing/instances")
TRACEPOINTS = {
    "allocations": ("kmem/kmalloc", "kmem/kmem_cache_alloc", "kmem/mm_page_alloc"),
    "skbs": ("net/net_dev_start_xmit",),
    "wakeups": ("sched/sched_wakeup",),
}


def recorded(instance: Path) -> int:
    statistics = "".join(file.read_text() for file in instance.glob("per_cpu/*/stats"))
    return sum(map(int, re.findall(r"^(?:entries|overrun): (\d+)", statistics, re.MULTILINE)))


@contextmanager
def counting() -> Iterator[dict[str, int]]:
    """Fills the result, when the block ends, with what the whole system did in it."""
    counts: dict[str, int] = {}
    instances = [INSTANCES / name for name in TRACEPOINTS]

    def switch(state: str) -> None:
        for instance in instances:
            (instance / "tracing_on").write_text(state)

    with ExitStack() as cleanup:
        for instance in instances:
            instance.mkdir()
            cleanup.callback(instance.rmdir)
        switch("0")
        for instance in instances:
            for tracepoint in TRACEPOINTS[instance.name]:
                (instance / "events" / tracepoint / "enable").write_text("1")
        switch("1")
        yield counts
        switch("0")
        counts.update({instance.name: recorded(instance) for instance in instances})


def driver_softirqs() -> int:
    """The softirqs that run timers of high resolution, tasklets and BH work items."""
    rows = re.findall(r"(?:HRTIMER|TASKLET):(.*)", Path("/proc/softirqs").read_text())
    return sum(int(count) for row in rows for count in row.split())
