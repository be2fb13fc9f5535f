//! What one simulated run is made of. All times are in seconds.

use slurmline_core::options::WarnSignal;

/// A job, the site that it runs on, and what goes wrong.
#[derive(Clone, Debug, Default)]
pub struct Scenario {
    /// Decides every delay, and which answers are lost.
    pub seed: u64,
    /// The options that the job is submitted with.
    pub job: JobOptions,
    /// The cluster.
    pub site: Site,
    /// The training program.
    pub trainer: Trainer,
    /// Each fault, with its time from the job's first start.
    pub faults: Vec<(f64, Fault)>,
}

/// The options of `slurm-submit` that matter to a supervisor. Each node has one task.
#[derive(Clone, Debug)]
pub struct JobOptions {
    /// `--nodes`.
    pub nodes: u32,
    /// `--time`.
    pub time_limit: u64,
    /// `--warn`.
    pub warn: Option<u64>,
    /// `--warn-signal`.
    pub warn_signal: WarnSignal,
    /// `--retries`.
    pub retries: u32,
    /// `--max-timeouts`.
    pub max_timeouts: Option<u32>,
    /// `--stall-timeout`.
    pub stall_timeout: Option<u64>,
    /// `--finished` names the file that the trainer writes last.
    pub has_finished_file: bool,
    /// `--require-resume`.
    pub requires_resume: bool,
    /// `--stop-after-save` is `auto`.
    pub stops_after_save: bool,
    /// `--stage`, whose data takes the wrappers a while to remove.
    pub stages_data: bool,
    /// `--restart resubmit`.
    pub resubmits: bool,
    /// `--node-check`, with a limit of 10 s.
    pub checks_nodes: bool,
}

/// How a cluster is set up, and how well it works.
#[derive(Clone, Debug)]
pub struct Site {
    /// The local back end: no Slurm at all.
    pub is_local: bool,
    /// `proctrack/linuxproc`: Slurm's signals reach every process of the job, srun too.
    pub signals_whole_tree: bool,
    /// Jobs may be requeued.
    pub allows_requeue: bool,
    /// Slurm's `KillWait`.
    pub kill_wait: u64,
    /// The share of requests to the controller that are slow, fail or get no answer.
    pub controller_trouble: f64,
    /// The same for requests to the shared file system.
    pub disk_trouble: f64,
    /// How long one look at the checkpoints takes after an attempt.
    pub scan_time: f64,
    /// For how long the controller still counts a step that has ended, so that the next has to wait.
    pub step_lingers: f64,
    /// inotify works on its nodes.
    pub can_watch: bool,
    /// How many more nodes it has than the job needs.
    pub spare_nodes: u32,
    /// The nodes on which a node check fails, and a trainer exits 7 as soon as it has started.
    pub bad_nodes: Vec<u32>,
}

/// A training program.
#[derive(Clone, Debug)]
pub struct Trainer {
    /// How long the whole training takes.
    pub work: u64,
    /// The time between its own checkpoints. `None` if it saves only when asked.
    pub save_interval: Option<f64>,
    /// How long the slowest rank takes to save.
    pub save_time: f64,
    /// If this is not 0, its own checkpoints are two files with such a pause between them.
    pub pause_in_save: f64,
    /// Its own checkpoints overwrite each other, so that a kill in one destroys the last.
    pub overwrites: bool,
    /// It loads the checkpoint that it finds. Otherwise it always starts from zero.
    pub resumes: bool,
    /// How long it takes to import its libraries. It has no signal handler before that.
    pub import_time: f64,
    /// What it does when it is warned.
    pub listening: Listening,
    /// A shell script starts it, and stays.
    pub is_behind_shell: bool,
    /// A rank whose peer has gone waits for ever, rather than fail.
    pub hangs_without_peer: bool,
    /// It writes to its log as it trains.
    pub writes_output: bool,
}

/// What a trainer does when it is warned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listening {
    /// It has no handler, and dies of any signal.
    Never,
    /// On USR1 it saves, and exits with this code.
    SavesAndExits(i32),
    /// On USR1 it saves, and trains on.
    SavesAndContinues,
    /// On USR1 it saves and requeues its job, and on TERM it exits 0, as Lightning does.
    RequeuesItself,
    /// Its handler for USR1 never returns.
    HangsInHandler,
    /// A library catches USR1. On USR2 it saves, and exits 0.
    SavesOnSecondHandler,
    /// On TERM it saves, and exits 0.
    SavesOnTerm,
    /// It polls `{stop_file}`, and then saves and exits 0.
    PollsStopFile,
}

/// Something that goes wrong, or that someone does to the job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// `scancel`.
    Scancel,
    /// `slurm-cancel`.
    Cancel,
    /// `slurm-cancel --save`.
    CancelAfterSave,
    /// `scontrol requeue`, by someone else.
    Requeue,
    /// The trainer requeues its job by a clock of its own, and exits 0 at once.
    TrainerRequeuesAndExits,
    /// Preemption, with this much grace time.
    Preempt(u64),
    /// An administrator sets this node down. Its processes still get Slurm's signals.
    NodeSetDown(u32),
    /// The same, and the node is back within seconds.
    NodeBounces(u32),
    /// This node loses power. Slurm notices half a minute later.
    NodeDies(u32),
    /// All nodes freeze, and thaw after the job has started again elsewhere.
    NodesFreeze,
    /// All nodes lose the network but not the file system, until the job has started again elsewhere.
    NodesCutOff,
    /// `scontrol suspend`, for this long.
    Suspend(u64),
    /// The time limit changes by this much.
    ChangeLimit(i64),
    /// This rank's trainer exits 7.
    Crash(u32),
    /// All trainers stop making progress, and stay alive.
    Hang,
    /// This rank calls `MPI_Abort(7)`, which has Slurm kill all tasks.
    Abort(u32),
    /// `scancel --signal=TERM`, which reaches the tasks and leaves the job running.
    TermToTasks,
    /// This rank's wrapper is killed.
    KillWrapper(u32),
    /// srun is killed.
    KillSrun,
    /// The supervisor is killed.
    KillSupervisor,
    /// The batch script's own process is killed.
    KillScript,
    /// The controller does not answer for this long.
    ControllerDown(u64),
    /// The shared file system gives errors for this long.
    DiskErrors(u64),
    /// The same, and rank 0's trainer fails of it.
    DiskErrorsCrashTrainer(u64),
}

impl Default for JobOptions {
    fn default() -> Self {
        Self {
            nodes: 2,
            time_limit: 120,
            warn: None,
            warn_signal: WarnSignal::Auto,
            retries: 0,
            max_timeouts: None,
            stall_timeout: None,
            has_finished_file: false,
            requires_resume: false,
            stops_after_save: true,
            stages_data: false,
            resubmits: false,
            checks_nodes: false,
        }
    }
}

impl Default for Site {
    fn default() -> Self {
        Self {
            is_local: false,
            signals_whole_tree: false,
            allows_requeue: true,
            kill_wait: 30,
            controller_trouble: 0.0,
            disk_trouble: 0.0,
            scan_time: 0.0,
            step_lingers: 0.0,
            can_watch: true,
            spare_nodes: 2,
            bad_nodes: Vec::new(),
        }
    }
}

impl Default for Trainer {
    fn default() -> Self {
        Self {
            work: 150,
            save_interval: Some(20.0),
            save_time: 2.0,
            pause_in_save: 0.0,
            overwrites: false,
            resumes: true,
            import_time: 1.0,
            listening: Listening::SavesAndExits(0),
            is_behind_shell: false,
            hangs_without_peer: false,
            writes_output: true,
        }
    }
}
