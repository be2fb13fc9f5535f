//! The `slurm-submit` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::submit::run)
}
