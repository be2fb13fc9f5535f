#!/bin/bash
# Sweeps the learning rate, resumes the jobs that failed, and prints the run directory of each that finished.
#
#     ./sweep.sh python3 ddp.py --out {run_dir} --lr {lr}
set -euo pipefail

jobs=$(slurm-sweep lr=0.01,0.03,0.1 -- "$@" | slurm-submit -J 'lr-{lr}' -t 10 --snapshot)

for round in 1 2 3; do
    slurm-wait <<<"$jobs" >/dev/null || echo "round $round had failures" >&2
    slurm-status - --state finished --get run_dir <<<"$jobs"
    failed=$(slurm-status - --state failed,timeout,lost,cancelled --get id <<<"$jobs")
    [[ -n $failed ]] || exit 0
    ((round < 3)) || break
    jobs=$(slurm-status - --state failed,timeout,lost --json <<<"$failed" | slurm-resume --fresh | slurm-submit)
done

echo "these did not finish: ${failed//$'\n'/ }" >&2
exit 1
