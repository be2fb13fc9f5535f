//! Benchmarks of submitting, starting, stopping and listing jobs.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use slurmline_core::clock;
use slurmline_core::history::{AttemptEnd, AttemptStart, EndCause, Event, Outcome, State};
use slurmline_core::id::JobId;
use slurmline_core::index::Index;
use slurmline_core::job::{Job, JobSpec, Settings};
use slurmline_core::manifest;
use slurmline_core::options::Backend;
use slurmline_core::options::{Layer, RunDirPattern};
use slurmline_core::run::Run;
use slurmline_core::submission::Submission;

use super::submitit;
use super::timing::{Contender, Samples, memory, race, row, shell};

const CLEAR: &str = "scancel --me; while [ -n \"$(squeue --me -h)\" ]; do sleep .1; done";
const NOW: &str = "date +%s.%N";

pub fn submitting() -> Result<()> {
    shell("printf '#!/bin/sh\ntrue\n' > floor.sh")?;
    let plain = |pipeline| Contender {
        before: "",
        pipeline,
    };
    let [floor, ours] = race(
        100,
        [
            plain("sbatch --hold floor.sh"),
            plain("slurm-submit --hold -- true"),
        ],
    )?;
    let [theirs] = race(9, [plain(&submitit("submit 1"))])?;
    row([
        "Submit one job",
        &format!("`sbatch`, {}", floor.describe()),
        &ours.against(&floor),
        "2x",
        &theirs.against(&floor),
    ])?;

    let sweep = |jobs| format!("slurm-sweep n=1..{jobs} -- true {{n}} | slurm-submit --hold");
    let cleared = |pipeline| Contender {
        before: CLEAR,
        pipeline,
    };
    let (thousand, ten_thousand, theirs) = (sweep(1000), sweep(10_000), submitit("submit 1000"));
    let [floor, ours, theirs] = race(
        11,
        [
            cleared("sbatch --hold --array=0-999 floor.sh"),
            cleared(&thousand),
            cleared(&theirs),
        ],
    )?;
    let ours_cell = format!("{}, {:.0} MB", ours.against(&floor), memory(&thousand)?);
    row([
        "Submit 1,000",
        &format!("`sbatch --array`, {}", floor.describe()),
        &ours_cell,
        "5x",
        &theirs.against(&floor),
    ])?;
    let [larger] = race(5, [cleared(&ten_thousand)])?;
    row([
        "Submit 10,000",
        "our own 1,000",
        &format!(
            "{}, {:.0} MB",
            larger.against(&ours),
            memory(&ten_thousand)?
        ),
        "10x",
        "",
    ])?;
    shell(CLEAR).map(drop)
}

/// From the batch script's last line before its launcher to the trainer's first.
pub fn starting() -> Result<()> {
    shell(&format!(
        "printf '#!/bin/bash\necho $T0 $(%s) $(grep VmHWM /proc/$PPID/status) > started.tmp; mv started.tmp started\n' '{NOW}' > trainer; chmod +x trainer"
    ))?;
    let setup = format!("export T0=$({NOW})");
    let submits = [
        format!("sbatch -o /dev/null --wrap '{setup}; srun ./trainer'"),
        format!("slurm-submit --setup '{setup}' -- ./trainer"),
        submitit(&format!("run 1 '{setup}' ./trainer")),
    ];
    let (mut times, mut megabytes) = ([const { Vec::new() }; 3], [0.0; 3]);
    for _ in 0..21 {
        for (at, submit) in submits.iter().enumerate() {
            // Waiting must take no core from what is measured.
            let line = shell(&format!(
                "rm -f started; {submit} >/dev/null; until [ -e started ]; do sleep .5; done; cat started; sleep .3"
            ))?;
            let numbers: Vec<f64> = line
                .split_whitespace()
                .filter_map(|word| word.parse().ok())
                .collect();
            times[at].push((numbers[1] - numbers[0]) * 1000.0);
            megabytes[at] = numbers[2] / 1024.0;
        }
    }
    let [floor, ours, theirs] = times.map(Samples::new);
    let added = |samples: &Samples, megabytes: f64| {
        format!(
            "**{:+.1} ms**, {}; **{megabytes:.1} MB**",
            samples.median() - floor.median(),
            samples.describe()
        )
    };
    let cells = [
        format!("`srun`, {}", floor.describe()),
        added(&ours, megabytes[1]),
        added(&theirs, megabytes[2]),
    ];
    row([
        "AttemptStart-up added; memory per task",
        &cells[0],
        &cells[1],
        "10 ms; 5 MB",
        &cells[2],
    ])?;

    let step = "SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=n[0001-4096] SLURM_STEP_TASKS_PER_NODE=8(x4096) SLURM_NODEID=4095 SLURM_LOCALID=7";
    let pipelines = ["/usr/bin/true", "slurm-env"].map(|program| format!("env {step} {program}"));
    let [floor, ours] = race(
        50,
        [0, 1].map(|at| Contender {
            before: "",
            pipeline: &pipelines[at],
        }),
    )?;
    row([
        "`slurm-env` on 4,096 nodes",
        &format!("`true`, {}", floor.describe()),
        &ours.describe(),
        "",
        "",
    ])?;
    waiting()
}

