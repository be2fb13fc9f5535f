//! What the accounting database knows of jobs, through sacct.
//!
//! It is written to late, may be switched off, and keeps older jobs that had the same id.

use std::path::PathBuf;

use slurmline_core::id::JobId;
use slurmline_core::options::{Key, Layer};
use slurmline_core::store::STORE_DIR;
use slurmline_core::submission::Submission;
use slurmline_core::units::Size;

use crate::client::Client;
use crate::columns::{self, SEPARATOR, Selection};
use crate::error::SlurmError;
use crate::state::JobState;

const FORMAT: &str = "--format=JobID,State,ExitCode,JobName,WorkDir,SubmitLine,Partition,\
                      Account,QOS,Timelimit,Constraints,ReqTRES,Submit";
/// Seconds by which the controller's clock may be behind the submitter's.
const MAX_CLOCK_SKEW: f64 = 300.0;
/// Seconds that a job may have waited in the queue.
const MAX_QUEUE_TIME: f64 = 30.0 * 86_400.0;

/// One allocation of a job. A requeued job has several.
#[derive(Clone, Debug)]
pub struct Accounted {
    /// The job's id, with the index if it is an element of an array.
    pub id: JobId,
    /// The last state that the database has heard of.
    pub state: JobState,
    /// The exit status of its script, once that has ended.
    pub exit_status: u8,
    /// When it was submitted or requeued, in seconds since the epoch.
    pub submitted: f64,
    /// The job's name. The database cuts long names and replaces double quotes.
    pub name: String,
    /// The directory in which its script starts.
    pub work_dir: PathBuf,
    submit_line: String,
    partition: String,
    account: String,
    qos: String,
    limit: String,
    constraint: String,
    resources: Resources,
}

/// The resources that a job asked for in total (Slurm's "TRES"): `cpu=8,mem=4G,node=2,gres/gpu=4`.
#[derive(Clone, Debug)]
struct Resources(String);

