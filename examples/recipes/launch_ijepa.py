"""Starts one rank of I-JEPA, which has no multi-node entry point of its own."""

import argparse
import os
from pathlib import Path

import torch.distributed as dist
import yaml


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("folder")
    parser.add_argument("--resume", action="store_true")
    args = parser.parse_args()
    config = yaml.safe_load(args.config.read_text())
    config["logging"]["folder"] = args.folder
    if args.resume:
        # Otherwise every restart would go back to the checkpoint that the run began from.
        config["meta"]["read_checkpoint"] = None
    print(config)

    # Importing the trainer narrows the GPUs to the one numbered SLURM_LOCALID, which is ours only
    # where the job's GPUs are numbered from 0. So that choice is made again, among the job's own.
    granted = [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name]
    from src.train import main as train

    if granted:
        os.environ["CUDA_VISIBLE_DEVICES"] = granted[int(os.environ["LOCAL_RANK"])]

    # The trainer keeps a group that exists. Its own would use a fixed port, on which two jobs clash.
    dist.init_process_group("nccl" if dist.is_nccl_available() else "gloo")
    train(args=config, resume_preempt=args.resume)


if __name__ == "__main__":
    main()
