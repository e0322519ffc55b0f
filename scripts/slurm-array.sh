#!/usr/bin/env bash
# Runs the array of docs/several-gpus.md on a one-node Slurm of its own, on the CPU, and interrupts
# two of its tasks. It needs kbench on PATH, and Debian's slurm-wlm and munge.
set -euo pipefail
page=$(dirname "$0")/../docs/several-gpus.md
PATH=$PATH:/usr/sbin

fail() {
    echo "error: $*" >&2
    exit 1
}

await() {
    for _ in $(seq 600); do
        if "$@"; then return; fi
        sleep 0.5
    done
    fail "this never became true: $*"
}

for program in kbench munged slurmctld slurmd sbatch; do
    command -v "$program" > /dev/null || fail "$program is not on PATH"
done
recipe=$(sed -n '/^#!\/bin\/bash$/,/^```$/p' "$page" | sed '$d; s/--backend cuda/--backend cpu/')
work=$(mktemp -d)
cd "$work"
chmod 755 . # Munge refuses a socket that others cannot reach.
echo "$recipe" > shards.sbatch

stop() {
    status=$?
    scancel --me 2> /dev/null || true
    jobs -p | xargs -r kill 2> /dev/null || true
    wait
    if [ "$status" = 0 ]; then rm -rf "$work"; else echo "The logs are in $work." >&2; fi
}
export SLURM_CONF=$work/slurm.conf
trap stop EXIT

start_slurm() {
    mkdir state spool
    port=$((20000 + RANDOM % 10000))
    # The node claims four cores, and four device files as its GPUs, so that no task waits for one.
    cat > slurm.conf << END
ClusterName=kbench
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$work/munge.socket,cred_expire=5
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:4
PartitionName=all Nodes=node Default=YES
END
    printf 'Name=gpu File=/dev/%s\n' null zero full random > gres.conf
    mungekey --create --keyfile munge.key
    munged --foreground --key-file munge.key --socket "$work/munge.socket" --pid-file munged.pid \
        --seed-file munged.seed > munged.log 2>&1 &
    await test -S munge.socket
    slurmctld -D > slurmctld.log 2>&1 &
    slurmd -D -N node > slurmd.log 2>&1 &
    await is_idle
}

is_idle() { [ "$(sinfo --noheader --format %t 2> /dev/null)" = idle ]; }

# Each task gets one case of each file. Tasks 2 and 3 stop in the second, on their first try.
write_cases() {
    mkdir cases
    cat > cases/kernels.py << END
import os
import pathlib
import time


def reference(x):
    return x * 2


def pauses(x):
    task = os.environ["SLURM_ARRAY_TASK_ID"]
    if task in "23" and "SLURM_RESTART_COUNT" not in os.environ:
        pathlib.Path("$work", f"paused-{task}").touch()
        time.sleep(250)
    return x + x
END
    for op in first:reference second:pauses; do
        cat > "cases/${op%:*}.yaml" << END
reference: kernels.py:reference
candidates: {mine: kernels.py:${op#*:}}
cases:
  - name: vec
    sweep: {n: [100, 200, 300, 400]}
    inputs: {x: {shape: [n], dtype: float32, dist: normal}}
    outputs: {out: {shape: [n], dtype: float32}}
END
    done
}

is_stopped() { [ -z "$(squeue --noheader --jobs "$1" --states running,completing)" ]; }

# Tasks on one CPU take turns, so the two pauses come in either order.
interrupt_one() {
    await compgen -G 'paused-*' > /dev/null
    for marker in paused-*; do task=${marker#paused-}; done
    rm "paused-$task"
    sha256sum "kbench-runs/$job/$task"/records/*.json >> stored-before
    if [ "$task" = 3 ]; then
        echo "killing task 3 with SIGKILL, and requeueing it"
        scancel --full --signal KILL "${job}_3"
        await is_stopped "${job}_3"
    else
        echo "requeueing task 2 while it runs"
    fi
    scontrol requeue "${job}_$task"
}

start_slurm
write_cases
sbatch --parsable --wait shards.sbatch > job &
submitted=$!
await compgen -G 'kbench-runs/*' > /dev/null
job=$(basename kbench-runs/*)
interrupt_one
interrupt_one
wait "$submitted" || fail "sbatch --wait exited $?: $(tail -n 2 slurm-*.out)"
[ "$(cat job)" = "$job" ] || fail "sbatch named job $(cat job), not $job"

kbench report "kbench-runs/$job" > report.txt
grep -q '^16 passed\.$' report.txt || fail "the report does not have 16 rows that passed"
kbench validate "kbench-runs/$job"
sha256sum --check --quiet stored-before
echo "$(sinfo --version): every row passed, and the $(wc -l < stored-before) stored before were kept."
