# SPDX-License-Identifier: GPL-2.0-or-later
"""A saved lab's folder, as the first release laid it out, must open for ever."""

import json

from launcher import saved

FILES = ("initramfs", "kernel", "modules.erofs", "node0.state", "root.erofs")
FORMAT_1 = {
    "format": 1,
    "link": "fabric",
    "memory_mib": 512,
    "accelerator": "tcg",
    "machine": "pc-q35-10.0",
    "qemu_arguments": [],
    "interactive": False,
    "next_job": 3,
    "sizes": dict.fromkeys(FILES, 1),
    "nodes": [
        {
            "rdma": "qroce",
            "variables": {"PWD": "/home"},
            "job": 2,
            "messages": "",
            "terminal": "0a",
        }
    ],
    "cpus": 2,
    "iommu": False,
    "newest_qemu": False,
}


def test_format_1_opens(tmp_path):
    (tmp_path / "lab.json").write_text(json.dumps(FORMAT_1))
    for name in FILES:
        (tmp_path / name).write_text("x")
    spec = saved.read(tmp_path).spec([])
    assert (spec.rdma, spec.link, spec.cpus) == (("qroce",), "fabric", 2)
