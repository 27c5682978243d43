# SPDX-License-Identifier: GPL-2.0-or-later
"""The qroce launcher: it builds, starts and reports."""
