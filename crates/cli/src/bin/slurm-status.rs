//! The `slurm-status` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::status::run)
}
