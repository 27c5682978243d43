# SPDX-License-Identifier: GPL-2.0-or-later
"""Choosing a kernel and a QEMU, as far as that needs nothing built."""

import pytest

from launcher import kconfig, kernel_tree, versions
from launcher.errors import LauncherError
from launcher.spec import LabSpec


def write_config(folder, config):
    path = folder / kernel_tree.SETTINGS
    path.parent.mkdir(parents=True)
    path.write_text(kconfig.text({k: v for k, v in config.items() if v != "n"}))


def test_names_as_typed(monkeypatch):
    monkeypatch.setenv("QROCE_KERNEL", " Newest\r")
    monkeypatch.setenv("QROCE_QEMU", "NEWEST")
    assert (LabSpec().kernel, LabSpec().qemu) == ("newest", "newest")
    monkeypatch.setenv("QROCE_QEMU", "9")
    with pytest.raises(LauncherError, match="QROCE_QEMU: '9' is none of"):
        LabSpec()


def test_folder_with_a_kernels_name(tmp_path, monkeypatch):
    (tmp_path / "debug").mkdir()
    monkeypatch.chdir(tmp_path)
    assert versions.parse_kernel("debug") == "debug"
    assert versions.parse_kernel("./debug") == str(tmp_path / "debug")


@pytest.mark.parametrize(
    "kernel, status, message",
    [
        ("6.2", 2, "neither one of 6.1, 6.12, newest, debug nor the folder"),
        (".", 125, "has no readable include/config/auto.conf"),
    ],
)
def test_no_kernel(qroce, kernel, status, message):
    result = qroce("run", "--kernel", kernel, "--", "true")
    assert result.returncode == status
    assert message in result.stderr


@pytest.mark.parametrize(
    "rdma, more",
    [("qroce", []), ("rxe", ["CONFIG_VIRTIO_NET=y or m", "CONFIG_RDMA_RXE=y or m"])],
)
def test_unmet_options_are_named(qroce, rdma, more):
    changes = {
        "CONFIG_EROFS_FS": "n",
        "CONFIG_SIGNALFD": "n",
        "CONFIG_MODULE_SIG_FORCE": "y",
        "CONFIG_BINFMT_SCRIPT": "m",
        # These do no harm.
        "CONFIG_INFINIBAND": "y",
        "CONFIG_NETDEVICES": "y",
        "CONFIG_NET_CORE": "y",
    }
    write_config(qroce.folder, kconfig.fragments("lab", "expert") | changes)
    result = qroce("run", "--kernel=.", "--rdma", rdma, "--", "true")
    assert result.returncode == 125
    assert [line.strip() for line in result.stderr.splitlines()[1:]] == [
        "CONFIG_BINFMT_SCRIPT=y",
        "CONFIG_MODULE_SIG_FORCE=n",
        "CONFIG_EROFS_FS=y or m",
        "CONFIG_SIGNALFD=y",
        *more,
    ]


def test_unfinished_build(qroce):
    write_config(qroce.folder, kconfig.fragments("lab", "expert"))
    (qroce.folder / "modules.order").touch()
    result = qroce("build", "--kernel=.", "kernel")
    assert result.returncode == 125
    assert "has no readable arch/x86/boot/bzImage" in result.stderr
