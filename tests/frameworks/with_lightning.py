"""A tiny Hydra and Lightning job that knows nothing of slurmline."""

import os
import time

import hydra
import lightning
import torch
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def on_train_start(self):
        print(f"starts at step {self.global_step}")
        # Too slow to finish in one time limit, and quick once resumed, however busy the machine is.
        self.pause = 0.2 if self.global_step == 0 else 0

    def training_step(self, batch):
        time.sleep(self.pause)
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


ConfigStore.instance().store(name="config", node={"ckpt_path": None})


@hydra.main(config_name="config", version_base="1.3")
def main(config):
    trainer = lightning.Trainer(
        default_root_dir=HydraConfig.get().runtime.output_dir,
        num_nodes=int(os.environ["SLURM_NNODES"]),
        devices=1,
        strategy="ddp",
        max_steps=220,
        enable_progress_bar=False,
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(20, 4)), ckpt_path=config.ckpt_path)


if __name__ == "__main__":
    main()
