//! Timing commands in turn, and the table of results.

use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use slurmline_core::output;

use crate::tools;

/// Milliseconds, sorted.
pub struct Samples(Vec<f64>);

/// A pipeline to time, and shell lines to run untimed before each round.
pub struct Contender<'a> {
    pub before: &'a str,
    pub pipeline: &'a str,
}

impl Samples {
    pub fn collect(rounds: usize, mut measure: impl FnMut() -> Result<f64>) -> Result<Self> {
        (0..rounds)
            .map(|_| measure())
            .collect::<Result<_>>()
            .map(Self::new)
    }

    pub fn new(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        Self(samples)
    }

    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    /// The median, and the quartiles around it.
    pub fn describe(&self) -> String {
        let digits = usize::from(self.median() < 100.0);
        let [low, middle, high] = [1, 2, 3].map(|quarter| self.0[self.0.len() * quarter / 4]);
        format!("{middle:.digits$} ms ({low:.digits$}-{high:.digits$})")
    }

    pub fn against(&self, floor: &Self) -> String {
        format!(
            "**{:.2}x**, {}",
            self.median() / floor.median(),
            self.describe()
        )
    }
}

/// Runs the contenders in turn, so that a busy moment hits them alike. A first round warms the caches.
pub fn race<const N: usize>(rounds: usize, contenders: [Contender; N]) -> Result<[Samples; N]> {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..=rounds {
        for (contender, samples) in contenders.iter().zip(&mut samples) {
            shell(contender.before)?;
            samples.extend(Some(time(contender.pipeline)?).filter(|_| round > 0));
        }
    }
    Ok(samples.map(Samples::new))
}

/// The peak memory of the last program of a pipeline, in megabytes.
pub fn memory(pipeline: &str) -> Result<f64> {
    let (before, last) = pipeline
        .rsplit_once(" | ")
        .map_or((String::new(), pipeline), |(before, last)| {
            (format!("{before} | "), last)
        });
    let kilobytes = shell(&format!(
        "{before}/usr/bin/time -o ~/memory -f %M {last} >/dev/null; cat ~/memory"
    ))?;
    Ok(kilobytes.parse::<f64>()? / 1024.0)
}

pub fn shell(lines: &str) -> Result<String> {
    tools::read(&mut tools::bash(lines))
}

pub fn row(cells: [&str; 5]) -> Result<()> {
    output::line(format!("| {} |", cells.join(" | "))).and_then(|()| output::flush())
}

/// With no shell, whose own start would be a good part of the time.
fn time(pipeline: &str) -> Result<f64> {
    let stages: Vec<Vec<_>> = pipeline
        .split(" | ")
        .map(|stage| stage.split(' ').collect())
        .collect();
    let (started, mut children) = (Instant::now(), Vec::<Child>::new());
    for (at, words) in stages.iter().enumerate() {
        let input = children
            .last_mut()
            .and_then(|child| child.stdout.take())
            .map_or(Stdio::null(), Stdio::from);
        let output = if at + 1 < stages.len() {
            Stdio::piped()
        } else {
            Stdio::null()
        };
        children.push(
            Command::new(words[0])
                .args(&words[1..])
                .stdin(input)
                .stdout(output)
                .stderr(Stdio::null())
                .spawn()
                .context(words[0].to_owned())?,
        );
    }
    for mut child in children {
        ensure!(child.wait()?.success(), "`{pipeline}` failed");
    }
    Ok(started.elapsed().as_secs_f64() * 1000.0)
}
