# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Configure rdma-core's source/ in build/.
rm -rf build
cmake -S source -B build -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_C_FLAGS_RELEASE="-O2 -DNDEBUG" -DCMAKE_SKIP_RPATH=ON \
    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DNO_MAN_PAGES=1 -DNO_PYVERBS=1
