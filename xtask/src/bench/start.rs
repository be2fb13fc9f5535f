//! What it costs to start a task, and to supervise it while it trains.

use anyhow::{Context, Result, bail};

use super::shell::{shell, write_script};
use super::submitit;
use super::table::Row;
use super::timing::{Contender, Samples, time_in_turns};

const START_UP_ROUNDS: usize = 21;

/// Prints the rows for start-up, `slurm-env` and a waiting supervisor.
pub fn measure() -> Result<()> {
    start_up()?;
    variables_of_a_large_job()?;
    waiting_supervisor()
}

/// One way to start the trainer, and what has been measured of it.
struct Launcher {
    submit: String,
    milliseconds: Vec<f64>,
    /// The peak memory of the trainer's parent, in the latest round.
    megabytes: f64,
    /// The part of that which other tasks cannot share.
    own_megabytes: f64,
}

impl Launcher {
    fn new(submit: String) -> Self {
        Self {
            submit,
            milliseconds: Vec::new(),
            megabytes: 0.0,
            own_megabytes: 0.0,
        }
    }

    fn measure_once(&mut self) -> Result<()> {
        // The sleeps are long, since waiting must take no core from what is measured.
        let line = shell(&format!(
            "rm -f started
             {} >/dev/null
             until [ -e started ]; do sleep .5; done
             cat started
             sleep .3",
            self.submit
        ))?;
        let words: Vec<&str> = line.split_whitespace().collect();
        let [
            launched,
            started,
            "VmHWM:",
            kilobytes,
            "kB",
            "RssAnon:",
            own,
            "kB",
        ] = words[..]
        else {
            bail!("the trainer wrote `{line}`, and not two times and two sizes");
        };
        let seconds = started.parse::<f64>()? - launched.parse::<f64>()?;
        self.milliseconds.push(seconds * 1000.0);
        self.megabytes = kilobytes.parse::<f64>()? / 1024.0;
        self.own_megabytes = own.parse::<f64>()? / 1024.0;
        Ok(())
    }

    fn samples(&self) -> Samples {
        Samples::new(self.milliseconds.clone())
    }

    /// The time that it adds to the baseline's, its own time, and its memory.
    fn against(&self, baseline: &Samples) -> String {
        let samples = self.samples();
        let added = samples.median() - baseline.median();
        let megabytes = self.megabytes;
        format!(
            "**{added:+.1} ms**, {}; **{megabytes:.1} MB**, {:.1} MB its own",
            samples.describe(),
            self.own_megabytes
        )
    }
}

/// From the batch script's last line before its launcher to the trainer's first line.
fn start_up() -> Result<()> {
    let trainer =
        "echo $T0 $(date +%s.%N) $(grep -e VmHWM -e RssAnon /proc/$PPID/status) > started.tmp
                   mv started.tmp started";
    write_script("trainer", "/bin/bash", trainer)?;
    let setup = "export T0=$(date +%s.%N)";
    let mut srun = Launcher::new(format!(
        "sbatch -o /dev/null --wrap '{setup}; srun ./trainer'"
    ));
    let mut ours = Launcher::new(format!("slurm-submit --setup '{setup}' -- ./trainer"));
    let mut theirs = Launcher::new(submitit::command(&format!("run 1 '{setup}' ./trainer")));
    for _ in 0..START_UP_ROUNDS {
        srun.measure_once()?;
        ours.measure_once()?;
        theirs.measure_once()?;
    }
    let baseline = srun.samples();
    Row {
        work: "Start-up added; memory per task",
        baseline: &format!("`srun`, {}", baseline.describe()),
        slurmline: &ours.against(&baseline),
        target: "10 ms; 5 MB",
        submitit: &theirs.against(&baseline),
    }
    .print()
}

fn variables_of_a_large_job() -> Result<()> {
    let as_last_task = "env SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=n[0001-4096] \
                        SLURM_STEP_TASKS_PER_NODE=8(x4096) SLURM_NODEID=4095 SLURM_LOCALID=7";
    let [baseline, ours] = time_in_turns(
        50,
        [
            Contender::new(&format!("{as_last_task} /usr/bin/true")),
            Contender::new(&format!("{as_last_task} slurm-env")),
        ],
    )?;
    Row {
        work: "`slurm-env` on 4,096 nodes",
        baseline: &format!("`true`, {}", baseline.describe()),
        slurmline: &ours.describe(),
        ..Row::default()
    }
    .print()
}

/// The calls to Slurm and the CPU time of a supervisor, for a small job and for a larger one.
fn waiting_supervisor() -> Result<()> {
    fs_err::create_dir_all("counted")?;
    for program in ["squeue", "scontrol", "sacct"] {
        let counter = format!(r#"echo >> ~/calls; exec /usr/bin/{program} "$@""#);
        write_script(&format!("counted/{program}"), "/bin/sh", &counter)?;
    }
    // Rank 0 prints the microseconds of CPU time that the supervisor used while the ranks slept.
    let sleeper = "
        nanoseconds() {
            awk '{ sum += $1 } END { print sum }' /proc/$SUPERVISOR/task/*/schedstat
        }
        sleep 2
        before=$(nanoseconds)
        sleep $1
        [ $RANK != 0 ] || echo $(( ($(nanoseconds) - before) / 1000 ))";
    write_script("sleeper", "/bin/bash", sleeper)?;

    let small = supervisor_cost(2, 3)?;
    let large = supervisor_cost(32, 30)?;
    Row {
        work: "A waiting supervisor",
        slurmline: &format!("{small}; {large}"),
        target: "no growth",
        ..Row::default()
    }
    .print()
}

fn supervisor_cost(ranks: u32, seconds: u32) -> Result<String> {
    let answer = shell(&format!(
        ": > calls
         slurm-submit -t 10 --ntasks-per-node {ranks} --wait \
             --setup 'export SUPERVISOR=$$ PATH=~/counted:$PATH' -- ./sleeper {seconds} >/dev/null
         slurm-logs last
         wc -l < calls"
    ))?;
    let (microseconds, calls) = answer.split_once('\n').context("the job logged nothing")?;
    let cpu_seconds = microseconds.parse::<f64>()? / 1e6;
    let percent = 100.0 * cpu_seconds / f64::from(seconds);
    Ok(format!(
        "{ranks} ranks for {seconds} s: {calls} calls, {percent:.3}% of a core"
    ))
}
