//! What an attempt's nodes see of its load and its saves, and what goes into the history of that.

use std::collections::BTreeSet;
use std::time::Duration;

use slurmline_core::history::{EndCause, Event, Observed, SavePattern};

use super::saves::Saves;
use crate::clock::{Clock, Time};
use crate::machine::context::Context;
use crate::machine::messages::ScanReport;
use crate::machine::save_pattern::{remember, seconds};
use crate::protocol::{Order, Sight};

/// How long the trainers' start waits for the nodes to watch, and the verdict for their last news.
const MAX_WATCHER_WAIT: Duration = Duration::from_secs(1);

/// One node's news of a save may overtake another's of the load, by at most this much.
const NEWS_DELAY: Duration = Duration::from_millis(500);

/// A new count of saves is recorded after this share of the attempt's age at the earliest. So the
/// history stays short however often the trainer saves.
const RECORD_SPACING: u32 = 20;

/// Collects the nodes' reports.
#[derive(Debug, Default)]
pub struct Observer {
    pub saves: Saves,
    was_offered_checkpoint: bool,
    /// The ranks that watch their nodes.
    watchers: BTreeSet<u32>,
    blind_count: usize,
    /// When every wrapper had said hello.
    all_here_at: Option<Time>,
    /// Every node has watched since before its trainers started.
    sees_all: bool,
    loaded_at: Option<Time>,
    /// When a node first saw a save with no load before it.
    saved_unloaded_at: Option<Time>,
    is_not_loaded: bool,
    /// The latest way in which the trainer was warned before it began to save.
    warned_by: Option<String>,
    /// When the trainers were killed, or the first of them failed, or all had ended.
    stopped_at: Option<Time>,
    was_stopped_while_writing: bool,
    was_killed: bool,
    /// The watchers whose last news is awaited, and until when.
    flushing: Option<(BTreeSet<u32>, Time)>,
    recorded: Observed,
    next_record_at: Time,
}

impl Observer {
    pub fn new(context: &mut Context) -> Self {
        let pattern = context.save_pattern();
        context.allow_for_saves(&pattern);
        Self {
            saves: Saves::new(pattern),
            was_offered_checkpoint: context.was_offered_checkpoint,
            ..Self::default()
        }
    }

    pub fn on_sight(&mut self, context: &mut Context, rank: u32, sight: Sight) {
        let now = context.now();
        match sight {
            Sight::Watching => {
                self.watchers.insert(rank);
            }
            Sight::Blind(why) => {
                if self.blind_count == 0 {
                    let what = "cannot watch the saves and loads of its node";
                    context.log(format!("rank {rank} {what}: {why}"));
                }
                self.blind_count += 1;
                self.sees_all = false;
                self.on_wrapper_gone(rank);
            }
            Sight::Loaded if self.is_not_loaded => {}
            Sight::Loaded => {
                self.loaded_at.get_or_insert(now);
            }
            Sight::SavesWithoutLoad => {
                self.saved_unloaded_at.get_or_insert(now);
            }
            Sight::Directory(dir) if self.watchers.len() > 1 => context.send(Order::Watch(dir)),
            Sight::Directory(_) => {}
            Sight::Writing { is_doubtful } => {
                // The news of a trainer's death can overtake that of its last write.
                self.was_stopped_while_writing |= self.has_stopped();
                self.saves.on_writing(now, rank, is_doubtful);
            }
            Sight::Wrote(burst) => {
                self.saves.on_wrote(now, rank, burst);
                context.allow_for_saves(&self.saves.with_latest().pattern);
            }
            Sight::Flushed => self.stop_awaiting(rank),
        }
    }

    pub fn on_wrapper_gone(&mut self, rank: u32) {
        self.watchers.remove(&rank);
        self.saves.on_node_lost(rank);
        self.stop_awaiting(rank);
    }

    pub fn on_warned(&mut self, how: String) {
        let told_at = self.saves.told_at;
        let is_answered = told_at.is_some_and(|at| self.saves.has_begun_since(at));
        if self.warned_by.is_none() || !is_answered {
            self.warned_by = Some(how);
        }
    }

    /// Notes that the training has stopped, by our kill or by a failure.
    pub fn on_stopped(&mut self, now: Time, is_our_kill: bool) {
        if self.stopped_at.is_none() {
            self.was_killed = is_our_kill;
        }
        self.stopped_at.get_or_insert(now);
        self.was_stopped_while_writing |= self.saves.is_writing();
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped_at.is_some()
    }

