//! The `slurm-env` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::env::run)
}
