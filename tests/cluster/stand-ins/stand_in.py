"""What the stand-ins share. They are not the trainers: they only read ranks and checkpoints as those do."""

import time
from pathlib import Path


def train(place, resumed_from, save):
    """Saves and waits to be interrupted; ends once it is started from a checkpoint."""
    print(place, "from", Path(resumed_from).name if resumed_from else "zero")
    if resumed_from:
        Path(resumed_from).read_bytes()
    else:
        save()
        print("saved")
        time.sleep(600)
