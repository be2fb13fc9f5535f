"""A stand-in for detectron2: flags only, KEY VALUE pairs last, and a pointer file."""

import argparse
from pathlib import Path

from stand_in import train

parser = argparse.ArgumentParser()
for flag in ["--num-gpus", "--num-machines", "--machine-rank", "--dist-url", "--config-file"]:
    parser.add_argument(flag, required=True)
parser.add_argument("--resume", action="store_true")
parser.add_argument("opts", nargs=argparse.REMAINDER)
args = parser.parse_args()
output = Path(args.opts[args.opts.index("OUTPUT_DIR") + 1])
pointer = output / "last_checkpoint"


def save():
    output.mkdir(exist_ok=True)
    (output / "model_best.pth").write_text("weights")
    pointer.write_text("model_best.pth")


place = f"machine {args.machine_rank}/{args.num_machines} gpus {args.num_gpus}"
train(place, args.resume and output / pointer.read_text(), save)
