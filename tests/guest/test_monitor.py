# SPDX-License-Identifier: GPL-2.0-or-later
"""The launcher's QMP connection to a node."""

import pytest

from launcher.errors import LauncherError
from launcher.monitor import Refused
from support import ALONE


def test_answers_refusals_and_death(private_lab):
    node = private_lab(**ALONE).nodes[0]
    node.qmp("stop")
    assert node.qmp("query-status")["status"] == "paused"
    with pytest.raises(Refused, match="colour"):
        node.qmp("qom-get", path="qroce0", property="colour")

    node.process.kill()
    with pytest.raises(LauncherError, match="killed by signal 9"):
        node.qmp("query-status")
