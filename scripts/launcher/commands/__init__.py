# SPDX-License-Identifier: GPL-2.0-or-later
"""The launcher's commands, one in each module.

A module's docstring is its help. It has `configure`, which adds its options to
a parser, and `execute`, which returns the exit status.
"""
