"""The benchmark's work, done with submitit.

The arguments are `submit N`, `run NODES SETUP PROGRAM`, `train COMMAND...` or `snapshot DIR`.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import submitit


class Training:
    """Runs a trainer. At submitit's warning it passes that on, waits, and has the job requeued."""

    pid: int

    def __call__(self, command: list[str]) -> None:
        self.pid = os.posix_spawn(command[0], command, os.environ)
        # A trainer that runs inside submitit's process would get a preemption's TERM itself.
        signal.signal(signal.SIGTERM, lambda *_: os.kill(self.pid, signal.SIGTERM))
        _, status = os.waitpid(self.pid, 0)
        if status != 0:
            raise RuntimeError(f"the trainer ended with the wait status {status}")

    def checkpoint(self, command: list[str]) -> submitit.helpers.DelayedSubmission:
        os.kill(self.pid, signal.SIGUSR1)
        os.waitpid(self.pid, 0)
        return submitit.helpers.DelayedSubmission(Training(), command)


def main() -> None:
    action, *arguments = sys.argv[1:]
    if action == "snapshot":
        with submitit.helpers.RsyncSnapshot(Path(arguments[0]).resolve()):
            return
    executor = submitit.SlurmExecutor(folder="submitit-logs", max_num_timeout=30)
    if action == "run":
        nodes, setup, program = arguments
        executor.update_parameters(nodes=int(nodes), ntasks_per_node=1, time=10, setup=[setup])
        executor.update_parameters(srun_args=["--kill-on-bad-exit"])
        executor.submit(subprocess.check_call, [program])
        return
    executor.update_parameters(additional_parameters={"hold": True})
    if action == "train":
        executor.update_parameters(partition="scavenge", time=2, signal_delay_s=30)
        executor.submit(Training(), arguments)
    elif arguments == ["1"]:
        executor.submit(abs, 1)
    else:
        executor.map_array(abs, range(int(arguments[0])))


if __name__ == "__main__":
    main()
