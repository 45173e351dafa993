#!/bin/bash
# Run a command with a temporary one-node SLURM cluster that has two fake GPUs. Requires root, on Debian.
# The cluster runs in a separate network namespace, whose only interface is loopback.
# With --accounting before the command, it has an accounting database.
set -euo pipefail

if [ "${1:-}" != --inside ]; then
    [ "$(id -u)" = 0 ] || { echo "error: the test cluster requires root" >&2; exit 1; }
    if ! hash slurmctld slurmd sbatch munged slurmdbd mariadbd ip 2> /dev/null; then
        # The packages must not start system-wide daemons.
        if [ ! -e /usr/sbin/policy-rc.d ]; then
            printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
            chmod +x /usr/sbin/policy-rc.d
            trap 'rm -f /usr/sbin/policy-rc.d' EXIT
        fi
        apt-get update -qq
        apt-get install -qq --no-install-recommends slurmctld slurmd slurm-client slurmdbd mariadb-server \
            munge iproute2
    fi
    unshare --net --uts --mount "$0" --inside "$@"
    exit
fi
shift
has_accounting=false
if [ "$1" = --accounting ]; then
    has_accounting=true
    shift
fi

hostname localhost
ip link set lo up
# SLURM cannot resolve localhost while 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo

cluster_directory=$(mktemp --directory)
chmod a+rx "$cluster_directory"
mkdir "$cluster_directory"/{state,spool}
for gpu_index in 0 1; do
    mknod "$cluster_directory/gpu$gpu_index" c 1 $((3 + 2 * gpu_index))
done
cat > "$cluster_directory/gres.conf" << CONFIG
Name=gpu Type=fake File=$cluster_directory/gpu0
Name=gpu Type=a100-80gb File=$cluster_directory/gpu1
CONFIG
sed "s|@CLUSTER@|$cluster_directory|" "$(dirname "$0")/slurm.conf" > "$cluster_directory/slurm.conf"
# Snakemake's job steps drop SLURM_CONF, so the config must be at the default path.
mount --bind "$cluster_directory" /etc/slurm

daemon_pids=()
start_daemon() {
    "$@" > "$cluster_directory/$1.log" 2>&1 &
    daemon_pids+=($!)
}
wait_until() {
    for _ in {1..600}; do
        "$@" && return
        sleep 0.2
    done
    tail "$cluster_directory"/*.log >&2
    return 1
}
is_idle() { sinfo --noheader --format %t 2> /dev/null | grep --quiet idle; }
start_accounting() {
    local options=(--no-defaults --user=root --datadir="$cluster_directory/database")
    mariadb-install-db "${options[@]}" --skip-test-db &> "$cluster_directory/mariadb-install-db.log"
    start_daemon mariadbd "${options[@]}" --skip-grant-tables --bind-address=127.0.0.1 \
        --socket="$cluster_directory/database.socket"
    wait_until test -S "$cluster_directory/database.socket"
    sed "s|@CLUSTER@|$cluster_directory|" "$(dirname "$0")/slurmdbd.conf" > /etc/slurm/slurmdbd.conf
    chmod 600 /etc/slurm/slurmdbd.conf
    cat >> /etc/slurm/slurm.conf << CONFIG
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass=$cluster_directory/munge.socket
AccountingStorageTRES=gres/gpu
AccountingStoreFlags=job_comment
CONFIG
    start_daemon slurmdbd -D
    wait_until is_accounting_up
}
is_accounting_up() { sacctmgr list cluster &> /dev/null; }
stop_cluster() {
    scancel --user root 2> /dev/null || true
    # In reverse order, because each daemon needs the earlier ones to shut down.
    for ((index = ${#daemon_pids[@]} - 1; index >= 0; index--)); do
        kill "${daemon_pids[index]}" 2> /dev/null || true
        wait "${daemon_pids[index]}" || true
    done
    rm --recursive --force "$cluster_directory"
}
trap stop_cluster EXIT

mungekey --create --keyfile "$cluster_directory/munge.key"
start_daemon munged --foreground --force --key-file "$cluster_directory/munge.key" \
    --socket "$cluster_directory/munge.socket" --pid-file "$cluster_directory/munge.pid" \
    --seed-file "$cluster_directory/munge.seed"
wait_until test -S "$cluster_directory/munge.socket"
if $has_accounting; then
    start_accounting
fi
start_daemon slurmctld -D
start_daemon slurmd -D
wait_until is_idle
TEST_CLUSTER_CONFIG=$cluster_directory/slurm.conf "$@"
