# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Runs before every recipe that downloads. It points apt at fresh lists of
# binary and source packages of $suite, outside the read-only root.
mkdir -p /tmp/apt/lists/partial
export APT_CONFIG=/tmp/apt/apt.conf
mv apt.conf "$APT_CONFIG"
cat >>"$APT_CONFIG" <<EOF
Dir::State::lists "/tmp/apt/lists";
Dir::Cache "/tmp/apt";
Dir::Etc::SourceList "/tmp/apt/sources.list";
APT::Sandbox::User "root";
Acquire::Languages "none";
EOF
case ${suite:?} in
*-backports)
    echo "APT::Default-Release \"$suite\";" >>"$APT_CONFIG"
    awk -v suite="$suite" '{ print } $1 == "deb" && $3 !~ /-/ { $3 = suite; print }'
    ;;
*) awk -v suite="$suite" '{ sub(/^[a-z]+/, suite, $3); print }' ;;
esac </etc/apt/sources.list |
    sed -n '/^deb /{p;s/^deb/deb-src/p}' >/tmp/apt/sources.list
apt-get update --error-on=any