    /// Whether the training stopped with a file of a save open, or between two of them.
    pub fn was_stopped_in_save(&self) -> bool {
        self.was_stopped_while_writing || self.saves.lacks_files()
    }

    /// Whether the trainers on `node_count` nodes can start without their load being missed, or
    /// have waited long enough for that. It is asked once all wrappers have said hello.
    pub fn allows_start(&mut self, context: &mut Context, node_count: usize) -> bool {
        let all_here_at = *self.all_here_at.get_or_insert(context.now());
        let has_heard_all = self.watchers.len() + self.blind_count >= node_count;
        if !has_heard_all && !context.is_due(all_here_at + MAX_WATCHER_WAIT) {
            return false;
        }
        self.sees_all = has_heard_all && self.blind_count == 0;
        self.saves.started_at = context.now();
        true
    }

    /// Whether no news means that no save has begun.
    pub fn sees_all(&self) -> bool {
        self.sees_all
    }

    /// Whether any node opened a checkpoint before the first save.
    pub fn loaded(&self) -> Option<bool> {
        if self.is_not_loaded {
            return Some(false);
        }
        self.loaded_at.map(|_| true)
    }

    /// Whether the offered checkpoint may yet be seen to be loaded, or not to be.
    pub fn is_load_open(&self) -> bool {
        self.was_offered_checkpoint && self.sees_all && self.loaded().is_none()
    }

    /// True once: when it has become certain that the trainer saves without having loaded.
    pub fn finds_not_loaded(&mut self, context: &mut Context) -> bool {
        let Some(saved_at) = self.saved_unloaded_at else {
            return false;
        };
        if !self.is_load_open() {
            return false;
        }
        let has_all_news = self.flushing.as_ref().is_some_and(|it| it.0.is_empty());
        self.is_not_loaded =
            self.watchers.len() == 1 || has_all_news || context.is_due(saved_at + NEWS_DELAY);
        self.is_not_loaded
    }

    /// When the checkpoint was saved that can be copied now, if there is one.
    pub fn save_to_copy(&self, context: &mut Context, launched_at: Time) -> Option<Time> {
        // A file that a dying trainer has closed may be cut, in a way that does not show.
        if self.has_stopped() || self.saves.is_writing() {
            return None;
        }
        let Some(save) = self.saves.last() else {
            return self.was_offered_checkpoint.then_some(launched_at);
        };
        // A part of the very first save is better than nothing. A part of any other would replace
        // a whole one.
        let is_very_first = !self.was_offered_checkpoint && self.saves.without_latest().count == 0;
        let is_whole = self.saves.has_enough_files() || !self.saves.is_under_way(context);
        // The copy's own reads would look like a load.
        if self.is_load_open() || !(is_whole || is_very_first) {
            return None;
        }
        Some(save.ended_at)
    }

    /// Records what is new, so that status shows it and the supervisor's death cannot lose it.
    pub fn record_news(&mut self, context: &mut Context) {
        let has_seen_nothing = !self.saves.has_seen_writes();
        if (has_seen_nothing && self.loaded().is_none()) || !context.journal.is_written() {
            return;
        }
        let count = self.sees_all.then_some(self.saves.with_latest().count);
        let is_urgent = self.loaded() != self.recorded.loaded
            || count.map(|it| it > 0) != self.recorded.saves.map(|it| it > 0);
        if !is_urgent && (count == self.recorded.saves || !context.is_due(self.next_record_at)) {
            return;
        }
        // The latest save may still get more files.
        let earlier = self.saves.without_latest();
        self.recorded = Observed {
            saves: count,
            pattern: (earlier.count > 0).then_some(earlier.pattern),
            ..self.observed_load()
        };
        context.record(Event::Seen(Box::new(self.recorded.clone())));
        let age = context.now().since(self.saves.started_at);
        self.next_record_at = context.now() + age / RECORD_SPACING;
    }

    /// Asks the nodes for their last news. False until that is in, or has been waited for enough.
    pub fn is_flushed(&mut self, context: &mut Context) -> bool {
        let (awaited, deadline) = self.flushing.get_or_insert_with(|| {
            context.send(Order::Flush);
            (self.watchers.clone(), context.now() + MAX_WATCHER_WAIT)
        });
        awaited.is_empty() || context.is_due(*deadline)
    }

