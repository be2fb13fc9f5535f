//! The `slurm-logs` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::logs::run)
}
