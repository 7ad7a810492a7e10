#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Write numbered records through an outage, and check them afterwards.

  ledger.py write COUNT_FILE PATH   write and read back records until killed
  ledger.py check COUNT_FILE PATH   check that PATH holds all that were counted
  ledger.py send COUNT_FILE LOCAL PEER   as write, through an RDS echo server
  ledger.py echo LOCAL              be that server

COUNT_FILE holds how many records have been acknowledged. Its name seeds their
contents. I/O errors are retried; wrong data ends the program.
"""

import hashlib
import itertools
import mmap
import os
import socket
import sys
import time
from pathlib import Path

RECORD_BYTES = 16384
SLOTS = 512
PAUSE_SECONDS = 0.1
RDS_PORT = 18634


def record(count_file, number):
    filler = hashlib.shake_128(f"{count_file} {number}".encode())
    return number.to_bytes(8) + filler.digest(RECORD_BYTES - 8)


def publish(count_file, count):
    Path(f"{count_file}.new").write_text(f"{count}\n")
    os.replace(f"{count_file}.new", count_file)


def persist(action, *arguments):
    while True:
        try:
            return action(*arguments)
        except OSError:
            time.sleep(5 * PAUSE_SECONDS)


class Store:
    """A disk or file, used without the page cache."""

    def __init__(self, path):
        self.fd = os.open(path, os.O_RDWR | os.O_DIRECT | os.O_DSYNC)
        self.aligned = mmap.mmap(-1, RECORD_BYTES)

    def write(self, number, data):
        self.aligned[:] = data
        os.pwrite(self.fd, self.aligned, number % SLOTS * RECORD_BYTES)

    def read(self, number):
        self.aligned[:] = bytes(RECORD_BYTES)
        if not os.preadv(self.fd, [self.aligned], number % SLOTS * RECORD_BYTES):
            raise OSError("a removed disk has no size")
        return self.aligned[:]


def write(count_file, path):
    store = Store(path)
    for number in itertools.count():
        data = record(count_file, number)
        persist(store.write, number, data)
        publish(count_file, number + 1)
        if persist(store.read, number) != data:
            sys.exit(f"{path}: record {number} read back wrong")
        time.sleep(PAUSE_SECONDS)


def check(count_file, path):
    store = Store(path)
    count = int(Path(count_file).read_text())
    # The write that was never acknowledged may have replaced the oldest record.
    for number in range(max(0, count - SLOTS + 1), count):
        if store.read(number) != record(count_file, number):
            sys.exit(f"{path}: acknowledged record {number} of {count} is lost")


def rds_socket(address, port):
    rds = socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET)
    rds.bind((address, port))
    return rds


def send(count_file, local, peer):
    rds = rds_socket(local, 0)
    rds.settimeout(10)

    def round_trip(number):
        rds.sendto(record(count_file, number), (peer, RDS_PORT))
        echoed = None
        while echoed != number:
            reply = rds.recv(2 * RECORD_BYTES)
            echoed = int.from_bytes(reply[:8])
            if reply != record(count_file, echoed):
                sys.exit(f"RDS: record {echoed} came back wrong")

    for number in itertools.count():
        persist(round_trip, number)
        publish(count_file, number + 1)
        time.sleep(PAUSE_SECONDS)


def echo(local):
    rds = rds_socket(local, RDS_PORT)
    while True:
        persist(rds.sendto, *rds.recvfrom(2 * RECORD_BYTES))


if __name__ == "__main__":
    commands = {"write": write, "check": check, "send": send, "echo": echo}
    commands[sys.argv[1]](*sys.argv[2:])
