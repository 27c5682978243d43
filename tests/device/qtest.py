# SPDX-License-Identifier: GPL-2.0-or-later
"""A QEMU with no guest, whose bus the test drives through the qtest protocol."""

import os
import socket
import subprocess
import time

from launcher import qemu
from launcher.monitor import Monitor

SUFFIXES = {1: "b", 2: "w", 4: "l", 8: "q"}
# The answers to so many commands fit in a pipe.
BATCH = 1000
# So that QEMU does not survive a use after free by luck.
POISON = {"GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"}


def reading(address, size=4):
    return f"read{SUFFIXES[size]} {address:#x}"


def writing(address, value, size=4):
    return f"write{SUFFIXES[size]} {address:#x} {value:#x}"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline


class Machine:
    def __init__(self, log, *arguments, fds=()):
        self._channel, theirs = socket.socketpair()
        options = "-machine q35 -m 128 -accel qtest -nodefaults -display none"
        options += " -qtest stdio -qtest-log none -d guest_errors"
        options += f" -chardev socket,id=qmp,fd={theirs.fileno()} -qmp chardev:qmp"
        self.log = log
        self.process = subprocess.Popen(
            [qemu.build(), *options.split(), "-D", log, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **POISON},
            pass_fds=[theirs.fileno(), *fds],
        )
        theirs.close()
        self._monitor = Monitor("QEMU", self._channel, {})

    def qmp(self, command, **arguments):
        return self._monitor.execute(command, arguments)

    def close(self):
        self._monitor.close()
        self._channel.close()
        self.process.terminate()
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def run(self, *commands):
        """Return each command's value, or None. They follow without a pause."""
        values = []
        for start in range(0, len(commands), BATCH):
            batch = commands[start : start + BATCH]
            self.process.stdin.write("\n".join(batch) + "\n")
            self.process.stdin.flush()
            for command in batch:
                answer = self.process.stdout.readline().split()
                assert answer[:1] == ["OK"], f"{command}: {answer or 'QEMU has died'}"
                values.append(int(answer[1], 0) if answer[1:] else None)
        return values

    def read(self, address, size=4):
        return self.run(reading(address, size))[0]

    def write(self, address, value, size=4):
        self.run(writing(address, value, size))

    def load(self, address, size):
        return self.run(f"read {address:#x} {size}")[0].to_bytes(size, "big")

    def store(self, address, data):
        self.run(f"write {address:#x} {len(data)} 0x{data.hex()}")

    def fill(self, address, size, byte):
        self.run(f"memset {address:#x} {size} {byte}")

    def pass_time(self, seconds):
        self.run(f"clock_step {int(seconds * 1e9)}")
