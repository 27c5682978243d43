# SPDX-License-Identifier: GPL-2.0-or-later
"""smc_echo.py [SERVER]: echo one SMC connection, or check a server's echo."""

import random
import socket
import sys

IPPROTO_SMC = 256
PORT = 7000
SIZES = (1, 100, 4097, 65537, 1 << 20) * 4


def serve(listener: socket.socket) -> None:
    listener.bind(("", PORT))
    listener.listen()
    with listener.accept()[0] as peer:
        for size in SIZES:
            peer.sendall(receive(peer, size))


def check(peer: socket.socket, server: str) -> None:
    peer.connect((server, PORT))
    for size in SIZES:
        message = random.randbytes(size)
        peer.sendall(message)
        assert receive(peer, size) == message


def receive(peer: socket.socket, size: int) -> bytes:
    return peer.recv(size, socket.MSG_WAITALL)


with socket.socket(socket.AF_INET, socket.SOCK_STREAM, IPPROTO_SMC) as end:
    if sys.argv[1:]:
        check(end, sys.argv[1])
    else:
        serve(end)