/// What a supervisor costs while its job trains.
fn waiting() -> Result<()> {
    shell(
        "mkdir -p counted; for p in squeue scontrol sacct; do printf '#!/bin/sh\necho >> ~/calls; exec /usr/bin/%s \"$@\"\n' $p > counted/$p; done; chmod +x counted/*",
    )?;
    let measure = |tasks: u32, seconds: u32| {
        let cpu = "awk \"{ sum += \\$1 } END { print sum }\" /proc/$TOP/task/*/schedstat";
        let trainer = format!(
            "sleep 2; before=$({cpu}); sleep {seconds}; [ $RANK != 0 ] || echo $(( ($({cpu}) - before) / 1000 ))"
        );
        let submit = format!(
            "slurm-submit -t 10 --ntasks-per-node {tasks} --setup 'export TOP=$$ PATH=~/counted:$PATH' --wait -- bash -c '{trainer}'"
        );
        let answer = shell(&format!(
            ": > calls; {submit} >/dev/null; slurm-logs last; wc -l < calls"
        ))?;
        let numbers: Vec<f64> = answer.lines().map(str::parse).collect::<Result<_, _>>()?;
        anyhow::Ok(format!(
            "{tasks} ranks for {seconds} s: {} calls, {:.3}% of a core",
            numbers[1],
            numbers[0] / f64::from(seconds) / 1e4
        ))
    };
    row([
        "A waiting supervisor",
        "",
        &format!("{}; {}", measure(2, 3)?, measure(32, 30)?),
        "no growth",
        "",
    ])
}

pub fn stopping() -> Result<()> {
    shell(&format!(
        "printf '#!/bin/bash\n[ $SLURM_PROCID = 0 ] && exec sleep 600; sleep 1; %s > mark.tmp; mv mark.tmp mark; exit 1\n' '{NOW}' > dies; chmod +x dies"
    ))?;
    let is_free = || Ok(shell("squeue --me -h")?.is_empty());
    let ours = Samples::collect(7, || {
        Ok(since_mark("slurm-submit -N 2 -- ./dies", &is_free)?.unwrap_or(f64::INFINITY))
    })?;
    let theirs = since_mark(&submitit("run 2 true ./dies"), &is_free)?
        .map_or("still held after 30 s".to_owned(), |time| {
            format!("{time:.0} ms")
        });
    row([
        "A rank dies, until the nodes are free",
        "",
        &format!("**{}**", ours.describe()),
        "3 s",
        &theirs,
    ])?;

    let saver = format!(
        "trap \"[ \\$RANK = 0 ] || {{ sleep 1; {NOW} > mark.tmp; mv mark.tmp mark; }}; exit\" USR1; while :; do sleep .1; done"
    );
    let submit = format!("slurm-submit -N 2 -t 1 --warn 58s --max-timeouts 1 -- bash -c '{saver}'");
    let is_requeued = || Ok(shell("squeue --me -h -O RestartCnt")? == "1");
    let ours = Samples::collect(7, || {
        Ok(since_mark(&submit, &is_requeued)?.unwrap_or(f64::INFINITY))
    })?;
    row([
        "Last rank has saved, until the requeue",
        "",
        &format!("**{}**", ours.describe()),
        "1 s",
        "",
    ])
}

/// Milliseconds from the time that the job writes in `mark` until `done`; `None` after 30 s.
fn since_mark(submit: &str, done: &dyn Fn() -> Result<bool>) -> Result<Option<f64>> {
    let mark: f64 = shell(&format!(
        "rm -f mark; {submit} >/dev/null; until [ -e mark ]; do sleep .02; done; cat mark"
    ))?
    .parse()?;
    while !done()? && clock::now() < mark + 30.0 {
        std::thread::sleep(Duration::from_millis(10));
    }
    let elapsed = clock::now() - mark;
    shell(CLEAR)?;
    Ok((elapsed < 30.0).then_some(elapsed * 1000.0))
}

pub fn status() -> Result<()> {
    shell("rm -rf ~/.local/state/slurmline")?;
    let (root, listing) = (crate::cluster::home().join("past"), "slurm-status --all");
    let measure = |numbers: std::ops::Range<u64>| {
        numbers
            .clone()
            .try_for_each(|number| past_run(&root, number))?;
        ensure!(
            shell(&format!("{listing} | grep -c finished"))? == numbers.end.to_string(),
            "runs are missing from the table"
        );
        let [samples] = race(
            7,
            [Contender {
                before: "",
                pipeline: listing,
            }],
        )?;
        Ok((samples, memory(listing)?))
    };
    let ((small, small_memory), (large, large_memory)) =
        (measure(0..1000)?, measure(1000..10_000)?);
    let floor = format!("our own 1,000, {}, {small_memory:.0} MB", small.describe());
    row([
        "`slurm-status --all`, 10,000 ended runs",
        &floor,
        &format!("{}, {large_memory:.0} MB", large.against(&small)),
        "1 s; 10x",
        "",
    ])
}

/// Writes what a job that was submitted alone and finished leaves.
fn past_run(root: &Path, number: u64) -> Result<()> {
    let origin = Submission::new(
        Backend::Slurm,
        "test".into(),
        root.to_owned(),
        root.to_owned(),
    );
    let spec = JobSpec {
        name: Some(format!("run-{number}")),
        ..JobSpec::new(vec!["true".into()], root.to_owned())
    };
    let mut layer = Layer::default();
    layer.set_run_dir(RunDirPattern::under_root(root));
    let job = Job::new(spec, Settings::new(layer)?.into(), format!("r{number}"))?;
    let id = JobId {
        local: false,
        number: 1_000_000 + number,
        index: None,
    };
    manifest::write(&origin, &[&job], "")?;
    Index::open()?.add(&origin, id)?;
    let mut run = Run::expected(origin, id, job.into());
    run.create()?;
    fs_err::write(run.dir.join("checkpoint.pth"), "weights")?;
    let mut history = run.history()?;
    let events = [
        Event::Start(AttemptStart::default()),
        Event::End(AttemptEnd::new(EndCause::Finished)),
        Event::Final(Outcome::new(State::Finished, None)),
    ];
    events
        .into_iter()
        .try_for_each(|event| history.append(event))
}
