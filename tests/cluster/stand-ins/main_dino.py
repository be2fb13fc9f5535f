"""A stand-in for DINO: ranks from RANK and WORLD_SIZE, and a fixed checkpoint name."""

import argparse
import os
from pathlib import Path

from stand_in import train

parser = argparse.ArgumentParser()
parser.add_argument("--dist_url")
parser.add_argument("--output_dir", type=Path)
args = parser.parse_args()
rendezvous = Path(args.dist_url.removeprefix("file://"))
assert rendezvous.parent.is_dir()
rank, checkpoint = os.environ["RANK"], args.output_dir / "checkpoint.pth"


def save():
    if rank == "0":
        (args.output_dir / "checkpoint0000.pth").write_text("weights")
        checkpoint.write_bytes(b"PK\x03\x04 cut by the interruption")


resumes = os.environ["SLURMLINE_ATTEMPT"] != "0" and checkpoint.read_text() == "weights"
place = f"{rank}/{os.environ['WORLD_SIZE']} gpu {os.environ['LOCAL_RANK']}"
train(place, resumes and checkpoint, save)
