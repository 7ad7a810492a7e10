#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Play a RoCE card with scapy, and check that the device accepts its packets.

Usage: card.py DEVICE DEVICE_NETDEV CARD_NETDEV DEVICE_ADDRESS,CARD_ADDRESS...

Prints a TAP result for each way of filling in the headers.
"""

import ipaddress
import itertools
import random
import socket
import struct
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from pyverbs import enums
from pyverbs.addr import GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

ROCE_PORT = 4791
ETH_P_ALL = 3
PATIENCE_SECONDS = 10
MTU = 256
CARD_QPN = 0x123456
QKEY = 0x1BADCAFE
GRH_BYTES = 40
ACCESS = enums.IBV_ACCESS_LOCAL_WRITE | enums.IBV_ACCESS_REMOTE_WRITE | enums.IBV_ACCESS_REMOTE_READ

SEND_ONLY = 0x04
WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST = 0x06, 0x07, 0x08
READ_REQUEST, READ_RESPONSE_ONLY = 0x0C, 0x10
ACKNOWLEDGE = 0x11
UD_SEND_ONLY = 0x64


@dataclass
class Habits:
    """The header fields in which cards differ."""

    migreq: int = 1
    ip_ids: tuple = tuple(range(0x100, 0x140))
    source_ports: tuple = (0xC123,)
    udp_checksum: int | None = 0  # None has scapy compute it.
    traffic_class: int = 0
    hop_limit: int = 64


# GRO merges only packets with a UDP checksum, and then hides their IP IDs.
HABITS = {
    "MigReq set, zero UDP checksum": Habits(),
    "MigReq clear": Habits(migreq=0),
    "UDP checksum, rising IP ID": Habits(udp_checksum=None),
    "UDP checksum, IP ID that wraps": Habits(
        udp_checksum=None, ip_ids=(*range(0xFFFC, 0x10000), *range(16))
    ),
    "UDP checksum, constant IP ID": Habits(udp_checksum=None, ip_ids=(0x4242,)),
    "IP ID zero": Habits(ip_ids=(0,)),
    "scattered IP IDs": Habits(udp_checksum=None, ip_ids=(0xFFFF, 7, 0x8000, 3, 900)),
    "any source port": Habits(source_ports=(0, 1, ROCE_PORT, 0xFFFF)),
    "DSCP, ECN and last hop": Habits(traffic_class=26 << 2 | 2, hop_limit=1),
}


def expect(condition, complaint):
    if not condition:
        raise AssertionError(complaint)


def gid_of(address):
    ip = ipaddress.ip_address(address)
    packed = bytes(10) + b"\xff\xff" + ip.packed if ip.version == 4 else ip.packed
    return packed.hex(":", 2)


def mac_of(netdev):
    return Path(f"/sys/class/net/{netdev}/address").read_text().strip()


class Target:
    """An RC and a UD QP on the device under test."""

    def __init__(self, device, address, card_address):
        self.context = Context(name=device)
        self.pd = PD(self.context)
        self.cq = CQ(self.context, 8)
        self.mr = MR(self.pd, 4096, ACCESS)

        gids = Path(f"/sys/class/infiniband/{device}/ports/1/gids")
        index = next(i for i in range(16) if gid_of(address) in (gids / str(i)).read_text())
        route = GlobalRoute(dgid=GID(gid_of(card_address)), sgid_index=index)
        attr = QPAttr(path_mtu=enums.IBV_MTU_256)
        attr.ah_attr = AHAttr(port_num=1, is_global=1, gr=route)
        attr.dest_qp_num = CARD_QPN
        attr.qp_access_flags = ACCESS
        attr.max_dest_rd_atomic = 4
        attr.qkey = QKEY
        self.rc = self.ready_qp(enums.IBV_QPT_RC, attr)
        self.ud = self.ready_qp(enums.IBV_QPT_UD, attr)

    def ready_qp(self, kind, attr):
        init = QPInitAttr(qp_type=kind, scq=self.cq, rcq=self.cq, cap=QPCap())
        qp = QP(self.pd, init)
        qp.to_rts(attr)
        return qp

    def post_receive(self, qp):
        qp.post_recv(RecvWR(sg=[SGE(self.mr.buf, 1024, self.mr.lkey)], num_sge=1))

    def received(self):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (completions := self.cq.poll(1)[1]):
            expect(time.monotonic() < deadline, "nothing was received")
            time.sleep(0.005)
        expect(completions[0].status == enums.IBV_WC_SUCCESS, "the receive failed")
        return self.mr.read(completions[0].byte_len, 0)


class Card:
    """The other end of a Target's QPs, made of raw packets."""

    def __init__(self, netdevs, addresses, habits):
        self.ether = Ether(dst=mac_of(netdevs[0]), src=mac_of(netdevs[1]))
        self.addresses = {"dst": addresses[0], "src": addresses[1]}
        self.habits = habits
        self.ip_ids = itertools.cycle(habits.ip_ids)
        self.source_ports = itertools.cycle(habits.source_ports)
        self.psn = -1
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self.socket.bind((netdevs[1], ETH_P_ALL))
        self.socket.settimeout(PATIENCE_SECONDS)

    def frame(self, qp, opcode, body, ackreq=0):
        habits = self.habits
        if ":" in self.addresses["dst"]:
            ip = IPv6(tc=habits.traffic_class, hlim=habits.hop_limit, fl=0xABCDE)
        else:
            ip = IP(tos=habits.traffic_class, ttl=habits.hop_limit, flags="DF")
            ip.id = next(self.ip_ids)
        ip.src, ip.dst = self.addresses["src"], self.addresses["dst"]
        udp = UDP(sport=next(self.source_ports), dport=ROCE_PORT)
        udp.chksum = habits.udp_checksum
        self.psn += 1
        bth = BTH(opcode=opcode, dqpn=qp.qp_num, psn=self.psn, ackreq=ackreq)
        bth.migreq, bth.padcount = habits.migreq, -len(body) % 4
        return bytes(self.ether / ip / udp / bth / (body + bytes(bth.padcount)))

    def send(self, *frames):
        for frame in frames:
            self.socket.send(frame)

    def answer(self, opcode):
        """Return what follows the AETH in the answer to the latest packet."""
        while True:
            frame = self.socket.recv(2048)
            bth = Ether(frame).getlayer(BTH)
            if not bth:
                continue
            body = bytes(bth.payload)
            expect(bth.compute_icrc(b"") == frame[-4:], "an answer has a wrong ICRC")
            expect(bth.dqpn == CARD_QPN, f"an answer went to QP {bth.dqpn:#x}")
            expect(body[0] < 0x20, f"NAK with syndrome {body[0]:#x}")
            if (bth.opcode, bth.psn) == (opcode, self.psn):
                return body[4 : len(body) - bth.padcount]


