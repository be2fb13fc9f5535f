//! The `slurm-sweep` program.

fn main() -> std::process::ExitCode {
    slurmline::main(slurmline::sweep::run)
}
