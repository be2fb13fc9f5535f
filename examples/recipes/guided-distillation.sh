#!/bin/bash
# Options of slurm-submit come first, then -- and the arguments of the trainer.
#
#     ./guided-distillation.sh --num-machines 2 --num-gpus 8 --mem 320G -- --config-file C.yaml SEED 1
set -euo pipefail
options=()
while (($#)) && [[ $1 != -- ]]; do options+=("$1") && shift; done
(($# == 0)) || shift

# detectron2 takes every word after the first KEY VALUE pair for a config option, so the flags go first.
exec slurm-submit --profile guided-distillation "${options[@]}" -- \
    python3 train_net.py --num-gpus '{gpus_per_node}' --num-machines '{nodes}' --machine-rank '{node_rank}' \
    --dist-url '{dist_url}' '{resume_args}' "$@" OUTPUT_DIR '{run_dir}/output'
