# SPDX-License-Identifier: GPL-2.0-or-later
# For .gitlab-ci.yml, in a project that has qroce as the submodule qroce/.
# Building needs a runner whose containers are privileged.
rdma:
  image: debian:13
  variables:
    GIT_SUBMODULE_STRATEGY: normal
    QROCE_CACHE: $CI_PROJECT_DIR/.qroce-cache
  cache:
    key: qroce
    paths: [.qroce-cache]
    when: always
  before_script:
    - apt-get update && apt-get install -y python3
  script:
    - qroce/examples/hello/test
  artifacts:
    when: always
    paths: [qroce/examples/hello/failed]
    reports:
      junit: qroce/examples/hello/*.xml
