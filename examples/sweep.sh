#!/bin/bash
# Sweeps the learning rate, resumes the jobs that failed, and prints the run directory of each that finished.
#
#     ./sweep.sh python3 ddp.py --out {run_dir} --lr {lr}
set -euo pipefail

jobs=$(slurm-sweep lr=0.01,0.03,0.1 -- "$@" | slurm-submit -J 'lr-{lr}' -t 10 --snapshot)

cancelled=
for round in 1 2 3; do
    slurm-wait <<<"$jobs" >/dev/null || echo "round $round had failures" >&2
    slurm-status - --state finished --get run_dir <<<"$jobs"
    # Whoever cancelled a job does not want it back.
    cancelled+=" $(slurm-status - --state cancelled --get id <<<"$jobs")"
    failed=$(slurm-status - --state failed,timeout,lost --get id <<<"$jobs")
    [[ -n $failed && $round != 3 ]] || break
    jobs=$(slurm-resume --fresh <<<"$failed" | slurm-submit)
done

unfinished=$(xargs <<<"$cancelled $failed")
[[ -n $unfinished ]] || exit 0
echo "these did not finish: $unfinished" >&2
exit 1
