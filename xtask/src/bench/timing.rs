//! Measuring the time, the memory and the system calls of commands.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::shell::shell;

/// The times of several rounds, in milliseconds and in ascending order.
pub struct Samples(Vec<f64>);

impl Samples {
    /// Takes times in any order. There must be at least one.
    pub fn new(mut milliseconds: Vec<f64>) -> Self {
        milliseconds.sort_by(f64::total_cmp);
        Self(milliseconds)
    }

    /// The middle time.
    pub fn median(&self) -> f64 {
        self.quartile(2)
    }

    /// The median, and the quartiles around it.
    pub fn describe(&self) -> String {
        let median = self.median();
        if median.is_infinite() {
            return "not in time".to_owned();
        }
        let low = self.quartile(1);
        let high = self.quartile(3);
        let decimals = if median < 100.0 { 1 } else { 0 };
        format!("{median:.decimals$} ms ({low:.decimals$}-{high:.decimals$})")
    }

    /// The ratio of the medians, and then [`Self::describe`].
    pub fn against(&self, baseline: &Self) -> String {
        let ratio = self.median() / baseline.median();
        format!("**{ratio:.2}x**, {}", self.describe())
    }

    fn quartile(&self, number: usize) -> f64 {
        self.0[self.0.len() * number / 4]
    }
}

/// Something to time.
pub struct Contender<'a> {
    /// Shell lines to run before each round, which are not timed.
    preparation: &'a str,
    /// Commands joined by ` | `, whose words have one space between them and no quotes.
    pipeline: &'a str,
}

impl<'a> Contender<'a> {
    /// A pipeline that needs no preparation.
    pub fn new(pipeline: &'a str) -> Self {
        Self {
            preparation: "",
            pipeline,
        }
    }

    /// Runs these shell lines before each round, without timing them.
    pub fn after(self, preparation: &'a str) -> Self {
        Self {
            preparation,
            ..self
        }
    }
}

/// Times the contenders in turn, so that a busy moment hits them alike.
///
/// An extra first round warms the caches, and does not count.
pub fn time_in_turns<const N: usize>(
    rounds: usize,
    contenders: [Contender; N],
) -> Result<[Samples; N]> {
    let mut times = [const { Vec::new() }; N];
    for round in 0..=rounds {
        for (contender, times) in contenders.iter().zip(&mut times) {
            shell(contender.preparation)?;
            let milliseconds = time_pipeline(contender.pipeline)?;
            if round > 0 {
                times.push(milliseconds);
            }
        }
    }
    Ok(times.map(Samples::new))
}

/// The peak memory of the last program of a pipeline, in megabytes.
pub fn peak_megabytes(pipeline: &str) -> Result<f64> {
    const TIME: &str = "/usr/bin/time -o ~/memory -f %M";
    let measured = match pipeline.rsplit_once(" | ") {
        Some((earlier, last)) => format!("{earlier} | {TIME} {last}"),
        None => format!("{TIME} {pipeline}"),
    };
    let kilobytes: f64 = shell(&format!("{measured} >/dev/null; cat ~/memory"))?.parse()?;
    Ok(kilobytes / 1024.0)
}

/// The system calls of the command that starts `line`, as far as strace's `options` select them.
pub fn count_system_calls(options: &str, line: &str) -> Result<u64> {
    // strace also has lines for exits, for signals and for the second half of an interrupted call.
    let count = shell(&format!(
        "{{ strace -f {options} -o ~/trace {line}; }} >/dev/null
         grep -vc -e resumed -e '+++' -e '---' ~/trace"
    ))?;
    Ok(count.parse()?)
}

/// The milliseconds that a pipeline takes. It runs with no shell, whose own start would be a good
/// part of the time.
fn time_pipeline(pipeline: &str) -> Result<f64> {
    let mut stages: Vec<Vec<&str>> = Vec::new();
    for stage in pipeline.split(" | ") {
        stages.push(stage.split(' ').collect());
    }

    let started = Instant::now();
    let mut children = Vec::new();
    let mut input = Stdio::null();
    for (position, words) in stages.iter().enumerate() {
        let is_last = position + 1 == stages.len();
        let output = if is_last {
            Stdio::null()
        } else {
            Stdio::piped()
        };
        let mut child = Command::new(words[0])
            .args(&words[1..])
            .stdin(input)
            .stdout(output)
            .stderr(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot run {}", words[0]))?;
        input = child.stdout.take().map_or(Stdio::null(), Stdio::from);
        children.push(child);
    }
    for mut child in children {
        ensure!(child.wait()?.success(), "`{pipeline}` failed");
    }
    Ok(started.elapsed().as_secs_f64() * 1000.0)
}
