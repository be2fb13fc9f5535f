"""A stand-in for VISSL: overrides, the node from SLURM_NODEID, and numbered phases."""

import os
import sys
from pathlib import Path

sys.path.append(".")
from stand_in import train

config = dict(argument.split("=", 1) for argument in sys.argv[1:])
folder = Path(config["config.CHECKPOINT.DIR"])
data = Path(config["config.DATA.TRAIN.DATA_PATHS"].strip("[]"))
assert "RANK" not in os.environ and "://" not in config["config.DISTRIBUTED.RUN_ID"]
assert data.is_relative_to("/scratch") and (data / "train.py").exists()
assert config["node_id"] == os.environ["SLURM_NODEID"]
place = f"node {config['node_id']} procs {config['config.DISTRIBUTED.NUM_PROC_PER_NODE']}"
latest = max(folder.glob("model_phase*.torch"), default=None)
train(place, latest, lambda: (folder / "model_phase1.torch").write_text("weights"))
(folder / "model_final_checkpoint_phase2.torch").write_text("weights")
