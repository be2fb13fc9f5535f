//! The kinds of fault.

/// Something that goes wrong during a training.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The job reaches its time limit.
    TimeLimit,
    /// An urgent job takes its place, with or without grace time.
    Preemption,
    /// One of its nodes is set down, and comes straight back.
    NodeDown,
    /// One of its nodes loses its network, and returns once the job trains elsewhere.
    NodeCutOff,
    /// The same for a node whose processes stand still.
    NodeFrozen,
    /// One of its nodes begins to fail `--node-check`, and a wrapper is killed.
    BadNode,
    /// The job is suspended for some seconds.
    Suspension,
    /// One trainer gets SIGKILL.
    RankKilled,
    /// One task's wrapper gets SIGKILL.
    WrapperKilled,
    /// The supervisor gets SIGKILL.
    SupervisorKilled,
    /// Every trainer gets SIGKILL while a checkpoint is incomplete.
    KilledMidSave,
    /// The job is cancelled, with scancel or with `slurm-cancel`.
    Cancel,
    /// slurmctld is stopped and started again.
    ControllerRestart,
    /// slurmdbd is stopped for some seconds.
    AccountingStopped,
    /// The disk of the run root is full for some seconds.
    FullDisk,
    /// Opening a file in the run root fails with ESTALE for some seconds.
    StaleHandles,
    /// Opening one does not return for some seconds.
    HungMount,
    /// `slurm-resume --submit` runs twice at once.
    TwoResumes,
    /// `slurm-submit` gets SIGKILL just before or just after its sbatch.
    SubmitterKilled,
}

impl Fault {
    /// The faults to draw from on any back end.
    pub const ANYWHERE: [Self; 6] = [
        Self::TimeLimit,
        Self::RankKilled,
        Self::WrapperKilled,
        Self::SupervisorKilled,
        Self::KilledMidSave,
        Self::Cancel,
    ];

    /// More faults to draw from on the cluster. A time limit is twice as likely there.
    pub const ON_CLUSTER: [Self; 7] = [
        Self::TimeLimit,
        Self::ControllerRestart,
        Self::AccountingStopped,
        Self::Suspension,
        Self::StaleHandles,
        Self::HungMount,
        Self::SubmitterKilled,
    ];

    /// Whether it kills a process of slurmline's own.
    pub fn kills_our_process(self) -> bool {
        matches!(
            self,
            Self::WrapperKilled | Self::SupervisorKilled | Self::BadNode
        )
    }

    /// Whether it kills a trainer, which spends a retry. Every other fault has to be survived.
    pub fn is_a_crash(self) -> bool {
        matches!(self, Self::RankKilled | Self::KilledMidSave)
    }

    /// Whether nothing can be written to the run root while it lasts.
    pub fn breaks_the_disk(self) -> bool {
        matches!(self, Self::FullDisk | Self::StaleHandles | Self::HungMount)
    }
}
