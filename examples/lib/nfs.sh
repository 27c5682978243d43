# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# An NFS server on node0, and its client.

# shellcheck source=storage.sh
. "$(dirname "${BASH_SOURCE[0]}")/storage.sh"

NFS_PORT=20049

# Export /srv.
nfs_serve() {
    modprobe -a nfsd rpcrdma
    mkdir -p /run/rpcbind /run/rpc_pipefs
    mount -t rpc_pipefs pipes /run/rpc_pipefs
    mount -t tmpfs export /srv
    mount -t nfsd nfsd /proc/fs/nfsd
    # The default follows from memory: 1 MiB takes 4 GiB, and a node gets 64 KiB.
    echo 1048576 >/proc/fs/nfsd/max_block_size
    rpcbind
    exportfs -o rw,fsid=0,insecure,no_root_squash '*:/srv'
    rpc.mountd
    # It tells the server that there are no former clients to wait for.
    nfsdcld --pipefsdir=/run/rpc_pipefs
    nfs_start
}

nfs_start() {
    rpc.nfsd --rdma=$NFS_PORT --grace-time=10 4
}

# nfs_mount VERSION: mount the export on /media.
nfs_mount() {
    # Version 4 names folders from the export that has fsid=0.
    local folder=/
    [ "$1" != 3 ] || folder=/srv
    qroce-wait node0 $NFS_PORT
    mount -t nfs -o "vers=$1,proto=rdma,port=$NFS_PORT,nolock" "node0:$folder" /media
}
