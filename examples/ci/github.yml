# SPDX-License-Identifier: GPL-2.0-or-later
# For .github/workflows/, in a project that has qroce as the submodule qroce/.
name: RDMA tests
on: [push, pull_request]
permissions:
  contents: read
jobs:
  rdma:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: ./qroce
      - run: qroce/examples/hello/test
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: rdma-failure
          path: qroce/examples/hello/failed
