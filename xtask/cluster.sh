#!/bin/bash
# The test cluster: a real Slurm with accounting on one Debian machine. `cargo xtask cluster` calls this.
#
# Each host has its own host name, network namespace and /scratch. They are joined by a bridge with no
# route out, and share the rest of this machine's file system. $STATE/stale is shared too, but each
# host caches it for 30 s, as an NFS client does. The hosts are `login`, the nodes n1 to n3 and s1 to s9
# of the cluster `test`, and the node o1 of a second cluster, `other`.
#
#   up RELEASE TRACKING [SLURM_CONF_LINE...]   RELEASE is "host", "24.11" or "26.05"
#   run CMD...                                 on the login host, as an unprivileged user
#   run-as-teammate CMD...                     the same as a second user, who shares the group `team`
#   on HOST CMD...                             as root
#   cut-off NODE, reconnect NODE               its network link; it still reaches the file systems
#   freeze NODE, thaw NODE                     all its processes
#   down
#
# CLUSTER_PROGRAMS names another directory for `run` to find the programs in, to try two builds at once.
set -euo pipefail

readonly STATE=/var/tmp/slurmline-cluster
readonly ACCOUNT=slurmline
readonly TEAMMATE=teammate
readonly NODES=(n{1..3} s{1..9})
readonly ALL_NODES=("${NODES[@]}" o1)
readonly NETWORK=10.78.0
readonly SLURM=(slurmctld slurmd slurmdbd slurm-client slurm-wlm-basic-plugins slurm-wlm-mysql-plugin munge)
readonly TOOLS=(iproute2 procps hostname git jq make python3 python3-torch python3-numpy python3-yaml rsync strace time)
SELF=$(realpath "$0")

die() {
    echo "cluster: $*" >&2
    exit 1
}

on() {
    local pid
    pid=$(cat "$STATE/run/$1.pid" 2>/dev/null) || die "it is not up; run: cargo xtask cluster up"
    nsenter --target "$pid" --net --uts --mount --cgroup --root --wd \
        env --chdir="${DIR:-/}" SLURM_CONF="$STATE/etc/slurm.conf" "${@:2}"
}

