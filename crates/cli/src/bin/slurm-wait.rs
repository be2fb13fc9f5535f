//! The `slurm-wait` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::wait::run)
}
