# SPDX-License-Identifier: GPL-2.0
"""fio over NVMe over Fabrics, with a RAM disk as the target."""

import json
from contextlib import ExitStack
from pathlib import Path

from . import events
from .commands import run, shell, wait_until
from .model import Run

NQN = "nqn.2014-08.org.example:bench"
TARGET = "/sys/kernel/config/nvmet"
READS = "--name=read --rw=randread --bs=4k --iodepth=32"
WRITES = "--name=write --stonewall --rw=write --bs=128k --iodepth=8"


def export(cleanup: ExitStack, how: Run, transport: str) -> None:
    server, subsystem = how.link.server, f"subsystems/{NQN}"
    server.shell(f"""
        modprobe nvmet-{transport}
        if [ ! -e /dev/ram0 ]; then
            modprobe brd rd_nr=1 rd_size=65536
            dd if=/dev/zero of=/dev/ram0 bs=1M count=64 oflag=direct
        fi
        cd {TARGET}
        mkdir {subsystem} {subsystem}/namespaces/1 ports/1
        echo 1 >{subsystem}/attr_allow_any_host
        echo /dev/ram0 >{subsystem}/namespaces/1/device_path
        echo 1 >{subsystem}/namespaces/1/enable
        echo {transport} >ports/1/addr_trtype
        echo ipv4 >ports/1/addr_adrfam
        echo {server.address} >ports/1/addr_traddr
        echo 4420 >ports/1/addr_trsvcid
        ln -s {TARGET}/{subsystem} ports/1/subsystems""")
    cleanup.callback(
        server.shell,
        f"cd {TARGET}; rm ports/1/{subsystem}; rmdir ports/1 {subsystem}/namespaces/1 {subsystem}",
    )


def attach(cleanup: ExitStack, how: Run, transport: str) -> str:
    shell(f"""modprobe nvme-{transport}
              nvme connect -t {transport} -a {how.link.server.address} -s 4420 -n {NQN}""")
    cleanup.callback(run, ["nvme", "disconnect", "-n", NQN])

    def disks() -> list[Path]:
        return list(Path("/dev").glob("nvme*n1"))

    wait_until(disks, "the NVMe disk")
    return str(disks()[0])


def run_fio(disk: str, seconds: float, jobs: str) -> list[dict[str, dict[str, float]]]:
    output = run(
        f"""fio --output-format=json --filename={disk} --direct=1 --ioengine=libaio --thread
            --gtod_reduce=1 --time_based --runtime={round(1000 * seconds)}ms {jobs}""".split()
    )
    return list(json.JSONDecoder().raw_decode(output, output.index("{"))[0]["jobs"])


def wakeups(how: Run) -> dict[str, float]:
    with ExitStack() as cleanup:
        export(cleanup, how, "rdma")
        disk = attach(cleanup, how, "rdma")
        run_fio(disk, 0.2, READS)
        with events.counting() as counts:
            (job,) = run_fio(disk, 3 * how.length, READS)
    return {"wakeups": counts["wakeups"] / job["read"]["total_ios"]}


def fio(how: Run) -> dict[str, float]:
    transport = "tcp" if how.tcp else "rdma"
    with ExitStack() as cleanup:
        export(cleanup, how, transport)
        disk = attach(cleanup, how, transport)
        read, write = run_fio(disk, how.length, f"{READS} {WRITES}")
    return {"read": read["read"]["iops"] / 1000, "write": write["write"]["bw"] / 1024}
