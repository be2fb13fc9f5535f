#!/bin/bash
# One job for each config that LIST names; options of slurm-submit follow.
#
#     ./ijepa.sh configs.yaml -p learnlab --nodes 2 --gpus-per-node 8
set -euo pipefail

slurm-sweep --list config="$1" -- python3 launch_ijepa.py '{config}' '{run_dir}' |
    slurm-submit --profile ijepa "${@:2}"
