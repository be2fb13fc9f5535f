//! `slurm-logs`: show or follow a job's output, in constant memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use slurmline_core::history::State;
use slurmline_core::job::Shape;
use slurmline_core::run::{ATTEMPT_HEADER, Run};
use slurmline_core::{fail, files, output};
use slurmline_jobs::status::{self, JobRef, Watch};

use crate::selection::Selection;

const BLOCK: usize = 1 << 16;
pub(crate) const WHOLE: Range<u64> = 0..u64::MAX;

/// Print a job's log
#[derive(clap::Parser)]
#[command(
    name = "slurm-logs",
    version,
    after_help = "\
Example:
  slurm-logs -f last"
)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The rank whose log to show
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "all")]
    rank: u32,
    /// Show every rank, each line after its rank
    #[arg(long)]
    all: bool,
    /// Show one attempt, counting from 0
    #[arg(long, value_name = "N", conflicts_with = "follow")]
    attempt: Option<u32>,
    /// Show only the last N lines
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<usize>,
    /// Wait for the start, follow across restarts, and end with the job
    #[arg(short, long)]
    follow: bool,
}

/// Copies what is new in some logs.
pub(crate) struct Follower {
    logs: Vec<Log>,
    on_stderr: bool,
    /// The log whose last line has been printed without its end.
    mid_line: Option<usize>,
}

struct Log {
    path: PathBuf,
    prefix: String,
    unread: Range<u64>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let jobs = args.selection.jobs()?;
    let mut logs = Vec::new();
    for job in &jobs {
        let Some(run) = job.run() else {
            fail!("job {} has no logs of ours", job.label();
                "it was not started by slurm-submit or slurm-run");
        };
        let tasks = Shape::of(run.options()?)?.tasks();
        if args.rank >= tasks {
            fail!("job {} has no rank {}", run.id, args.rank; "its ranks are 0 to {}", tasks - 1);
        }
        let attempts = run.history()?.attempts.len();
        if let Some(missing) = args.attempt.filter(|attempt| *attempt as usize >= attempts) {
            fail!("job {} has no attempt {missing}", run.id;
                "it has had {}, counted from 0", output::count(attempts, "attempt"));
        }
        for rank in if args.all {
            0..tasks
        } else {
            args.rank..args.rank + 1
        } {
            let labels = [
                (jobs.len() > 1).then(|| run.id.to_string()),
                args.all.then(|| format!("rank {rank}")),
            ];
            let label = labels.into_iter().flatten().collect::<Vec<_>>().join(" ");
            let mut unread = section(run, rank, args.attempt)?;
            unread.start = args.lines.map_or(unread.start, |lines| {
                last_lines(&run.files().rank_log(rank), &unread, lines)
            });
            logs.push(Log {
                path: run.files().rank_log(rank),
                prefix: if label.is_empty() {
                    label
                } else {
                    format!("[{label}] ")
                },
                unread,
            });
        }
    }
    let has_log = logs.iter().any(|log| log.path.exists());
    let mut follower = Follower {
        logs,
        on_stderr: false,
        mid_line: None,
    };
    follower.drain()?;
    if args.follow {
        let mut watch = Watch::new(jobs);
        while !watch.live().is_empty() && !output::is_closed() {
            let ended = watch.poll(&output::Stderr);
            follower.drain()?;
            for (job, status) in ended
                .iter()
                .filter(|(_, status)| status.state != State::Finished)
            {
                output::note(crate::status::detail::failure(job, status, false).join("\n"));
            }
            output::sleep_unless_closed(Duration::from_millis(if watch.live().is_empty() {
                0
            } else {
                200
            }));
        }
    } else if let Some((job, status)) = jobs
        .iter()
        .zip(if has_log {
            Vec::new()
        } else {
            status::of(&jobs, &output::Stderr)
        })
        .next()
    {
        let next = if status.state.is_live() {
            "slurm-logs -f"
        } else {
            "slurm-status"
        };
        fail!("job {} has no log: it is {}", job.label(), status.state; "try `{next} {}`", job.label());
    }
    Ok(ExitCode::SUCCESS)
}

/// The last lines of a log, at most some kilobytes of them, fit for a terminal.
pub(crate) fn tail(path: &Path, part: Range<u64>, lines: usize) -> Vec<String> {
    let size = path.metadata().map_or(0, |log| log.len()).min(part.end);
    let start = last_lines(
        path,
        &(size.saturating_sub(8192).max(part.start).min(size)..size),
        lines,
    );
    let mut bytes = vec![0; (size - start) as usize];
    if File::open(path)
        .and_then(|file| file.read_exact_at(&mut bytes, start))
        .is_err()
    {
        return Vec::new();
    }
    // A progress bar redraws its line after a carriage return.
    let shown = |line: &str| output::printable(line.rsplit('\r').next().unwrap_or(line));
    String::from_utf8_lossy(&bytes).lines().map(shown).collect()
}

