# SPDX-License-Identifier: GPL-2.0
"""What is measured, by whom, and the samples that result."""

import json
import statistics
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from .paths import Link, NetworkPath

# Each contender's driver in this guest and in the second one. The control is
# rxe again: its ratio to rxe shows how far noise alone moves a ratio.
CONTENDERS = {
    "rxe": ("rxe", "rxe"),
    "ferroce": ("ferroce", "ferroce"),
    "mixed": ("ferroce", "rxe"),
    "control": ("rxe", "rxe"),
    "tcp": ("rxe", "rxe"),
}


@dataclass(frozen=True)
class Metric:
    """One figure that a job yields, and so one row of a table."""

    key: str
    label: str
    unit: str
    lower_is_better: bool = False


@dataclass(frozen=True)
class Run:
    """The circumstances of one run of a job."""

    link: Link
    tcp: bool
    pinned: bool
    length: float
    previous: dict[str, float]


@dataclass(frozen=True)
class Job:
    name: str
    path: NetworkPath
    run: Callable[[Run], dict[str, float]]
    metrics: tuple[Metric, ...]
    contenders: tuple[str, ...] = ("rxe", "ferroce")
    rounds: int = 7
    main: bool = True
    can_pin: bool = False
    netem: str = ""
    # The job that this one's figure is also given as a share of.
    reference: str = ""

    @property
    def suite(self) -> str:
        return self.name.split("/")[0]


@dataclass(frozen=True)
class Sample:
    job: str
    contender: str
    pinned: bool
    values: dict[str, float]


@dataclass(frozen=True)
class Failure:
    job: str
    contender: str
    reason: str


@dataclass(frozen=True)
class Summary:
    best: float
    # How far the median run is from the best, as a share of the best.
    spread: float
    runs: int
    pinned: bool


@dataclass
class Results:
    system: str
    emulated: bool
    # MiB/s of the guest kernel's "copy" and "crc".
    limits: dict[str, float]
    samples: list[Sample] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    def of(self, job: str, contender: str) -> list[Sample]:
        return [s for s in self.samples if (s.job, s.contender) == (job, contender)]

    def summary(self, job: str, contender: str, metric: Metric) -> Summary | None:
        """Sums up the runs in the placement that gave the best one."""
        samples = [s for s in self.of(job, contender) if metric.key in s.values]
        if not samples:
            return None
        pick = min if metric.lower_is_better else max
        winner = pick(samples, key=lambda sample: sample.values[metric.key])
        best = winner.values[metric.key]
        values = [s.values[metric.key] for s in samples if s.pinned == winner.pinned]
        spread = abs(statistics.median(values) / best - 1) if best else 0
        return Summary(best, spread, len(values), winner.pinned)

    def ratio(self, job: str, contender: str, metric: Metric) -> float | None:
        ours, rxe = self.summary(job, contender, metric), self.summary(job, "rxe", metric)
        return ours.best / rxe.best if ours and rxe and rxe.best else None

    def save(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, file: Path) -> Self:
        fields = json.loads(file.read_text())
        fields["samples"] = [Sample(**sample) for sample in fields["samples"]]
        fields["failures"] = [Failure(**failure) for failure in fields["failures"]]
        return cls(**fields)
