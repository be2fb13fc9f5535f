//! Every option of a job, declared once for flags, config keys, records and the schema.

use std::path::PathBuf;

use serde::Deserialize;

use super::Kind::*;
use super::{Backend, Pair, Rendezvous, Spec, WarnSignal};
use crate::units::{Size, TimeSpan};

macro_rules! options {
    ($($heading:literal {
        $(#[doc = $help:literal] $field:ident: $type:ty = $kind:expr, $value:literal $(, $other:literal)*;)+
    })+) => {
        /// A job's options, parsed. An unset one is never asked of Slurm.
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default, rename_all = "kebab-case")]
        pub struct Options {
            $($(#[doc = $help] pub $field: $type,)+)+
        }

        pub const SPECS: &[Spec] = &[$($(Spec {
            field: stringify!($field),
            kind: $kind,
            value_name: $value,
            other_names: &[$($other),*],
            heading: $heading,
            help: $help,
        },)+)+];
    };
}

// After the value's name come the short flag, then the names that other launchers use.
options! {
    "As in sbatch" {
        /// Name of the job [default: the script's]
        job_name: Option<String> = Text, "NAME", "J", "name", "jobname";
        /// Partition to run in
        partition: Option<String> = Text, "NAME", "p", "slurm_partition";
        /// Number of nodes
        nodes: Option<u32> = Positive, "N", "N", "num-machines";
        /// Time limit of each attempt: minutes, 1-12:00:00, 90s, 36h or 2d
        time: Option<TimeSpan> = Time, "TIME", "t", "timeout";
        /// GPUs on each node
        gpus_per_node: Option<String> = Gpus, "[TYPE:]N", "ngpus", "num_gpus", "num-gpus";
        /// Tasks on each node [default: one per GPU, or one]
        ntasks_per_node: Option<u32> = Positive, "N", "tasks-per-node";
        /// CPUs for each task
        cpus_per_task: Option<u32> = Positive, "N", "c";
        /// CPUs for each GPU, multiplied into --cpus-per-task
        cpus_per_gpu: Option<u32> = Positive, "N";
        /// Memory on each node, such as 40G
        mem: Option<Size> = Bytes, "SIZE";
        /// Memory for each GPU
        mem_per_gpu: Option<Size> = Bytes, "SIZE";
        /// Memory for each CPU
        mem_per_cpu: Option<Size> = Bytes, "SIZE";
        /// Generic resources on each node, passed verbatim
        gres: Option<String> = Text, "LIST", "slurm_gres";
        /// Features that the nodes must have
        constraint: Option<String> = Text, "LIST", "C", "slurm_constraint";
        /// Nodes to stay off
        exclude: Option<String> = Text, "HOSTS", "x", "slurm_exclude";
        /// Nodes to run on
        nodelist: Option<String> = Text, "HOSTS", "w";
        /// Account to charge
        account: Option<String> = Text, "NAME", "A";
        /// Quality of service
        qos: Option<String> = Text, "NAME", "q";
        /// Comment on the job
        comment: Option<String> = Text, "TEXT", "slurm_comment";
        /// Address for mail; alone it means mail at END
        mail_user: Option<String> = Text, "ADDRESS", "mail";
        /// Events to mail about
        mail_type: Option<String> = Text, "LIST";
        /// Dependency in Slurm's syntax; see also --after
        dependency: Option<String> = Text, "SPEC", "d";
        /// Queue the job held
        hold: bool = Flag, "", "H";
        /// Share the nodes with no other job
        exclusive: bool = Flag, "";
        /// Working directory of the tasks; takes placeholders
        chdir: Option<String> = Pattern, "DIR", "D";
    }
    "Anything else" {
        /// Another sbatch option, such as --sbatch=--nice=10; repeatable
        sbatch: Vec<String> = Texts, "OPT";
        /// Another srun option; takes placeholders; repeatable
        srun: Vec<String> = Texts, "OPT";
        /// A line of bash to run before the tasks, such as 'module load cuda'; repeatable
        setup: Vec<String> = Texts, "LINE";
        /// A variable for the tasks; takes placeholders; repeatable
        env: Vec<Pair> = Variables, "K=V";
    }
    "Shape and place" {
        /// One task per node, which starts its own workers (torchrun, detectron2)
        per_node: bool = Flag, "";
        /// Run directory; %j is the job's id [default: ROOT/%j]
        run_dir: Option<String> = Pattern, "PATTERN", "job_dir";
        /// Where to run; auto means Slurm if sbatch is found
        backend: Backend = Choice(&["auto", "slurm", "local", "debug"]), "KIND", "cluster";
        /// Form of {dist_url}
        rendezvous: Rendezvous = Choice(&["tcp", "file"]), "KIND";
        /// Port on rank 0's host [default: a free one]
        master_port: Option<u16> = Port, "PORT";
    }
    "Surviving" {
        /// Warn this long before the time limit [default: 120s, or a quarter of the limit]
        warn: Option<TimeSpan> = Time, "TIME";
        /// Signal that warns the trainer; auto picks USR1 or USR2 if it has a handler
        warn_signal: WarnSignal = Choice(&["auto", "USR1", "USR2", "TERM", "none"]), "SIGNAL";
        /// Requeue after this many time limits [default: up to 30, while checkpoints advance]
        max_timeouts: Option<u32> = Count, "N";
        /// Start again in the same allocation after this many crashes [default: 0]
        retries: u32 = Count, "N";
        /// Treat this long with no output and no checkpoint as a crash
        stall_timeout: Option<TimeSpan> = Time, "TIME";
    }
    "Checkpoints" {
        /// Where checkpoints are, relative to the run directory
        checkpoint_dir: Option<PathBuf> = Inner, "DIR";
        /// Which files or directories are checkpoints [default: the usual conventions]
        checkpoint: Option<String> = Glob, "GLOB";
        /// A file whose presence means that training is over
        finished: Option<String> = Glob, "GLOB";
        /// An argument added only when there is a checkpoint; takes placeholders; repeatable
        resume_arg: Vec<String> = Arguments, "ARG";
        /// A checkpoint or pointer file to copy in and resume from
        resume_from: Option<PathBuf> = Path, "PATH";
        /// Initial weights: {init}, and {checkpoint} while there is none
        init: Option<PathBuf> = Path, "PATH";
    }
    "Code and data" {
        /// Run the code as it is now, whatever happens to it later
        snapshot: bool = Flag, "";
        /// A path that frozen code reaches through a link to the original; repeatable
        link: Vec<PathBuf> = Paths, "PATH";
        /// Build this Cargo binary and run it with the arguments after --
        bin: Option<String> = Text, "NAME";
        /// Build this Cargo example and run it with the arguments after --
        example: Option<String> = Text, "NAME";
        /// The Cargo package of --bin or --example
        package: Option<String> = Text, "NAME";
        /// Cargo features to build with; repeatable
        features: Vec<String> = Texts, "LIST";
        /// Build with Cargo's dev profile rather than release
        debug: bool = Flag, "";
        /// Copy data to each node's own disk, as {stage.NAME}; repeatable
        stage: Vec<Pair> = NamedPaths, "NAME=PATH";
        /// Unpack a tar or tar.gz on each node's own disk, as {stage.NAME}; repeatable
        unpack: Vec<Pair> = NamedPaths, "NAME=TAR";
        /// Node-local directory for staging; $VARIABLES are the node's [default: $SLURM_TMPDIR, $TMPDIR or /tmp]
        stage_dir: Option<String> = OnNode, "DIR";
    }
    "Many jobs" {
        /// Start once this job has finished; - reads jobs from stdin; repeatable
        after: Vec<String> = Jobs, "JOB";
        /// Run at most this many of the jobs at once
        max_parallel: Option<u32> = Positive, "N";
    }
}