run_as() {
    local dir=$STATE/home
    [[ $PWD != "$STATE"/* ]] || dir=$PWD
    # Debian 13's torch is built without libuv, and has to be told.
    DIR=$dir on login setpriv --reuid="$1" --regid="$1" --init-groups env -i \
        HOME="$2" USER="$1" LANG=C.UTF-8 USE_LIBUV=0 TERM="${TERM:-dumb}" \
        PATH="${CLUSTER_PROGRAMS:-$STATE/bin}:/usr/bin:/bin" SLURM_CONF="$STATE/etc/slurm.conf" "${@:3}"
}

run() {
    run_as $ACCOUNT "$STATE/home" "$@"
}

run_as_teammate() {
    run_as $TEAMMATE "$STATE/teammate" "$@"
}

cut_off() {
    ip -n "slurmline-$1" link set eth0 down
}

reconnect() {
    ip -n "slurmline-$1" link set eth0 up
    ip -n "slurmline-$1" route replace default via "$NETWORK.1"
}

# signal_host SIGNAL HOST
signal_host() {
    local pid
    for pid in $(ip netns pids "slurmline-$2"); do
        # It may have ended since it was listed.
        kill "-$1" "$pid" 2>/dev/null || true
    done
}

freeze() {
    signal_host STOP "$1"
    # Once more, for what was started in the meantime.
    signal_host STOP "$1"
}

thaw() {
    signal_host CONT "$1"
}

until_true() {
    local deadline=$((SECONDS + 90))
    until "${@:2}" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || die "$1 did not start:"$'\n'"$("${@:2}" 2>&1; tail -n 15 "$STATE"/log/*)"
        sleep 0.1
    done
}

# install ROOT PACKAGE...
install_packages() {
    chroot "$1" dpkg -s "${@:2}" >/dev/null 2>&1 && return
    chroot "$1" apt-get update -qq
    DEBIAN_FRONTEND=noninteractive chroot "$1" apt-get install -qq --no-install-recommends "${@:2}" >/dev/null
}

# make_tree ROOT SUITE: a Debian of another release, for the Slurm that it has.
make_tree() {
    if [[ ! -e $1/usr/bin/apt-get ]]; then
        install_packages / debootstrap
        local mirror
        mirror=$(apt-get indextargets --format '$(REPO_URI)' | grep -v security | sed -n 1p)
        # debootstrap has no script for a suite that is newer than itself, and sid's suits them all.
        debootstrap --variant=minbase "$2" "$1" "$mirror" /usr/share/debootstrap/scripts/sid >/dev/null
    fi
    cp /etc/hosts /etc/resolv.conf "$1/etc/"
    # It uses this machine's mirror, and so needs this machine's rules for how old that may be.
    apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date >"$1/etc/apt/apt.conf.d/mirror"
    printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$1/usr/sbin/policy-rc.d"
}

# add_users ROOT
add_users() {
    chroot "$1" groupadd --force --gid 4300 team
    chroot "$1" id $ACCOUNT >/dev/null 2>&1 ||
        chroot "$1" useradd --uid 4343 --home-dir "$STATE/home" --shell /bin/bash $ACCOUNT
    chroot "$1" id $TEAMMATE >/dev/null 2>&1 ||
        chroot "$1" useradd --uid 4344 --home-dir "$STATE/teammate" --shell /bin/bash $TEAMMATE
    chroot "$1" gpasswd --members $ACCOUNT,$TEAMMATE team
}

mount_freezer() {
    mount -t tmpfs tmpfs /sys/fs/cgroup
    mkdir /sys/fs/cgroup/freezer
    mount -t cgroup -o freezer freezer /sys/fs/cgroup/freezer
}

# Each host gets a cgroup of its own as its root, so that it shares no job's cgroup with another Slurm.
enter_cgroup() {
    mount_freezer
    mkdir -p "/sys/fs/cgroup/freezer/test-cluster/$1"
    echo $$ >"/sys/fs/cgroup/freezer/test-cluster/$1/cgroup.procs"
    exec unshare --cgroup "$SELF" be-host "$@"
}

# The process that keeps a host's namespaces alive.
be_host() {
    local name=$1 root=${2%/}
    hostname "$name"
    umount --recursive /sys/fs/cgroup/freezer
    mount_freezer
    if [[ -n $root ]]; then
        for shared in /dev /proc /sys /tmp "$STATE"; do
            mkdir -p "$root$shared"
            mount --rbind "$shared" "$root$shared"
        done
    fi
    bindfs -o attr_timeout=30,entry_timeout=30,negative_timeout=30 "$STATE/behind-stale" "$root$STATE/stale"
    mkdir -p "$root/scratch"
    mount -t tmpfs -o mode=1777 tmpfs "$root/scratch"
    mount --bind "$STATE/etc/hosts" "$root/etc/hosts"
    echo $$ >"$STATE/run/$name.pid"
    exec chroot "$root/" sleep infinity
}

connect_hosts() {
    local login=(ip -n slurmline-login)
    ip netns add slurmline-login
    "${login[@]}" link set lo up
    "${login[@]}" link add switch up type bridge
    "${login[@]}" address add "$NETWORK.1/24" dev switch
    printf '127.0.0.1 localhost\n%s.1 login\n' $NETWORK >"$STATE/etc/hosts"
    local last_byte=11
    for node in "${ALL_NODES[@]}"; do
        local there=(ip -n "slurmline-$node") address=$NETWORK.$((last_byte++))
        ip netns add "slurmline-$node"
        "${login[@]}" link add "$node" up master switch type veth peer name eth0 netns "slurmline-$node"
        "${there[@]}" link set lo up
        "${there[@]}" address add "$address/24" dev eth0
        reconnect "$node"
        echo "$address $node" >>"$STATE/etc/hosts"
    done
}

# common_settings CLUSTER TRACKING
common_settings() {
    cat <<CONF
ClusterName=$1
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket=$STATE/run/munge.sock,cred_expire=5
StateSaveLocation=$STATE/state/$1
SlurmdSpoolDir=$STATE/spool/%n
SlurmdPidFile=$STATE/run/slurmd-%n.pid
SlurmctldLogFile=$STATE/log/slurmctld-$1.log
SlurmdLogFile=$STATE/log/slurmd-%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/$2
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1024
MaxJobCount=200000
SchedulerParameters=sched_interval=1,bf_interval=2,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MinJobAge=900
KillWait=10
SlurmdTimeout=30
ReturnToService=2
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=login
AccountingStoragePass=$STATE/run/munge.sock
AccountingStorageTRES=gres/gpu
GresTypes=gpu,VRAM,red,green,blue,black
CONF
}

# The nodes claim to be large, so that tests with real launchers' requests run side by side. n3 is only in
# `whole`, so that a test can set it down, and s1 to s9 are in `spare`, for tests to take and break, and in
# threes for the fault campaign. A job in `urgent` preempts the one in `scavenge`, `grace` or `evict` that
# holds the token (red, green, blue or black) that it asks for, and perhaps others there.
#
# The cluster `other` has stricter rules: users see only their own jobs, and the QOS `few` takes five of each.
configure() {
    local tracking=$1 etc=$STATE/etc
    cat >"$etc/other.conf" <<CONF
$(common_settings other "$tracking")
SlurmctldPort=6827
SlurmctldPidFile=$STATE/run/slurmctld-other.pid
PrivateData=jobs
AccountingStorageEnforce=limits,qos
NodeName=o1 CPUs=640 RealMemory=4194304 Gres=gpu:48,VRAM:no_consume:32G,red:1,green:1,blue:1,black:1
PartitionName=learnfair Nodes=o1 Default=YES MaxTime=3-00:00:00
CONF
    cat >"$etc/slurm.conf" <<CONF
$(common_settings test "$tracking")
SlurmctldPidFile=$STATE/run/slurmctld.pid
NodeName=n[1-3],s[1-9] CPUs=640 RealMemory=4194304 Features=volta32gb Gres=gpu:48,VRAM:no_consume:32G,red:1,green:1,blue:1,black:1
PartitionName=DEFAULT Nodes=n[1-2] MaxTime=3-00:00:00 PriorityTier=1 PreemptMode=OFF
PartitionName=learnfair Default=YES
PartitionName=learnlab
PartitionName=NORMAL
PartitionName=scavenge PreemptMode=REQUEUE
PartitionName=grace PreemptMode=REQUEUE GraceTime=40
PartitionName=evict PreemptMode=CANCEL GraceTime=40
PartitionName=urgent PriorityTier=2
PartitionName=whole Nodes=n[1-3]
PartitionName=spare Nodes=s[1-9]
PartitionName=from-s1 Nodes=s[1-3]
PartitionName=from-s4 Nodes=s[4-6]
PartitionName=from-s7 Nodes=s[7-9]
CONF
    printf '%s\n' "${@:2}" >>"$etc/slurm.conf"
    install -m 600 /dev/stdin "$etc/slurmdbd.conf" <<CONF
DbdHost=login
SlurmUser=root
AuthInfo=socket=$STATE/run/munge.sock
PidFile=$STATE/run/slurmdbd.pid
LogFile=$STATE/log/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
CONF
    for gpu in {0..47}; do mknod "$STATE/dev/gpu$gpu" c 1 3; done
    {
        echo "Name=gpu File=$STATE/dev/gpu[0-47]"
        echo "Name=VRAM Count=32G Flags=CountOnly"
        printf 'Name=%s Count=1 Flags=CountOnly\n' red green blue black
    } >"$etc/gres.conf"
    echo CgroupPlugin=cgroup/v1 >"$etc/cgroup.conf"
    head -c 256 /dev/urandom | install -m 400 /dev/stdin "$etc/munge.key"
}

# nodes_are_idle CLUSTER COUNT
nodes_are_idle() {
    (($(on login sinfo --clusters="$1" --Node --states=idle --format='node %N' | sort -u | grep -c '^node [a-z]') == $2))
}

start_other_cluster() {
    local settings=SLURM_CONF=$STATE/etc/other.conf
    on login sacctmgr --immediate add cluster other
    on login sacctmgr --immediate add qos few MaxSubmitJobsPerUser=5
    on login sacctmgr --immediate add account lab cluster=other
    on login sacctmgr --immediate add user $ACCOUNT,$TEAMMATE cluster=other account=lab qos=normal,few defaultqos=normal
    on login "$settings" slurmctld
    on o1 "$settings" slurmd -N o1
}

start_daemons() {
    local database=(--no-defaults --user=root "--datadir=$STATE/db") socket=--socket=$STATE/run/mariadb.sock
    mariadb-install-db "${database[@]}" >"$STATE/log/mariadb.log" 2>&1
    setsid ip netns exec slurmline-login mariadbd "${database[@]}" "$socket" --bind-address=127.0.0.1 \
        --skip-grant-tables --innodb-flush-log-at-trx-commit=0 >>"$STATE/log/mariadb.log" 2>&1 &
    until_true MariaDB mariadb-admin --no-defaults "$socket" ping
    on login munged --force --key-file="$STATE/etc/munge.key" --socket="$STATE/run/munge.sock" \
        --pid-file="$STATE/run/munged.pid" --log-file="$STATE/log/munged.log" --seed-file="$STATE/run/munged.seed"
    on login slurmdbd
    until_true slurmdbd on login sacctmgr --noheader list cluster
    on login slurmctld
    for node in "${NODES[@]}"; do on "$node" slurmd -N "$node"; done
    start_other_cluster
    until_true "a node" nodes_are_idle test ${#NODES[@]}
    until_true "the other cluster" nodes_are_idle other 1
}

up() {
    local release=$1 root=/
    ((EUID == 0)) || die "it needs root, to make namespaces and install Slurm"
    exec </dev/null
    install_packages / mariadb-server iproute2 bindfs
    case $release in
    host) ;;
    24.11) root=/var/tmp/slurmline-trixie && make_tree $root trixie ;;
    26.05) root=/var/tmp/slurmline-forky && make_tree $root forky ;;
    *) die "there is no recipe for Slurm $release" ;;
    esac
    install_packages $root "${SLURM[@]}" "${TOOLS[@]}"
    local version
    version=$(chroot $root dpkg-query --show --showformat='${Version}' slurmctld)
    [[ $release == host || $version == "$release".* ]] || die "Debian now has Slurm $version there, not $release"
    down
    mkdir -p "$STATE"/{bin,db,dev,etc,home,teammate,log,run,state/{test,other},stale} "${ALL_NODES[@]/#/$STATE/spool/}"
    mkdir -m 1777 "$STATE/behind-stale"
    add_users /
    add_users $root
    chown $ACCOUNT: "$STATE/home"
    chown $TEAMMATE: "$STATE/teammate"
    # Small file systems that all hosts share, for the fault campaign to fill.
    for disk in "$STATE"/disks/{0..10}; do
        mkdir -p "$disk"
        mount -t tmpfs -o size=32m,mode=1777 tmpfs "$disk"
    done
    connect_hosts
    configure "${@:2}"
    for host in login "${ALL_NODES[@]}"; do
        setsid ip netns exec "slurmline-$host" unshare --uts --mount --cgroup --propagation private \
            "$SELF" enter-cgroup "$host" "$root" >>"$STATE/log/hosts.log" 2>&1 &
        until_true "$host" sh -c "grep -qx sleep /proc/\$(cat $STATE/run/$host.pid)/comm"
    done
    start_daemons >>"$STATE/log/daemons.log"
    echo "cluster: $(on login sinfo --version) with ${#NODES[@]} idle nodes, tracking by $2" >&2
}

# Ends the processes in the cluster's own network namespaces, and no others.
down() {
    local pids
    for host in "${ALL_NODES[@]}" login; do
        [[ -e /run/netns/slurmline-$host ]] || continue
        while mapfile -t pids < <(ip netns pids "slurmline-$host") && ((${#pids[@]})); do
            kill -KILL "${pids[@]}" 2>/dev/null || true
            sleep 0.1
        done
        ip netns delete "slurmline-$host"
    done
    unshare --mount --cgroup "$SELF" remove-cgroups
    for disk in "$STATE"/disks/*; do
        if mountpoint -q "$disk"; then umount --lazy "$disk"; fi
    done
    rm -rf --one-file-system "$STATE"
}

remove_cgroups() {
    mount_freezer
    # A killed process holds its cgroup until it is reaped, and the next `up` can reuse what stays.
    find /sys/fs/cgroup/freezer/test-cluster -depth -type d -delete 2>/dev/null || true
}

case ${1:-} in
up | down | run | run-as-teammate | on | cut-off | reconnect | freeze | thaw) "${1//-/_}" "${@:2}" ;;
enter-cgroup | be-host | remove-cgroups) "${1//-/_}" "${@:2}" ;;
*) die "usage: cluster.sh up|down|run|run-as-teammate|on|cut-off|reconnect|freeze|thaw" ;;
esac