def rc_send(card, target):
    data = random.randbytes(61)
    target.post_receive(target.rc)
    card.send(card.frame(target.rc, SEND_ONLY, data, ackreq=1))
    card.answer(ACKNOWLEDGE)
    expect(target.received() == data, "the SEND's data is wrong")


def rc_write_and_read(card, target):
    data = random.randbytes(7 * MTU + 2)
    first, *middles, last = (data[i : i + MTU] for i in range(0, len(data), MTU))
    reth = struct.pack("!QII", target.mr.buf, target.mr.rkey, len(data))
    card.send(
        card.frame(target.rc, WRITE_FIRST, reth + first),
        *(card.frame(target.rc, WRITE_MIDDLE, middle) for middle in middles),
        card.frame(target.rc, WRITE_LAST, last, ackreq=1),
    )
    card.answer(ACKNOWLEDGE)
    expect(target.mr.read(len(data), 0) == data, "the WRITE's data is wrong")

    reth = struct.pack("!QII", target.mr.buf + 5, target.mr.rkey, 99)
    card.send(card.frame(target.rc, READ_REQUEST, reth, ackreq=1))
    expect(card.answer(READ_RESPONSE_ONLY) == data[5:104], "the READ's data is wrong")


def ud_send(card, target):
    data = random.randbytes(62)
    deth = struct.pack("!II", QKEY, CARD_QPN)
    target.post_receive(target.ud)
    card.send(card.frame(target.ud, UD_SEND_ONLY, deth + data))
    expect(target.received()[GRH_BYTES:] == data, "the datagram's data is wrong")


def wrong_icrc(card, target):
    """The control: were the ICRC not checked, any header would be accepted."""
    frame = card.frame(target.rc, SEND_ONLY, b"spoilt", ackreq=1)
    card.psn -= 1
    data = random.randbytes(64)
    target.post_receive(target.rc)
    card.send(
        frame[:-1] + bytes([frame[-1] ^ 1]),
        card.frame(target.rc, SEND_ONLY, data, ackreq=1),
    )
    expect(target.received() == data, "a packet with a wrong ICRC was accepted")


def main():
    device, *netdevs = sys.argv[1:4]
    random.seed(1)
    accepted = [rc_send, rc_write_and_read, ud_send]
    cases = [(name, habits, accepted) for name, habits in HABITS.items()]
    cases.append(("a wrong ICRC is dropped", Habits(), [wrong_icrc]))

    runs = list(itertools.product(sys.argv[4:], cases))
    print(f"1..{len(runs)}")
    for number, (pair, (name, habits, steps)) in enumerate(runs, 1):
        addresses = pair.split(",")
        family = "IPv6" if ":" in pair else "IPv4"
        target = Target(device, *addresses)
        card = Card(netdevs, addresses, habits)
        try:
            for step in steps:
                step(card, target)
            print(f"ok {number} {family}, {name}", flush=True)
        except (AssertionError, TimeoutError) as error:
            print(f"# {step.__name__}: {error}")
            print(f"not ok {number} {family}, {name}", flush=True)
        card.socket.close()
        target.context.close()


if __name__ == "__main__":
    main()
