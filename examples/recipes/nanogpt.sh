#!/bin/bash
# Options of slurm-submit come first, then -- and the arguments of the trainer.
#
#     ./nanogpt.sh --num_gpus 1 --vram 24GB -- --data_dir /datasets/shakespeare
set -euo pipefail
options=()
while (($#)) && [[ $1 != -- ]]; do options+=("$1") && shift; done
(($# == 0)) || shift

exec slurm-submit --profile nanogpt-lightning "${options[@]}" -- python3 '{code_dir}/transformer_lightning.py' "$@"
