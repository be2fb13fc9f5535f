#!/bin/bash
# Options of slurm-submit come first, then -- and the arguments of the trainer.
#
#     ./vissl.sh -p learnlab --stage train=/datasets/in1k/train -- config=NAME 'config.DATA.TRAIN.DATA_PATHS=[{stage.train}]'
set -euo pipefail
options=()
while (($#)) && [[ $1 != -- ]]; do options+=("$1") && shift; done
(($# == 0)) || shift

exec slurm-submit --profile vissl "${options[@]}" -- \
    python3 tools/run_distributed_engines.py 'node_id={node_rank}' 'config.DISTRIBUTED.NUM_NODES={nodes}' \
    'config.DISTRIBUTED.NUM_PROC_PER_NODE={gpus_per_node}' 'config.DISTRIBUTED.RUN_ID={master_addr}:{master_port}' \
    'config.CHECKPOINT.DIR={run_dir}' "$@"
