//! The `slurm-run` program, which is also each task's wrapper.

use std::process::ExitCode;

use slurmline_supervise::task;

fn main() -> ExitCode {
    // A wrapper starts once per task, so it does not pay for building the parser.
    if std::env::args_os()
        .nth(1)
        .is_some_and(|first| first == task::FLAG)
    {
        let arguments: Vec<_> = std::env::args().skip(2).collect();
        return slurmline_core::error::finish(task::run(&arguments).map(|()| ExitCode::SUCCESS));
    }
    slurmline::main(slurmline::run::run)
}
