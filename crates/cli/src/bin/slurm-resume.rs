//! The `slurm-resume` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::resume::run)
}