impl Client {
    /// Every allocation of the jobs among `ids`, oldest first, and perhaps of others. No ids means
    /// the user's jobs of the last day. The list is empty where there is no accounting.
    pub fn accounting(&self, ids: &[JobId]) -> Result<Vec<Accounted>, SlurmError> {
        let selection = Selection::including(ids);
        let selection_argument = selection.argument();
        let delimiter = format!("--delimiter={SEPARATOR}");
        let mut arguments = vec![
            "--noheader",
            "--parsable2",
            "--allocations",
            "--duplicates",
            FORMAT,
            &delimiter,
            &selection_argument,
        ];
        // Unless it is given ids, sacct looks back only to midnight.
        match selection {
            Selection::User if ids.is_empty() => arguments.push("--starttime=now-1days"),
            Selection::User => arguments.push("--starttime=now-365days"),
            Selection::Jobs(_) => {}
        }
        match self.run("sacct", arguments) {
            Ok(answer) => Ok(parse(&answer)),
            Err(SlurmError::AccountingOff(_) | SlurmError::ProgramMissing { .. }) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

impl Accounted {
    /// Whether this row is about the job of `submission`, and not another that had its id.
    pub fn is_of(&self, submission: &Submission) -> bool {
        if self.submit_line.contains(STORE_DIR) && !submission.hand_written {
            return self.submit_line.contains(&submission.uuid.to_string());
        }
        // The job came from a site's wrapper or a script written by hand, so only the time can
        // tell. A hand-written job makes its submission when it starts, long after it was queued.
        let slack = if submission.hand_written {
            MAX_QUEUE_TIME
        } else {
            MAX_CLOCK_SKEW
        };
        self.submitted >= submission.time - slack
    }

    /// Whether the row holds only the state. That is so for a few seconds if a job's end reaches
    /// the database before its start, and the row's name is then `allocation`.
    pub fn is_stub(&self) -> bool {
        self.partition.is_empty()
    }

    /// The job's request, as our options.
    pub fn options(&self) -> Layer {
        let nodes = self.resources.count("node").unwrap_or(1).max(1);
        let mut wanted = vec![
            (Key::Partition, self.partition.clone()),
            (Key::Account, self.account.clone()),
            (Key::Qos, self.qos.clone()),
            (Key::Time, self.limit.clone()),
            (Key::Constraint, self.constraint.clone()),
            (Key::Nodes, nodes.to_string()),
        ];
        let gpus_per_node = self
            .resources
            .count("gres/gpu")
            .unwrap_or(0)
            .div_ceil(nodes);
        if gpus_per_node > 0 {
            let gpus = match self.resources.gpu_type() {
                Some(gpu_type) => format!("{gpu_type}:{gpus_per_node}"),
                None => gpus_per_node.to_string(),
            };
            wanted.push((Key::GpusPerNode, gpus));
        }
        // The request is for the whole job, and does not say how many tasks shared it.
        if let Some(cpus) = self.resources.count("cpu") {
            let cpus_per_node = cpus / nodes;
            match cpus_per_node.checked_div(gpus_per_node) {
                Some(per_gpu) => wanted.push((Key::CpusPerGpu, per_gpu.max(1).to_string())),
                None => wanted.push((Key::CpusPerTask, cpus_per_node.max(1).to_string())),
            }
        }
        if let Some(memory) = self.resources.memory() {
            wanted.push((Key::Mem, Size(memory.0 / nodes).to_string()));
        }
        let mut layer = Layer::default();
        for (key, value) in wanted {
            if !value.is_empty() {
                // A value that is no request, such as the limit `Partition_Limit`, is left unset.
                let _ = layer.set(key, &value, &self.work_dir);
            }
        }
        layer
    }
}

impl Resources {
    fn items(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(',').filter_map(|item| item.split_once('='))
    }

    fn amount(&self, wanted: &str) -> Option<&str> {
        let (_, amount) = self.items().find(|(name, _)| *name == wanted)?;
        Some(amount)
    }

    fn count(&self, name: &str) -> Option<u64> {
        self.amount(name)?.parse().ok()
    }

    fn memory(&self) -> Option<Size> {
        self.amount("mem")?.parse().ok()
    }

    fn gpu_type(&self) -> Option<&str> {
        self.items()
            .find_map(|(name, _)| name.strip_prefix("gres/gpu:"))
    }
}

fn parse(answer: &str) -> Vec<Accounted> {
    let mut jobs = Vec::new();
    for row in columns::rows(answer) {
        let [
            ids,
            state,
            status,
            name,
            work_dir,
            submit_line,
            partition,
            account,
            qos,
            limit,
            constraint,
            resources,
            submitted,
        ] = row;
        for id in columns::job_ids(ids) {
            jobs.push(Accounted {
                id,
                state: JobState::parse(state),
                exit_status: columns::exit_status(status),
                submitted: submitted.parse().unwrap_or(0.0),
                name: name.to_owned(),
                work_dir: work_dir.into(),
                submit_line: submit_line.to_owned(),
                partition: partition.to_owned(),
                account: account.to_owned(),
                qos: qos.to_owned(),
                limit: limit.to_owned(),
                constraint: constraint.to_owned(),
                resources: Resources(resources.to_owned()),
            });
        }
    }
    jobs.sort_by(|a, b| a.submitted.total_cmp(&b.submitted));
    jobs
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(32))]

        #[test]
        fn totals_become_a_request_for_each_node(nodes in 1..9u64, gpus in 1..9u64) {
            let total = nodes * gpus;
            let resources =
                format!("cpu={},node={nodes},gres/gpu={total},gres/gpu:a100={total}", 3 * total);
            let row = format!("7|FAILED|1:0|x|/|sbatch x|p|||Partition_Limit||{resources}|9\n");
            let layer = parse(&row.replace('|', SEPARATOR))[0].options();
            let options = layer.parse().unwrap();
            prop_assert_eq!(options.gpus_per_node, Some(format!("a100:{gpus}")));
            prop_assert_eq!(options.cpus_per_gpu, Some(3));
            prop_assert!(options.time.is_none());
        }
    }
}
