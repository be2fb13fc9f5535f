"""A small PyTorch DDP training that checkpoints, resumes, and saves when it is warned.

It uses NCCL where there are GPUs and gloo elsewhere. Each batch depends only on its step and
rank, so an interrupted run ends with the same weights as one that was left alone.

    slurm-submit -N 2 --ntasks-per-node 2 -t 10 -- python3 examples/ddp.py --out {run_dir}
"""

import argparse
import hashlib
import os
import signal
import threading
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="directory for checkpoints")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--save-every", type=int, default=50)
    parser.add_argument("--lr", type=float, default=0.05)
    parser.add_argument("--pause", type=float, default=0.0, help="seconds to add to each step")
    parser.add_argument("--dist-url", default="env://")
    return parser.parse_args()


def join_group(url: str) -> torch.device:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        init_method=url,
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
    )
    return device


def batch(step: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    generator = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
    inputs = torch.randn(64, 8, generator=generator)
    return inputs.to(device), inputs.sum(dim=1, keepdim=True).sin().to(device)


def save(state: dict[str, Any], path: Path) -> None:
    """Writes the file whole or not at all."""
    temporary = path.with_name(f".{path.name}.tmp")
    torch.save(state, temporary)
    temporary.replace(path)


def digest(model: nn.Module) -> str:
    values = [parameter.detach().cpu().tolist() for parameter in model.parameters()]
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def main() -> None:
    args = parse_arguments()
    warned = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: warned.set())
    torch.set_num_threads(1)
    device = join_group(args.dist_url)
    leads = dist.get_rank() == 0

    torch.manual_seed(int(os.environ.get("SEED", "0")))
    model = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 1)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=args.lr, momentum=0.9)
    args.out.mkdir(parents=True, exist_ok=True)
    checkpoint, step = args.out / "checkpoint.pt", 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step = state["step"]
    parallel = DistributedDataParallel(model)
    # DDP reorders its buckets after its first pass, and with them the order of its sums. Spending
    # that pass here keeps a restarted run equal to the last bit.
    parallel(batch(0, device)[0]).sum().backward()
    print(f"rank {dist.get_rank()} of {dist.get_world_size()} on {device} starts at step {step}")

    while step < args.steps:
        inputs, targets = batch(step, device)
        loss = nn.functional.mse_loss(parallel(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        time.sleep(args.pause)

        # The warning reaches ranks at different moments, and all must stop at the same step.
        stops = torch.tensor(float(warned.is_set()), device=device)
        dist.all_reduce(stops)
        if leads and (stops.item() or step % args.save_every == 0):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            save(state, checkpoint)
            print(f"step {step}: loss {loss.item():.4f}, saved")
        if stops.item():
            print(f"told to stop at step {step}")
            break

    if leads and step == args.steps:
        save(model.state_dict(), args.out / "model_final.pt")
        print(f"final weights {digest(model)}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
