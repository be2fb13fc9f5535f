//! The programs that run around a trainer, and what each of them is.
//!
//! Many catch signals for their own ends, so a handler alone does not show that a process saves.

use rustix::process::Signal;

/// What a known program is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProgramKind {
    /// A shell.
    Shell,
    /// It runs the rest of its arguments as a command, as `env` and `uv run` do.
    Prefix,
    /// It starts a worker for each GPU itself, as torchrun does.
    WorkerLauncher,
    /// Any other program that trainers run below. It catches signals only to stop them, or to pass
    /// the signals on whether or not they can take them.
    Parent,
    /// It works for a trainer. Neither it nor what it starts is one.
    Helper,
    /// It runs a user's code, and catches these signals whatever that code does.
    Runtime(&'static [Signal]),
}

/// The names of launchers that a user's own program or module may well have too.
pub(super) const AMBIGUOUS_NAMES: [&str; 3] = ["ds", "fabric", "tune"];

/// A name is a program's file name or a Python module. One with a dot also covers its submodules.
const KNOWN_PROGRAMS: &[(ProgramKind, &[&str])] = &[
    (
        ProgramKind::Shell,
        &["sh", "bash", "dash", "zsh", "ksh", "ash"],
    ),
    (
        ProgramKind::Prefix,
        &[
            "env", "time", "nice", "nohup", "uv", "uvx", "poetry", "pixi", "conda", "mamba",
        ],
    ),
    (
        ProgramKind::Prefix,
        &["micromamba", "apptainer", "singularity"],
    ),
    (
        ProgramKind::WorkerLauncher,
        &[
            "torchrun",
            "accelerate",
            "deepspeed",
            "ds",
            "horovodrun",
            "composer",
            "fabric",
            "tune",
            "mpirun",
            "mpiexec",
            "mpiexec.hydra",
            "torch.distributed.run",
            "torch.distributed.launch",
            "accelerate.commands.launch",
            "deepspeed.launcher.runner",
        ],
    ),
    // The parts of launchers that run on each node.
    (
        ProgramKind::Parent,
        &[
            "deepspeed.launcher.launch",
            "paddle.distributed.launch",
            "wandb",
            "ray",
            "srun",
        ],
    ),
    // MPI.
    (
        ProgramKind::Parent,
        &[
            "hydra_pmi_proxy",
            "hydra_bstrap_proxy",
            "pmi_proxy",
            "orterun",
            "orted",
            "prterun",
            "prte",
            "prted",
        ],
    ),
    // Containers. Apptainer's first process calls itself "Apptainer runtime parent".
    (
        ProgramKind::Parent,
        &[
            "Apptainer",
            "Singularity",
            "starter",
            "starter-suid",
            "appinit",
            "sinit",
            "enroot",
            "podman",
            "conmon",
            "bwrap",
            "tini",
            "dumb-init",
            "catatonit",
        ],
    ),
    // Tools that stay while a command runs.
    (
        ProgramKind::Parent,
        &["timeout", "xargs", "make", "strace", "perf", "nsys", "ncu"],
    ),
    // File systems, which a trainer needs until its save has ended.
    (
        ProgramKind::Helper,
        &[
            "fuse-overlayfs",
            "squashfuse",
            "squashfuse_ll",
            "fuse2fs",
            "fusermount",
            "fusermount3",
            "gocryptfs",
            "sshfs",
            "s3fs",
            "gcsfuse",
            "mount-s3",
            "faked",
            "faked-sysv",
        ],
    ),
    // Copying and encoding.
    (
        ProgramKind::Helper,
        &[
            "rsync", "rclone", "dd", "ssh", "scp", "sftp", "pdsh", "curl", "wget", "aws", "gsutil",
        ],
    ),
    (
        ProgramKind::Helper,
        &["git", "tar", "gzip", "pigz", "xz", "zstd", "pv", "ffmpeg"],
    ),
    // Logging and monitoring.
    (
        ProgramKind::Helper,
        &[
            "tee",
            "wandb-core",
            "wandb-service",
            "wandb.sdk",
            "gpu_stats",
            "tensorboard",
            "tensorboard.main",
            "mlflow",
            "nvidia-smi",
            "dcgmi",
            "py-spy",
        ],
    ),
    // What Python and torch start by themselves.
    (
        ProgramKind::Helper,
        &[
            "multiprocessing.resource_tracker",
            "multiprocessing.semaphore_tracker",
            "joblib.externals",
            "torch_shm_manager",
            "torch._inductor",
        ],
    ),
    // Servers that a trainer talks to. Ray's workers call themselves `ray::NAME`.
    (
        ProgramKind::Helper,
        &[
            "raylet",
            "gcs_server",
            "ray.dashboard",
            "ray.autoscaler",
            "ray._private",
            "redis-server",
            "vllm",
            "vllm.entrypoints",
            "sglang.launch_server",
            "Xvfb",
            "Xorg",
        ],
    ),
    // USR2 suspends a JVM's threads, and crashes it if it comes from outside.
    (
        ProgramKind::Runtime(&[
            Signal::USR2,
            Signal::TERM,
            Signal::INT,
            Signal::HUP,
            Signal::QUIT,
        ]),
        &["java"],
    ),
    // USR1 opens Node's debugger.
    (
        ProgramKind::Runtime(&[Signal::USR1, Signal::TERM, Signal::INT]),
        &["node", "nodejs"],
    ),
    // USR1 starts Julia's profiler, and USR2 stops its threads for that.
    (
        ProgramKind::Runtime(&[Signal::USR1, Signal::USR2, Signal::INT]),
        &["julia"],
    ),
];

impl ProgramKind {
    /// The kind of the program or Python module that has exactly this name.
    pub(super) fn named(name: &str) -> Option<Self> {
        let (kind, _) = KNOWN_PROGRAMS
            .iter()
            .find(|(_, names)| names.contains(&name))?;
        Some(*kind)
    }

    /// The kind of a Python module, or of a package that it is in.
    pub(super) fn of_module(mut module: &str) -> Option<Self> {
        loop {
            if let Some(kind) = Self::named(module) {
                return Some(kind);
            }
            (module, _) = module.rsplit_once('.')?;
            // A user's package may well be called `env` or `node`.
            if !module.contains('.') {
                return None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_listed_twice() {
        let mut seen = std::collections::BTreeSet::new();
        for name in KNOWN_PROGRAMS.iter().flat_map(|(_, names)| *names) {
            assert!(seen.insert(name), "{name}");
        }
    }
}
