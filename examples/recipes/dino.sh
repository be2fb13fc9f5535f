#!/bin/bash
# Options of slurm-submit come first, then -- and the arguments of the trainer.
#
#     ./dino.sh --use_volta32 -- --data_path /datasets/imagenet/train
set -euo pipefail
options=()
while (($#)) && [[ $1 != -- ]]; do options+=("$1") && shift; done
(($# == 0)) || shift

exec slurm-submit --profile dino "${options[@]}" -- \
    python3 main_dino.py --dist_url '{dist_url}' --output_dir '{run_dir}' "$@"
