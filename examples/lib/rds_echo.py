# SPDX-License-Identifier: GPL-2.0-or-later
"""rds_echo.py [SERVER]: echo RDS datagrams, or check a server's echo."""

import random
import socket
import subprocess
import sys

PORT = 7000
SIZES = (1, 100, 4096, 4097, 100001) * 25

with socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET) as end:
    end.bind((socket.gethostname(), PORT))
    # A datagram for a port that is not bound yet would be dropped.
    subprocess.run("qroce-barrier", check=True)
    for size in SIZES:
        if sys.argv[1:]:
            message = random.randbytes(size)
            end.sendto(message, (sys.argv[1], PORT))
            assert end.recv(size + 1) == message
        else:
            end.sendto(*end.recvfrom(size + 1))
    # Closing would discard what is not yet acknowledged.
    subprocess.run("qroce-barrier", check=True)
