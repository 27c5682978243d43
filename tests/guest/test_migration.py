# SPDX-License-Identifier: GPL-2.0-or-later
"""The short case; the suite `migration` has the rest."""

import checked_traffic as traffic
from launcher import device, migration, saved
from support import FABRIC


def test_traffic_outlives_migration_and_saving(movable_lab, used_labs, tmp_path):
    lab = movable_lab(**FABRIC)
    jobs = traffic.start(lab)
    traffic.await_progress(lab, jobs)
    node = lab.nodes[1]
    process, mac = node.process, device.get(node, "mac")

    migration.migrate(lab, node)
    assert process.poll() is not None
    assert device.get(node, "mac") == mac
    traffic.await_progress(lab, jobs)

    folder = tmp_path / "lab"
    saved.save(lab, folder)
    traffic.finish(lab, jobs)
    manifest = saved.read(folder)
    with saved.resume(folder, manifest, manifest.spec(())) as resumed:
        used_labs.append(resumed)
        jobs = resumed.jobs
        traffic.await_progress(resumed, jobs)
        traffic.finish(resumed, jobs)
