//! The `slurm-run` program, which is also a job's guard and each task's wrapper.

use std::process::ExitCode;
use std::sync::Arc;

use slurmline::{exit, output};
use slurmline_slurm::script::GUARD_FLAG;
use slurmline_supervise::wrapper::{self, WRAPPER_FLAG};

fn main() -> ExitCode {
    // A wrapper starts once per task, so it does not pay for building the parser.
    let first_argument = std::env::args_os().nth(1);
    if first_argument.as_ref().is_some_and(|it| it == GUARD_FLAG) {
        return exit::finish(slurmline::run::guard_script(std::env::args_os().skip(2)));
    }
    if first_argument.is_some_and(|first| first == WRAPPER_FLAG) {
        let arguments: Vec<_> = std::env::args().skip(2).collect();
        let result = wrapper::run(&arguments, Arc::new(output::Stderr));
        return exit::finish(result.map(|()| ExitCode::SUCCESS));
    }
    slurmline::main(slurmline::run::run)
}
