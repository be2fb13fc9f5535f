//! The `slurm-clean` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::clean::run)
}
