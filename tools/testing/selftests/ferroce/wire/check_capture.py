#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Check a capture of RoCEv2 packets with tools that share no code with the driver."""

import argparse
import subprocess
import sys

from scapy.contrib.roce import BTH
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

RC_OPCODES = {*range(0x15), 0x16, 0x17, 0x1C, 0x1D}
UC_OPCODES = set(range(0x20, 0x2C))
UD_OPCODES = {0x64, 0x65}
EVERY_OPCODE = RC_OPCODES | UC_OPCODES | UD_OPCODES
# A manufacturer's opcode: tshark cannot know its length, and so where its ICRC is.
SELECTIVE_ACK = 0xC0

# Dissectors that would take the tests' random payloads for their own protocol.
PAYLOAD_GUESSES = [
    "eth_over_ib",
    "fc_infiniband",
    "iser_infiniband",
    "lnet_ib",
    "mellanox_eoib",
    "nvme_rdma",
    "rpcrdma_infiniband",
    "sdp_infiniband",
    "smb_direct_infiniband",
    "smcr_infiniband",
]
TSHARK_FIELDS = [
    "infiniband.bth.opcode",
    "infiniband.invariant.crc",
    "udp.checksum.status",
    "_ws.malformed",
]
CHECKSUM_BAD = "0"


def scapy_faults(frames):
    for number, frame in enumerate(frames, 1):
        bth = Ether(frame)[BTH]
        computed = bth.compute_icrc(b"")
        if computed != frame[-4:]:
            yield f"packet {number}: ICRC {frame[-4:].hex()}, not {computed.hex()}"
        if bth.underlayer.len % 4:
            yield f"packet {number}: the payload is not padded to four bytes"


def tshark_faults(capture, frames):
    command = ["tshark", "-n", "-r", capture, "-o", "udp.check_checksum:TRUE"]
    command += [f"--disable-heuristic={name}" for name in PAYLOAD_GUESSES]
    command += ["-Tfields", *(f"-e{field}" for field in TSHARK_FIELDS)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    rows = output.stdout.splitlines()
    for number, (row, frame) in enumerate(zip(rows, frames, strict=True), 1):
        opcode, icrc, checksum, malformed = row.split("\t")
        if malformed or not opcode:
            yield f"packet {number}: not dissected: {row!r}"
        elif int(opcode) != SELECTIVE_ACK and icrc != f"0x{frame[-4:].hex()}":
            yield f"packet {number}: opcode {opcode} ends in the wrong place: {row!r}"
        if checksum == CHECKSUM_BAD:
            yield f"packet {number}: wrong UDP checksum"


def coverage_faults(frames):
    seen = {"IPv4": set(), "IPv6": set()}
    for packet in map(Ether, frames):
        seen["IPv6" if IPv6 in packet else "IPv4"].add(packet[BTH].opcode)
    for family, opcodes in seen.items():
        for opcode in sorted(EVERY_OPCODE - opcodes):
            yield f"no {family} packet has opcode {opcode:#x}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["scapy", "tshark", "every-opcode"])
    parser.add_argument("capture")
    args = parser.parse_args()

    frames = [frame for frame, _ in RawPcapReader(args.capture)]
    if not frames:
        sys.exit("the capture is empty")
    checks = {
        "scapy": scapy_faults(frames),
        "tshark": tshark_faults(args.capture, frames),
        "every-opcode": coverage_faults(frames),
    }
    faults = list(checks[args.check])
    print(*faults[:20], f"{len(frames)} packets, {len(faults)} faults", sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
