# SPDX-License-Identifier: GPL-2.0-or-later
"""smc_ueid.py NAME: what `smcr ueid add NAME` does; Debian 13 lacks smc-tools."""

import os
import re
import socket
import struct
import subprocess
import sys

# From linux/netlink.h and linux/smc.h.
NETLINK_GENERIC = 16
REQUEST_WITH_ACK = 5
ADD_UEID = 10
EID_TABLE_ENTRY = 1

listing = subprocess.check_output(
    "genl ctrl get name SMC_GEN_NETLINK".split(), text=True
)
family = int(re.findall(r"ID: (\w+)", listing)[0], 16)

name = sys.argv[1].ljust(32).encode()
attribute = struct.pack("HH33s3x", 4 + 33, EID_TABLE_ENTRY, name)
body = struct.pack("BB2x", ADD_UEID, 1) + attribute
with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as kernel:
    kernel.send(struct.pack("IHH8x", 16 + len(body), family, REQUEST_WITH_ACK) + body)
    (error,) = struct.unpack_from("i", kernel.recv(4096), 16)
if error:
    sys.exit(f"adding the UEID: {os.strerror(-error)}")
