#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=10
#
# A script of your own that borrows three small tools, and has no supervisor. Submit it again to continue.
#
#     sbatch by_hand.sbatch DATA OUT python3 ddp.py --out OUT
#
# The command finds its node's copy of DATA in $DATA, and the checkpoint to resume from in $CHECKPOINT.
set -euo pipefail
data=$1 out=$2
shift 2

mkdir -p "$out"
if slurm-checkpoint "$out" --is-finished; then
    echo "$out is finished"
    exit 0
fi
# If OUT has files but no usable checkpoint, the job stops rather than train from zero over them.
CHECKPOINT=
[[ -z $(ls -A "$out") ]] || CHECKPOINT=$(slurm-checkpoint "$out")
export CHECKPOINT

clean_up() {
    srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 slurm-stage --clean "$data"
}
trap clean_up EXIT

# Every task asks for the data, and one on each node copies it.
srun --kill-on-bad-exit=1 bash -c 'DATA=$(slurm-stage "$0") && export DATA && exec slurm-env -- "$@"' "$data" "$@"
