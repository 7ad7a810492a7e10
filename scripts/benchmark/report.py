# SPDX-License-Identifier: GPL-2.0
"""Results as reStructuredText tables."""

import itertools
import textwrap
from collections import Counter

from . import paths
from .model import Job, Metric, Results


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def byte_limit(job: Job, results: Results) -> float | None:
    """A CPU's speed if it did nothing but copy, or at one end of a wire copy and checksum."""
    copy, crc = results.limits["copy"], results.limits.get("crc")
    if job.path is paths.ONE_DEVICE:
        return copy
    return 1 / (1 / copy + 1 / crc) if crc else None


def row(job: Job, metric: Metric, group: list[Job], results: Results) -> dict[str, str]:
    """Returns the cells by column; a column that no row fills is left out."""

    def value(contender: str) -> str:
        summary = results.summary(job.name, contender, metric)
        return f"{figure(summary.best)} ({summary.spread:.0%})" if summary else ""

    def ratio(contender: str) -> str:
        ratio = results.ratio(job.name, contender, metric)
        return "" if ratio is None else f"{figure(ratio)}x"

    def best(name: str, contender: str) -> float | None:
        summary = results.summary(name, contender, metric)
        return summary.best if summary else None

    def share(contender: str, whole: float | None) -> str:
        part = best(job.name, contender)
        return f"{part / whole:.0%}" if part is not None and whole else ""

    tcp = best(job.name, "tcp")
    unimpaired_bandwidth = metric.key == "bandwidth" and not job.reference
    if unimpaired_bandwidth:
        tcp = next(filter(None, (best(other.name, "tcp") for other in group)), None)
    return {
        "Work": metric.label,
        "Unit": metric.unit,
        "rxe": value("rxe"),
        "Ferroce": value("ferroce"),
        "Ratio": ratio("ferroce"),
        "Ferroce to rxe": value("mixed"),
        "Its ratio": ratio("mixed"),
        "Control": ratio("control"),
        "rxe keeps": share("rxe", best(job.reference, "rxe")),
        "Ferroce keeps": share("ferroce", best(job.reference, "ferroce")),
        "TCP": value("tcp"),
        "Of TCP": share("ferroce", tcp),
        "Of limit": share("ferroce", byte_limit(job, results) if unimpaired_bandwidth else None),
    }


def table(title: str, rows: list[dict[str, str]]) -> str:
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    lines = [columns, *([row[column] for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    rule = ["=" * width for width in widths]
    body = (
        "   " + "  ".join(map(str.ljust, cells, widths)).rstrip()
        for cells in [rule, lines[0], rule, *lines[1:], rule]
    )
    return f".. table:: {title}\n\n" + "\n".join(body)


def preamble(jobs: list[Job], results: Results) -> str:
    runs = {
        summary.runs
        for job in jobs
        for contender in job.contenders
        if (summary := results.summary(job.name, contender, job.metrics[0]))
    } or {0}
    count = " to ".join(map(str, sorted({min(runs), max(runs)})))
    text = f"{results.system}. "
    if results.emulated:
        text += "The guest was emulated: the figures show proportions, not what hardware does. "
    text += f"Each is the best of {count} runs; in brackets is how far the median run was from it. "
    text += f"The kernel copied {figure(results.limits['copy'])} MiB/s"
    if crc := results.limits.get("crc"):
        text += f" and checksummed {figure(crc)} MiB/s"
    return textwrap.fill(text + ".", 80)


def tables(jobs: list[Job], results: Results) -> str:
    parts = [preamble(jobs, results)]
    for (suite, path), members in itertools.groupby(jobs, key=lambda job: (job.suite, job.path)):
        group = list(members)
        rows = [row(job, metric, group, results) for job in group for metric in job.metrics]
        parts.append(table(f"{path.label} ({suite})", rows))
    if failed := Counter((failure.job, failure.contender) for failure in results.failures):
        parts.append("Runs that failed:")
        parts.append("\n".join(f"- {job}, {who}: {n}" for (job, who), n in failed.items()))
    return "\n\n".join(parts) + "\n"
