//! The `slurm-cancel` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::cancel::run)
}
