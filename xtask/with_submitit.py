"""The benchmark's work, done with submitit: `submit N`, `run NODES SETUP PROGRAM` or `snapshot DIR`."""

import subprocess
import sys
from pathlib import Path

import submitit


def main() -> None:
    action, *arguments = sys.argv[1:]
    if action == "snapshot":
        with submitit.helpers.RsyncSnapshot(Path(arguments[0]).resolve()):
            return
    executor = submitit.SlurmExecutor(folder="submitit-logs")
    if action == "run":
        nodes, setup, program = arguments
        executor.update_parameters(nodes=int(nodes), ntasks_per_node=1, time=10, setup=[setup])
        executor.submit(subprocess.check_call, [program])
        return
    executor.update_parameters(additional_parameters={"hold": True})
    if arguments == ["1"]:
        executor.submit(abs, 1)
    else:
        executor.map_array(abs, range(int(arguments[0])))


if __name__ == "__main__":
    main()
