//! The `slurm-checkpoint` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::checkpoint::run)
}