impl Follower {
    /// Follows rank 0 of each job.
    pub fn on_stderr(jobs: &[JobRef]) -> Self {
        let log = |run: &Run| {
            let prefix = if jobs.len() > 1 {
                format!("[{}] ", run.id)
            } else {
                String::new()
            };
            Log {
                path: run.files().rank_log(0),
                prefix,
                unread: section(run, 0, None).unwrap_or(WHOLE),
            }
        };
        Self {
            logs: jobs.iter().filter_map(JobRef::run).map(log).collect(),
            on_stderr: true,
            mid_line: None,
        }
    }

    pub fn from_end(path: &Path) -> Self {
        let unread = path.metadata().map_or(0, |log| log.len())..u64::MAX;
        Self {
            logs: vec![Log {
                path: path.to_owned(),
                prefix: String::new(),
                unread,
            }],
            on_stderr: false,
            mid_line: None,
        }
    }

    pub fn drain(&mut self) -> Result<()> {
        let mut block = vec![0; BLOCK];
        for (at, log) in self.logs.iter_mut().enumerate() {
            // NFS shows another client's writes only to a file that is opened anew.
            let Some(file) = files::optional(fs_err::File::open(&log.path))? else {
                continue;
            };
            let end = file.metadata()?.len().min(log.unread.end);
            while log.unread.start < end && (self.on_stderr || !output::is_closed()) {
                let wanted = (end - log.unread.start).min(BLOCK as u64) as usize;
                let length = file
                    .file()
                    .read_at(&mut block[..wanted], log.unread.start)?;
                log.unread.start = if length == 0 {
                    end
                } else {
                    log.unread.start + length as u64
                };
                let mut text = Vec::with_capacity(2 * length);
                for line in block[..length].split_inclusive(|byte| *byte == b'\n') {
                    if self.mid_line != Some(at) {
                        text.extend(
                            self.mid_line
                                .map(|_| b'\n')
                                .into_iter()
                                .chain(log.prefix.bytes()),
                        );
                    }
                    text.extend(line);
                    self.mid_line = (!line.ends_with(b"\n")).then_some(at);
                }
                if self.on_stderr {
                    output::stderr_bytes(&text)
                } else {
                    output::bytes(&text)?
                }
            }
        }
        output::flush()
    }
}

/// Where a job's output is in a rank's log, or one attempt's. A fixed run directory's logs hold other
/// jobs' too, and a log that starts with no header starts with the first job's attempt 0.
pub(crate) fn section(run: &Run, rank: u32, attempt: Option<u32>) -> Result<Range<u64>> {
    let shared = attempt.is_some() || run.job.has_fixed_dir();
    let Some(file) =
        files::optional(fs_err::File::open(run.files().rank_log(rank)))?.filter(|_| shared)
    else {
        return Ok(WHOLE);
    };
    let (size, has_started) = (file.metadata()?.len(), !run.history()?.attempts.is_empty());
    let (wanted, job) = (attempt.unwrap_or(0), format!(": job {} ", run.id));
    let header = format!("{ATTEMPT_HEADER}{wanted} ");
    let (mut reader, mut line, mut offset) = (BufReader::new(file), Vec::new(), 0);
    let mut found = if wanted == 0 && has_started {
        WHOLE
    } else {
        size..u64::MAX
    };
    while reader
        .by_ref()
        .take(BLOCK as u64)
        .read_until(b'\n', &mut line)?
        > 0
    {
        if line.starts_with(ATTEMPT_HEADER.as_bytes()) {
            let is_ours = String::from_utf8_lossy(&line).contains(&job);
            if is_ours && line.starts_with(header.as_bytes()) {
                found = offset..u64::MAX;
            } else if (!is_ours || attempt.is_some()) && offset >= found.start {
                found.end = found.end.min(offset);
            }
        }
        offset += line.len() as u64;
        line.clear();
    }
    Ok(found)
}

/// Where the last `lines` lines of a part of a file start.
fn last_lines(path: &Path, part: &Range<u64>, lines: usize) -> u64 {
    let Ok(file) = File::open(path) else {
        return part.start;
    };
    let end = file.metadata().map_or(0, |log| log.len()).min(part.end);
    // The newline that ends the last line starts no line.
    let (mut position, mut wanted, mut block) = (end.saturating_sub(1), lines, vec![0; BLOCK]);
    while wanted > 0 && position > part.start {
        let length = (position - part.start).min(BLOCK as u64) as usize;
        position -= length as u64;
        if file.read_exact_at(&mut block[..length], position).is_err() {
            break;
        }
        for at in (0..length).rev().filter(|at| block[*at] == b'\n') {
            wanted -= 1;
            if wanted == 0 {
                return position + at as u64 + 1;
            }
        }
    }
    if lines == 0 { end } else { part.start }
}
