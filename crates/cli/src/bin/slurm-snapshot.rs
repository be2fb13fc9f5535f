//! The `slurm-snapshot` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::snapshot::run)
}
