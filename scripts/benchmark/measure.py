# SPDX-License-Identifier: GPL-2.0
"""Runs jobs in a guest. Noise comes in phases, so contenders take turns."""

import contextlib
import itertools
import os
from pathlib import Path

from .commands import RunError, run
from .limits import measure_limits
from .model import CONTENDERS, Failure, Job, Results, Run, Sample
from .paths import Link

# Both placements are tried in this many rounds, and then only the better.
PLACEMENT_ROUNDS = 2


def placements(job: Job, contender: str, round_: int, results: Results) -> list[bool]:
    summary = results.summary(job.name, contender, job.metrics[0])
    return [True, False] if round_ < PLACEMENT_ROUNDS or not summary else [summary.pinned]


def run_once(
    job: Job, contender: str, link: Link, pinned: bool, length: float, results: Results
) -> None:
    earlier = results.of(job.name, contender)
    previous = earlier[-1].values if earlier else {}
    try:
        link.impair(job.netem)
        values = job.run(Run(link, contender == "tcp", pinned, length, previous))
    except RunError as error:
        results.failures.append(Failure(job.name, contender, str(error)))
        outcome = f"failed: {error}"
    else:
        results.samples.append(Sample(job.name, contender, pinned, values))
        outcome = ", ".join(
            f"{values[metric.key]:.2f} {metric.unit}".strip() for metric in job.metrics
        )
    print(f"  {job.name:32} {contender:8}{'pinned' if pinned else '':7}{outcome}", flush=True)


def warm_up(job: Job, contender: str, link: Link) -> None:
    """The emulator translates a freshly loaded driver during its first run."""
    if job.can_pin and contender != "tcp":
        with contextlib.suppress(RunError):
            job.run(Run(link, tcp=False, pinned=False, length=0.25, previous={}))


def load_drivers(contender: str, jobs: list[Job]) -> None:
    here, there = CONTENDERS[contender]
    run(["rdma-driver", here])
    if any(job.path.needs_peer for job in jobs):
        run(["peer", "rdma-driver", there])


def describe_system() -> str:
    parameters = os.environ.get("FERROCE_PARAMS")
    system = f"Linux {os.uname().release}, {os.cpu_count()} CPUs"
    return system + (f", Ferroce with {parameters}" if parameters else "")


def measure(
    jobs: list[Job],
    contenders: list[str],
    rounds: int | None,
    length: float,
    placement: str | None,
    file: Path,
) -> Results:
    results = Results(describe_system(), os.environ["FERROCE_ACCEL"] != "kvm", {})
    total = rounds or max(job.rounds for job in jobs)
    for round_ in range(total):
        print(f"Round {round_ + 1} of {total}", flush=True)
        for name, speed in measure_limits().items():
            results.limits[name] = max(results.limits.get(name, 0), speed)
        for contender in contenders if round_ % 2 == 0 else reversed(contenders):
            due = [j for j in jobs if contender in j.contenders and round_ < (rounds or j.rounds)]
            if due:
                load_drivers(contender, due)
            for path, members in itertools.groupby(due, key=lambda job: job.path):
                group = list(members)
                with path.open() as link:
                    warm_up(group[0], contender, link)
                    for job in group:
                        choices = [job.can_pin and placement == "pinned"]
                        if job.can_pin and not placement:
                            choices = placements(job, contender, round_, results)
                        for pinned in choices:
                            run_once(job, contender, link, pinned, length, results)
                results.save(file)
    return results
