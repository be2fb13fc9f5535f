//! The list of the `slurm-*` programs.

use clap::{Command, CommandFactory};

use crate::{
    cancel, checkpoint, clean, env, logs, rehearse, resume, run, snapshot, stage, status, submit,
    sweep, wait,
};

/// The command line of each `slurm-*` program, in the order in which the docs present them.
pub fn commands() -> Vec<Command> {
    vec![
        submit::Args::command(),
        rehearse::Args::command(),
        resume::Args::command(),
        snapshot::Args::command(),
        sweep::Args::command(),
        status::Args::command(),
        logs::Args::command(),
        wait::Args::command(),
        cancel::Args::command(),
        checkpoint::Args::command(),
        clean::Args::command(),
        stage::Args::command(),
        env::Args::command(),
        run::Args::command(),
    ]
}
