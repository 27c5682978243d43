# SPDX-License-Identifier: GPL-2.0-or-later
"""A user's copy of an example works from anywhere, and its checks can fail."""

import os
import shutil
import subprocess

from launcher.sources import CHECKOUT
from workloads import FOLDER, TIMEOUT

JOB = """
. "$(dirname "$0")/lib/lab.sh"
lab "$@"
is_server || exit 0
over_rdma "a mismatch" 0 cmp -s <(sample 5) <(sample 6) || echo "status $?"
(over_rdma ICMP 60000 ping -c 1 -s 60000 node1) || echo "status $?"
mpirun -x UCX_TLS=tcp,self python3 -m mpi4py lib/mpi_checks.py
"""


def test_own_job(tmp_path):
    home, here = tmp_path / "my jobs", tmp_path / "here"
    shutil.copytree(FOLDER / "lib", home / "lib")
    (home / "job").write_text(JOB)
    here.mkdir()
    result = subprocess.run(
        ["bash", "../my jobs/job", f"--timeout={TIMEOUT}", "--capture=frames"],
        cwd=here,
        env={**os.environ, "PATH": f"{CHECKOUT / 'scripts'}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(result.stdout)
    assert result.returncode == 1
    assert "ok: " not in result.stdout
    assert result.stdout.count("node0| status 1\n") == 2
    assert "ICMP: RDMA carried 0 bytes" in result.stdout
    assert "ring: RDMA carried 0 bytes" in result.stdout
    assert (here / "frames").exists()
