# SPDX-License-Identifier: GPL-2.0
"""The three steps of scripts/bench: plan a guest, measure in it, and report."""

import argparse
import sys
from fnmatch import fnmatch
from pathlib import Path

from .measure import measure
from .model import CONTENDERS, Job, Results
from .report import tables
from .suites import all_jobs

DESCRIPTION = """\
Compares Ferroce with rxe in one boot. A JOB is a suite (speed, storage, lossy,
scale, costs, guests), which stands for its main jobs, or a name or pattern from
--list, such as speed/veth/write-64k or 'speed/*/latency'. The default is the
first three suites. FERROCE_MODULE and FERROCE_PARAMS apply as in scripts/vm."""


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=DESCRIPTION)
    parser.add_argument("jobs", nargs="*", metavar="JOB", default=["speed", "storage", "lossy"])
    parser.add_argument("--list", action="store_true", help="print the names of all jobs")
    parser.add_argument("--all", action="store_true", help="a suite stands for all its jobs")
    parser.add_argument("--rounds", type=int, help="runs of each job (7; lossy 3; scale 2)")
    parser.add_argument("--length", type=float, default=1, help="multiplies each run's time")
    parser.add_argument(
        "--only",
        type=lambda text: text.split(","),
        default=list(CONTENDERS),
        metavar="NAME,...",
        help=f"measure only some of {','.join(CONTENDERS)}",
    )
    parser.add_argument(
        "--placement", choices=["pinned", "free"], help="do not search for the better one"
    )
    options = parser.parse_intermixed_args(arguments)
    if unknown := set(options.only) - set(CONTENDERS):
        parser.error(f"cannot measure {', '.join(unknown)}")
    if options.length <= 0 or (options.rounds is not None and options.rounds < 1):
        parser.error("--rounds and --length must be positive")
    return options


def select(patterns: list[str], everything: bool) -> list[Job]:
    jobs = all_jobs()
    names = set()
    for pattern in patterns:
        matches = [
            job
            for job in jobs
            if fnmatch(job.name, pattern) or (job.suite == pattern and (job.main or everything))
        ]
        if not matches:
            sys.exit(f"scripts/bench: no job matches '{pattern}' (see --list)")
        names |= {job.name for job in matches} | {job.reference for job in matches}
    return [job for job in jobs if job.name in names]


def guest_options(jobs: list[Job], options: argparse.Namespace) -> str:
    driver = "ferroce" if {"ferroce", "mixed"} & set(options.only) else "rxe"
    peer = "--peer rxe" if any(job.path.needs_peer for job in jobs) else ""
    seconds = sum(options.rounds or job.rounds for job in jobs) * 120 * max(options.length, 1)
    return f"--driver {driver} {peer} --timeout {int(seconds) + 300}"


def main() -> None:
    step, directory, options = sys.argv[1], Path(sys.argv[2]), parse(sys.argv[3:])
    if options.list:
        print("\n".join(job.name + ("" if job.main else "  (--all)") for job in all_jobs()))
        return
    jobs = select(options.jobs, options.all)
    samples = directory / "samples.json"

    if step == "plan":
        print(guest_options(jobs, options))
    elif step == "measure":
        results = measure(
            jobs, options.only, options.rounds, options.length, options.placement, samples
        )
        if any(failure.contender == "ferroce" for failure in results.failures):
            sys.exit("scripts/bench: Ferroce failed some runs")
    else:
        # matplotlib takes seconds to import in an emulated guest.
        from .chart import draw

        results = Results.load(samples)
        text = tables(jobs, results)
        print(f"\n{text}")
        (directory / "tables.rst").write_text(text)
        draw(jobs, results, directory / "chart")
        print(f"Tables, samples and chart are in {directory}")


main()
