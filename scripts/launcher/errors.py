# SPDX-License-Identifier: GPL-2.0-or-later
"""Failures that the user is told about without a traceback."""

LAUNCHER_FAILED = 125
TIMED_OUT = 124
STRICT_FAILED = 123
BAD_USAGE = 2


class LauncherError(Exception):
    """Ends the command with a message that names the cause."""

    def __init__(self, message: str, status: int = LAUNCHER_FAILED) -> None:
        super().__init__(message)
        self.status = status
