#!/bin/sh
# The first process of a node. Its arguments are the node's name and its cgroup. It starts in the
# cluster's folder, where node.py has written the node's files.
set -eu
name=$1
group=$2
top=/sys/fs/cgroup
# The hierarchies of cgroup v1, such as `cpu,cpuacct`. There are none on v2.
hierarchies=$(sed -n 's/^[0-9]*:\([^:][^:]*\):.*/\1/p' /proc/self/cgroup)

# The limits keep a runaway test from the rest of the machine. Without the greater weight, a whole
# cluster would get as much processor time as one process outside it.
join_v1() {
    for hierarchy in $hierarchies; do
        root=$top/${hierarchy#name=}
        mkdir -p "$root/$group/$name"
        for file in cpuset.cpus cpuset.mems; do
            [ ! -e "$root/$file" ] || tee "$root/$group/$file" "$root/$group/$name/$file" <"$root/$file"
        done
        echo $$ >"$root/$group/$name/cgroup.procs"
    done
    echo 8G >"$top/memory/$group/$name/memory.limit_in_bytes"
    echo 8192 >"$top/pids/$group/$name/pids.max"
    echo 8192 >"$top/cpu/$group/cpu.shares"
}

join_v2() {
    mkdir -p "$top/$group/$name"
    delegate "$top"
    delegate "$top/$group"
    echo $$ >"$top/$group/$name/cgroup.procs"
    echo 8G >"$top/$group/$name/memory.max"
    echo 8192 >"$top/$group/$name/pids.max"
    echo 800 >"$top/$group/cpu.weight"
}

delegate() {
    sed 's/[^ ][^ ]*/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control"
}

mount_v1() {
    mount -t tmpfs -o mode=755 tmpfs $top
    for hierarchy in $hierarchies; do
        case $hierarchy in name=*) options=none,$hierarchy ;; *) options=$hierarchy ;; esac
        mkdir "$top/${hierarchy#name=}"
        mount -t cgroup -o "$options" cgroup "$top/${hierarchy#name=}"
    done
}

mount_v2() {
    mount -t cgroup2 cgroup2 $top
    mkdir $top/system # a group that has processes cannot hand its controllers down
    echo $$ >$top/system/cgroup.procs
    delegate $top
}

if [ -e $top/cgroup.controllers ]; then version=v2; else version=v1; fi
if [ $# = 2 ]; then
    join_$version
    exec unshare --cgroup --mount --mount-proc --uts sh "$0" "$name" "$group" joined
fi

# From here on, the node's own cgroup is the root of all that it sees.
umount --recursive $top
mount_$version
cd "$name"
echo "$name" >/proc/sys/kernel/hostname

# The kubelet wants these settings of the whole machine. It is shown files that hold them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p .)
    echo "${setting#*=}" >"$file"
    mount --bind -o ro "$file" "/proc/sys/${setting%=*}"
done

# The programs have these paths built in. As on a real node, only /run is lost in a power cut.
mount --bind lib /var/lib
mount --bind log /var/log
mount -t tmpfs tmpfs /run
mount --make-rshared / # unshare has made it private, so nothing reaches the machine
cp -a bin /run/bin     # the folder may be on a file system that runs no programs
PATH=/run/bin:$PATH

containerd --config containerd.toml >>containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ] && [ -e ../api-ready ]; do
    kill -0 $! || { tail containerd.log && exit 1; }
    sleep 0.1
done
while true; do
    kubelet --config kubelet.json --kubeconfig "../$name.conf" --node-ip "$(cat address)" || sleep 0.2
done
