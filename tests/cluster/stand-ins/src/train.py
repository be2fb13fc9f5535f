"""A stand-in for I-JEPA: it narrows the GPUs on import, keeps an existing group, and resumes if told to."""

import os
from pathlib import Path

import torch.distributed as dist
from stand_in import train

os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["SLURM_LOCALID"]


def main(args, resume_preempt=False):
    latest = Path(args["logging"]["folder"]) / "jepa-latest.pth.tar"
    place = f"{dist.get_rank()}/{dist.get_world_size()}"
    train(place, resume_preempt and latest, lambda: latest.write_text("weights"))
