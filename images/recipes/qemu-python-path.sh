# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Let configure find what qemu-python.sh unpacked.
export PYTHONPATH=$PWD/python/usr/lib/python3/dist-packages
