//! The `slurm-stage` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::stage::run)
}
