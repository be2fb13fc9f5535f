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
    pub const ON_CLUSTER: [Self; 5] = [
        Self::TimeLimit,
        Self::ControllerRestart,
        Self::AccountingStopped,
        Self::FullDisk,
        Self::SubmitterKilled,
    ];

    /// Whether it kills a process of slurmline's own.
    pub fn kills_our_process(self) -> bool {
        matches!(self, Self::WrapperKilled | Self::SupervisorKilled)
    }

    /// Whether it may leave a job `failed`. Every other fault has to be survived with no help.
    pub fn may_fail_a_job(self) -> bool {
        matches!(
            self,
            Self::RankKilled | Self::KilledMidSave | Self::FullDisk
        )
    }
}
