"""The tutorial's trainer. It needs only Python, and fits a line to points by gradient descent.

Like most trainers, it knows nothing of Slurm, has no signal handler, overwrites one checkpoint
after each epoch, and resumes only if it is given `--resume`.
"""

import argparse
import pickle
import time
from pathlib import Path

POINTS = [(x / 10, 3 * x / 10 + 1) for x in range(-10, 11)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="directory for the results")
    parser.add_argument("--epochs", type=int, default=5, help="each takes two seconds")
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--resume", type=Path, help="a checkpoint to continue from")
    return parser.parse_args()


def train_one_epoch(slope: float, offset: float, lr: float) -> tuple[float, float]:
    for x, y in POINTS:
        error = slope * x + offset - y
        slope -= lr * error * x
        offset -= lr * error
    time.sleep(2)
    return slope, offset


def main() -> None:
    args = parse_arguments()
    args.out.mkdir(parents=True, exist_ok=True)
    epoch, slope, offset = 0, 0.0, 0.0
    if args.resume:
        epoch, slope, offset = pickle.loads(args.resume.read_bytes())
        print(f"resuming after epoch {epoch}", flush=True)

    while epoch < args.epochs:
        slope, offset = train_one_epoch(slope, offset, args.lr)
        epoch += 1
        loss = sum((slope * x + offset - y) ** 2 for x, y in POINTS) / len(POINTS)
        (args.out / "checkpoint.pkl").write_bytes(pickle.dumps((epoch, slope, offset)))
        print(f"epoch {epoch} loss: {loss:.3g}", flush=True)


if __name__ == "__main__":
    main()
