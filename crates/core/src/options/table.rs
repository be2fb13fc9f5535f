//! Every option of a job, declared once for flags, config keys, records and the schema.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::array::ArrayIndices;
use super::passed::PASSED;
use super::run_dir::RunDirPattern;
use super::slurm_values::{NodeCount, SignalRequest, Switch};
use super::spec::Kind::*;
use super::spec::Spec;
use super::values::{Backend, Pair, Rendezvous, Restart, StopAfterSave, WarnSignal};
use crate::convention::NamedConventions;
use crate::units::{Size, TimeSpan};

/// Makes [`Key`], [`Options`] and [`SPECS`] from the table below.
macro_rules! options {
    ($($heading:literal {
        $(
            #[doc = $help:literal]
            $key:ident $field:ident: $type:ty = $kind:expr, $value:literal $(, $other:literal)*;
        )+
    })+) => {
        /// Names one option.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Key {
            $($(#[doc = $help] $key,)+)+
        }

        /// A job's options, parsed. Slurm is never asked for one that is not set.
        #[derive(Clone, Debug, Default, Deserialize, PartialEq)]
        #[serde(default, rename_all = "kebab-case")]
        pub struct Options {
            $($(#[doc = $help] pub $field: $type,)+)+
            /// The options that only sbatch has to understand, by long flag.
            #[serde(skip)]
            pub passed: BTreeMap<String, Switch>,
            /// `--ntasks-per-node ''`: Slurm is to be asked for no number of tasks.
            #[serde(skip)]
            pub omits_task_count: bool,
        }

        /// The rows of the table, in the order of [`Key`].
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

// Each row is:
//     /// Help
//     Key field: Type = Kind, "VALUE NAME", "short flag", "names that other launchers use";
options! {
    "Slurm options, as in sbatch" {
        /// Name of the job [default: the name of the script]
        JobName job_name: Option<String> = Text, "NAME", "J", "name", "jobname";
        /// Partition to run in
        Partition partition: Option<String> = Text, "NAME", "p", "slurm_partition";
        /// Number of nodes, or a range such as 2-4
        Nodes nodes: Option<NodeCount> = Nodes, "N", "N", "num-machines";
        /// Number of tasks on all nodes together
        Ntasks ntasks: Option<u32> = Positive, "N", "n";
        /// Time limit of each attempt: minutes, 1-12:00:00, 90s, 36h or 2d
        Time time: Option<TimeSpan> = Time, "TIME", "t", "timeout";
        /// GPUs on each node
        GpusPerNode gpus_per_node: Option<String> = Gpus, "[TYPE:]N", "ngpus", "num_gpus", "num-gpus";
        /// GPUs on all nodes together
        Gpus gpus: Option<String> = Gpus, "[TYPE:]N", "G";
        /// GPUs for each task
        GpusPerTask gpus_per_task: Option<String> = Gpus, "[TYPE:]N";
        /// Tasks for each GPU
        NtasksPerGpu ntasks_per_gpu: Option<u32> = Positive, "N";
        /// Tasks on each node; '' leaves the count out of the request [default: one per GPU, or one]
        NtasksPerNode ntasks_per_node: Option<u32> = Positive, "N", "tasks-per-node";
        /// CPUs for each task
        CpusPerTask cpus_per_task: Option<u32> = Positive, "N", "c";
        /// CPUs for each GPU; sets --cpus-per-task
        CpusPerGpu cpus_per_gpu: Option<u32> = Positive, "N";
        /// Memory on each node, such as 40G
        Mem mem: Option<Size> = Bytes, "SIZE";
        /// Memory for each GPU
        MemPerGpu mem_per_gpu: Option<Size> = Bytes, "SIZE";
        /// Memory for each CPU
        MemPerCpu mem_per_cpu: Option<Size> = Bytes, "SIZE";
        /// Generic resources on each node, passed to Slurm unchanged
        Gres gres: Option<String> = Text, "LIST", "slurm_gres";
        /// Features that the nodes must have
        Constraint constraint: Option<String> = Text, "LIST", "C", "slurm_constraint";
        /// Nodes to avoid
        Exclude exclude: Option<String> = Text, "HOSTS", "x", "slurm_exclude";
        /// Nodes to run on
        Nodelist nodelist: Option<String> = Text, "HOSTS", "w";
        /// Account to charge
        Account account: Option<String> = Text, "NAME", "A";
        /// Quality of service
        Qos qos: Option<String> = Text, "NAME", "q";
        /// Comment on the job
        Comment comment: Option<String> = Text, "TEXT", "slurm_comment";
        /// Address for mail; without --mail-type, mail is sent when the job ends or fails
        MailUser mail_user: Option<String> = Text, "ADDRESS", "mail";
        /// Events to mail about; repeatable
        MailType mail_type: Option<String> = Text, "LIST";
        /// Dependency in Slurm's syntax; see also --after
        Dependency dependency: Option<String> = Text, "SPEC", "d";
        /// Queue the job, but do not start it until `scontrol release`
        Hold hold: bool = Flag, "", "H";
        /// Do not share the nodes with other jobs
        Exclusive exclusive: Switch = Optional, "WHO";
        /// Working directory of the tasks; takes placeholders
        Chdir chdir: Option<String> = Pattern, "DIR", "D";
        /// Also append the output to this file; takes Slurm's % patterns
        Output output: Option<String> = Text, "FILE", "o";
        /// The same for stderr
        Error error: Option<String> = Text, "FILE", "e";
        /// Run the job once for each of these indices, as in 0-19:5%2
        Array array: Option<ArrayIndices> = Indices, "INDICES", "a";
        /// Run only this index of --array
        ArrayIndex array_index: Option<u32> = Index, "N";
        /// Sets --warn and --warn-signal, as in B:USR1@90
        Signal signal: Option<SignalRequest> = Warning, "[B:]SIG[@SECONDS]";
    }
    "Extra Slurm options and environment" {
        /// Another sbatch option, such as --sbatch=--nice=10; repeatable
        Sbatch sbatch: Vec<String> = Sequence, "OPT";
        /// Another srun option; takes placeholders; repeatable
        Srun srun: Vec<String> = Sequence, "OPT";
        /// A line of bash to run before the tasks, such as 'module load cuda'; repeatable
        Setup setup: Vec<String> = Sequence, "LINE";
        /// An environment variable for the tasks; takes placeholders; repeatable
        Env env: Vec<Pair> = Variables, "K=V";
    }
    "Tasks and run directory" {
        /// Run one task per node, for a command that starts its own workers (torchrun, detectron2)
        PerNode per_node: bool = Flag, "";
        /// Run directory; %j is the job's id [default: ROOT/%j]
        RunDir run_dir: Option<RunDirPattern> = Pattern, "PATTERN", "job_dir";
        /// Where to run; auto means Slurm if sbatch is found
        Backend backend: Backend = Choice(&["auto", "slurm", "local", "debug"]), "KIND", "cluster";
        /// Run in the foreground, in the salloc allocation that this shell is in
        Here here: bool = Flag, "";
        /// The text of the batch script that the command names
        Script script: Option<String> = Contents, "";
        /// How the ranks find each other through {dist_url}
        Rendezvous rendezvous: Rendezvous = Choice(&["tcp", "file"]), "KIND";
        /// Port on rank 0's host [default: a free one]
        MasterPort master_port: Option<u16> = Port, "PORT";
    }
    "Restarts" {
        /// Warn the trainer this long before the time limit [default: 120s, or a quarter of the limit]
        Warn warn: Option<TimeSpan> = Time, "TIME";
        /// Signal that warns the trainer; auto picks USR1 or USR2 if it has a handler
        WarnSignal warn_signal: WarnSignal = Choice(&["auto", "USR1", "USR2", "TERM", "none"]), "SIGNAL";
        /// How the job continues; resubmit queues a new job, for sites that forbid requeueing
        Restart restart: Restart = Choice(&["requeue", "resubmit"]), "HOW";
        /// Near the time limit, requeue a trainer that cannot be warned right after its last save
        StopAfterSave stop_after_save: StopAfterSave = Choice(&["auto", "never"]), "WHEN";
        /// Requeue at the time limit at most this many times [default: 30, while there are new checkpoints]
        MaxTimeouts max_timeouts: Option<u32> = Count, "N";
        /// After a crash, start again at most this many times [default: 0]
        Retries retries: u32 = Count, "N";
        /// Count it as a crash if there is no output and no checkpoint for this long
        StallTimeout stall_timeout: Option<TimeSpan> = Time, "TIME";
        /// Shell line to run on every node before each attempt; a node where it fails is excluded
        NodeCheck node_check: Option<String> = Text, "CMD";
        /// A node check that takes longer than this has failed [default: 60s]
        NodeCheckTimeout node_check_timeout: Option<TimeSpan> = Time, "TIME";
        /// A line of bash to run when the job starts, restarts, does not resume or ends; its record is on stdin
        Notify notify: Option<String> = Text, "CMD";
    }
    "Checkpoints" {
        /// Where checkpoints are, relative to the run directory; with --array, %a is the index
        CheckpointDir checkpoint_dir: Option<PathBuf> = InRunDir, "DIR";
        /// Which files or directories are checkpoints [default: the usual conventions]
        Checkpoint checkpoint: Option<String> = Glob, "GLOB";
        /// How a trainer names and writes its checkpoints, by the name of the convention
        Convention convention: NamedConventions = Conventions, "";
        /// A file that exists once training has finished
        Finished finished: Option<String> = Glob, "GLOB";
        /// As --finished, and run again if the trainer exits 0 without this file, while there is progress
        Until until: Option<String> = Glob, "GLOB";
        /// Keep a copy of a checkpoint that is overwritten in place [default: true]
        KeepLastGood keep_last_good: Option<bool> = Flag, "";
        /// Fail at once if the trainer starts to save without having loaded the checkpoint
        RequireResume require_resume: bool = Flag, "";
        /// An argument such as --out={run_dir}, added unless the command sets it; repeatable
        DefaultArg default_arg: Vec<String> = Arguments, "ARG";
        /// An argument added only when there is a checkpoint; takes placeholders; repeatable
        ResumeArg resume_arg: Vec<String> = Arguments, "ARG";
        /// A checkpoint, or a file that names one, to copy in and resume from
        ResumeFrom resume_from: Option<PathBuf> = Path, "PATH";
        /// Initial weights; fills {init}, and {checkpoint} until there is a checkpoint
        Init init: Option<PathBuf> = Path, "PATH";
    }
    "Code and data" {
        /// Copy the project now and run the copy, so that later edits do not affect the job
        Snapshot snapshot: bool = Flag, "";
        /// With --snapshot, link to this path instead of copying it; repeatable
        Link link: Vec<PathBuf> = Paths, "PATH";
        /// Build this Cargo binary and run it with the arguments after --
        Bin bin: Option<String> = Text, "NAME";
        /// Build this Cargo example and run it with the arguments after --
        Example example: Option<String> = Text, "NAME";
        /// The Cargo package of --bin or --example
        Package package: Option<String> = Text, "NAME";
        /// Cargo features to build with; repeatable
        Features features: Vec<String> = Texts, "LIST";
        /// Build with Cargo's dev profile rather than release
        Debug debug: bool = Flag, "";
        /// Copy data to each node's own disk, as {stage.NAME}; repeatable
        Stage stage: Vec<Pair> = NamedPaths, "NAME=PATH";
        /// Unpack a tar or tar.gz on each node's own disk, as {stage.NAME}; repeatable
        Unpack unpack: Vec<Pair> = NamedPaths, "NAME=TAR";
        /// Node-local directory for staging; $VARIABLES are the node's [default: $SLURM_TMPDIR, $TMPDIR or /tmp]
        StageDir stage_dir: Option<String> = OnNode, "DIR";
    }
    "Many jobs" {
        /// Start once this job has finished; - reads jobs from stdin; repeatable
        After after: Vec<String> = Jobs, "JOB";
        /// Run at most this many of the jobs at once
        MaxParallel max_parallel: Option<u32> = Positive, "N";
    }
}

impl Key {
    /// The options that say what Cargo builds.
    pub const CARGO_BUILD: [Self; 5] = [
        Self::Bin,
        Self::Example,
        Self::Package,
        Self::Features,
        Self::Debug,
    ];

    /// The option's row in the table.
    pub fn spec(self) -> &'static Spec {
        &SPECS[self as usize]
    }
}

impl Spec {
    /// The option that a user means by `name`: its long flag or an alias, with `_` or `-`.
    pub fn find(name: &str) -> Option<&'static Self> {
        Self::all().find(|spec| spec.is_named(name))
    }

    /// Our own options, and then those that are only passed on.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        SPECS.iter().chain(PASSED)
    }
}
