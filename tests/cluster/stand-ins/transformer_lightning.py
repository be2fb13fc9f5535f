"""A stand-in for nanogpt under Lightning: Slurm's own variables, and a save and requeue on USR1."""

import os
import signal
import subprocess
from pathlib import Path

from stand_in import train


def save_and_requeue(*_):
    Path("hpc_ckpt_1.ckpt").write_text("weights")
    subprocess.call(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]])


assert os.environ["SLURM_JOB_NAME"] != "bash" and os.environ["SLURM_NTASKS_PER_NODE"] == "1"
signal.signal(signal.SIGUSR1, save_and_requeue)
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
place = f"{os.environ['SLURM_PROCID']}/{os.environ['SLURM_NTASKS']}"
train(place, max(Path().glob("hpc_ckpt_*.ckpt"), default=None), lambda: None)
Path("final.ckpt").write_text("weights")
