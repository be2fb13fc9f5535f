//! The `slurm-rehearse` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::rehearse::run)
}