    /// What goes into the history for an attempt that has ended with `cause`.
    pub fn conclude(&self, clock: &Clock, cause: EndCause, scan: Option<&ScanReport>) -> Observed {
        let mut observed = self.observed_load();
        let is_cut = cause != EndCause::Finished && self.is_latest_save_cut(scan);
        let mut tally = self.saves.with_latest();
        if is_cut {
            tally = self.saves.without_latest();
        } else if self.saves.settles_at() > self.stopped_at {
            // It may have been about to get more files.
            tally.pattern.files = self.saves.without_latest().pattern.files;
        }
        // A checkpoint that no node saw being written, as behind a new link.
        let has_missed_saves = scan.is_some_and(|scan| {
            (scan.progress && tally.count == 0)
                || (scan.is_latest_cut && !self.saves.has_seen_writes())
        });
        let is_doubtful = cause == EndCause::Finished && self.saves.is_count_doubtful();
        if self.sees_all && !has_missed_saves && !is_doubtful {
            observed.saves = Some(tally.count);
            let mut saved_at = tally.last.as_ref().map(|save| save.ended_at);
            // A cut save may have destroyed the one before it, whose copy was not made.
            if is_cut && let Some(scan) = scan {
                let usable = scan.mark.as_ref().map(|mark| clock.time_of(mark.seconds()));
                saved_at = saved_at
                    .min(usable)
                    .filter(|at| *at > self.saves.started_at);
            }
            if cause != EndCause::Finished {
                let lost = |at: Time| at.since(saved_at.unwrap_or(self.saves.started_at));
                observed.lost_seconds = self.stopped_at.map(lost).map(seconds);
            }
        }
        if self.sees_all {
            let answer = self.saves.last().filter(|save| save.was_asked_for);
            if answer.is_some() {
                observed.warned_by.clone_from(&self.warned_by);
            }
            self.learn_from_warning(&mut tally.pattern, cause, is_cut);
        }
        if tally.pattern != SavePattern::default() {
            observed.pattern = Some(tally.pattern);
        }
        observed
    }

    /// Whether `observed` shows that a save was cut for lack of time, and the next attempt will
    /// have more.
    pub fn will_have_more_time(&self, context: &mut Context, observed: &Observed) -> bool {
        let Some(known) = &observed.pattern else {
            return false;
        };
        let warn_at = |context: &Context| context.limit_times().map(|limit| limit.warn_at);
        let before = warn_at(context);
        context.allow_for_saves(known);
        self.was_killed && warn_at(context) < before
    }

    fn learn_from_warning(&self, known: &mut SavePattern, cause: EndCause, is_cut: bool) {
        let Some(told_at) = self.saves.told_at else {
            return;
        };
        let tally = self.saves.with_latest();
        // A trainer that saves a second time has trained on, and its first save may be its own too.
        let answer_time = match tally.last {
            Some(save) if tally.asked_count == 1 => Some(seconds(save.ended_at.since(told_at))),
            _ => None,
        };
        let was_too_slow = cause == EndCause::Timeout && self.was_killed && is_cut;
        match answer_time {
            Some(time) if !self.was_killed && !is_cut => {
                remember(&mut known.answers, time);
                known.outlives_warning = false;
            }
            // How much longer it would have taken is unknown.
            Some(time) if was_too_slow => remember(&mut known.answers, 2.0 * time),
            _ if cause == EndCause::Timeout => known.outlives_warning = self.was_killed,
            _ => {}
        }
    }

    fn is_latest_save_cut(&self, scan: Option<&ScanReport>) -> bool {
        if self.saves.ends_with_temporary() {
            return false;
        }
        let was_interrupted = self.was_stopped_while_writing;
        let has_ended_unfinished = self.saves.last().is_some_and(|save| {
            let is_recent = |stopped_at: Time| stopped_at.since(save.ended_at) < MAX_WATCHER_WAIT;
            self.saves.lacks_files() && self.stopped_at.is_some_and(is_recent)
        });
        has_ended_unfinished || scan.map_or(was_interrupted, |scan| scan.is_latest_cut)
    }

    fn observed_load(&self) -> Observed {
        let load_time = self.loaded_at.map(|at| at.since(self.saves.started_at));
        Observed {
            loaded: self.loaded(),
            load_seconds: load_time.map(seconds),
            ..Observed::default()
        }
    }

    fn stop_awaiting(&mut self, rank: u32) {
        if let Some((awaited, _)) = &mut self.flushing {
            awaited.remove(&rank);
        }
    }
}
