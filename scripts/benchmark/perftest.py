# SPDX-License-Identifier: GPL-2.0
"""Runs of perftest, and of iperf3 for TCP's figure."""

import itertools
import json
import subprocess
from pathlib import Path

from .commands import TIMEOUT, RunError, run, shell, wait_until
from .model import Run

MIB = 1 << 20
RUN_SECONDS = 0.4
ports = itertools.count(20000)


def run_pair(how: Run, port: int, server: list[str], client: list[str]) -> str:
    """Returns the client's output."""
    link = how.link

    def pin(cpu: int) -> list[str]:
        return ["taskset", "-c", str(cpu)] if how.pinned else []

    command = [*link.server.prefix, *pin(1), *server]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for_listener(how, process.pid, f":{port:04X} ")
            return run([*link.client.prefix, *pin(0), *client], TIMEOUT * max(how.length, 1))
        finally:
            process.kill()


def wait_for_listener(how: Run, pid: int, entry: str) -> None:
    if how.link.server.remote:
        shell(f"until grep -q '{entry}' /proc/net/tcp*; do sleep 0.05; done", ["peer"])
        return
    try:
        tables = [Path(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6")]
        wait_until(lambda: any(entry in table.read_text() for table in tables), "the server")
    except OSError:
        raise RunError("the server exited at once") from None


def perftest(how: Run, program: str, options: str) -> list[float]:
    """Returns the columns of the line of results."""
    client, server, port = how.link.client, how.link.server, next(ports)
    common = [program, "-F", "-p", str(port), *options.split()]
    output = run_pair(
        how,
        port,
        [*common, "-d", server.device, "-x", server.gid],
        [*common, "-d", client.device, "-x", client.gid, server.address],
    )
    for heading, line in itertools.pairwise(output.splitlines()):
        if "#bytes" in heading:
            try:
                return [float(column) for column in line.split()]
            except ValueError:
                break
    raise RunError(f"{program} printed no result: {output[-400:]}")


def iperf(how: Run) -> dict[str, float]:
    port = next(ports)
    common = ["iperf3", "-p", str(port)]
    seconds = str(max(round(how.length), 1))
    output = run_pair(
        how,
        port,
        [*common, "-s", "-1"],
        [*common, "-J", "-t", seconds, "-c", how.link.server.address],
    )
    report = json.loads(output)
    if "error" in report:
        raise RunError(f"iperf3: {report['error']}")
    return {"bandwidth": report["end"]["sum_received"]["bits_per_second"] / 8 / MIB}


def iterations(how: Run, per_second: float, step: int) -> int:
    """Sizes a run to last equally long on a slow driver and a fast one."""
    return max(round(per_second * RUN_SECONDS * how.length / step), 1) * step


def bandwidth(verb: str, size: int, mtu: int, how: Run) -> dict[str, float]:
    if how.tcp:
        return iperf(how)
    depth = 16 if size >= MIB else 128
    count = iterations(how, how.previous.get("bandwidth", 40) * MIB / size, depth)
    columns = perftest(how, f"ib_{verb}_bw", f"-N -s {size} -m {mtu} -t {depth} -n {count}")
    return {"bandwidth": columns[3]}


def goodput(verb: str, depth: int, how: Run) -> dict[str, float]:
    """Runs for a fixed time, since a bad network can stall a driver for minutes."""
    if how.tcp:
        return iperf(how)
    seconds = max(round(2 * how.length), 1)
    options = f"-N -s 65536 -m 1024 -t {depth} -Q 1 -D {seconds} -f 0"
    return {"bandwidth": perftest(how, f"ib_{verb}_bw", options)[3]}


def message_rate(post_list: int, how: Run) -> dict[str, float]:
    count = iterations(how, how.previous.get("rate", 10) * 1000, 128)
    columns = perftest(how, "ib_write_bw", f"-N -s 64 -l {post_list} -Q 16 -n {count}")
    return {"rate": columns[4] * 1000}


def latency(verb: str, how: Run) -> dict[str, float]:
    columns = perftest(how, f"ib_{verb}_lat", f"-s 64 -n {max(round(1000 * how.length), 100)}")
    return {"median": columns[4], "p99": columns[7]}
