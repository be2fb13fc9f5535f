//! Watching one attempt from its launch to its last rank's exit, in one loop.

mod timers;

use std::collections::BTreeMap;

use rustix::process::Signal;
use slurmline_core::clock;
use slurmline_core::history::ProgressMark;
use slurmline_core::history::{AttemptEnd, EndCause, Event as Entry, Failure, History};
use slurmline_slurm::allocation::AllocationState;
use slurmline_slurm::srun::Notice;

use crate::host::Host;
use crate::launch::{Event, Heard, Inbox, Tasks};
use crate::policy::record;
use crate::prepare::Job;
use crate::protocol::{Exit, Order, Report, Roster};
use crate::task::Plan;
use crate::verdict::{self, Facts};
use timers::Timers;

/// A wrapper that has not answered a kill after this many seconds is on a dead node.
const SILENCE: f64 = 20.0;

pub struct Attempt<'a> {
    job: &'a Job,
    plan: &'a Plan,
    host: &'a mut Host,
    history: &'a mut History,
    tasks: &'a Tasks,
    /// Each rank's node, as it said hello.
    nodes: BTreeMap<u32, String>,
    master: Option<(String, u16)>,
    exits: BTreeMap<u32, Exit>,
    facts: Facts,
    standing: AllocationState,
    failure: Option<Failure>,
    detail: Option<String>,
    /// What srun said of the cause, and its last other line.
    hint: Option<EndCause>,
    last_notice: Option<String>,
    timers: Timers,
    /// The checkpoint that was newest when a save was asked for.
    saving: Option<Option<ProgressMark>>,
    ranks_got_term: bool,
    launcher_done: bool,
}

impl<'a> Attempt<'a> {
    pub fn new(
        job: &'a Job,
        plan: &'a Plan,
        host: &'a mut Host,
        history: &'a mut History,
        tasks: &'a Tasks,
    ) -> Self {
        Self {
            job,
            plan,
            host,
            history,
            tasks,
            nodes: BTreeMap::new(),
            master: None,
            exits: BTreeMap::new(),
            facts: Facts::default(),
            standing: AllocationState::Unknown,
            failure: None,
            detail: None,
            hint: None,
            last_notice: None,
            timers: Timers::new(),
            saving: None,
            ranks_got_term: false,
            launcher_done: false,
        }
    }

    /// Returns how the attempt ended, and what Slurm was doing to the job then.
    pub fn watch(mut self, inbox: &Inbox) -> (AttemptEnd, AllocationState) {
        while self.exits.len() < self.tasks.count as usize && !self.launcher_done {
            if let Ok(event) = inbox
                .events
                .recv_timeout(clock::duration(self.timers.next() - clock::now()))
            {
                self.on_event(event);
            }
            if !self.on_time(clock::now()) {
                break;
            }
        }
        self.conclude(inbox)
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Signal(signal) => {
                let ends = signal != Signal::USR1 && signal != Signal::USR2;
                if ends {
                    self.host.note_term();
                }
                self.on_signal(ends, None);
            }
            Event::Tasks(attempt, heard) if attempt == self.plan.attempt => self.hear(heard),
            Event::Tasks(..) => {}
        }
    }

    fn hear(&mut self, heard: Heard) {
        match heard {
            Heard::Report(
                rank,
                Report::Hello {
                    node,
                    address,
                    port,
                },
            ) => self.on_hello(rank, node, address, port),
            Heard::Report(rank, Report::Signalled { ends }) => self.on_signal(ends, Some(rank)),
            Heard::Report(_, Report::Told) => self.facts.told = true,
            Heard::Report(_, Report::Alive) => self.reset_stall(clock::now()),
            Heard::Report(rank, Report::Exit(exit)) => self.on_exit(rank, exit),
            Heard::Notice(Notice::Cause(cause), line) => {
                self.hint = Some(verdict::prevailing(self.hint, cause));
                if cause == EndCause::NodeFailure {
                    self.detail.get_or_insert(line);
                    self.stop(cause, Order::Kill);
                } else if self.facts.cause == Some(EndCause::Requeued) {
                    self.note_cause(cause);
                }
            }
            Heard::Notice(Notice::OutOfMemory, _) => {
                self.detail =
                    Some("Slurm reports that it ran out of memory; ask for more with --mem".into())
            }
            // A late word from a node that had failed can take it out of the new allocation for good.
            Heard::Notice(Notice::NodesBusy, _)
                if self.host.restart_count() > 0 && self.nodes.is_empty() =>
            {
                self.detail = Some("Slurm would start no step on the job's nodes".into());
                self.stop(EndCause::NodeFailure, Order::Kill);
            }
            Heard::Notice(
                Notice::TaskEnded {
                    host: node,
                    rank,
                    signal,
                    ..
                },
                line,
            ) if !self.exits.contains_key(&rank) => {
                // Its peers fail because of it, and may be heard first.
                if self.facts.cause == Some(EndCause::Crashed) && self.detail.is_none() {
                    self.failure = None;
                }
                let signal = signal.filter(|signal| *signal == 9);
                self.nodes.entry(rank).or_insert(node);
                self.on_exit(
                    rank,
                    Exit {
                        signal,
                        ..Exit::unstarted(1, &line)
                    },
                );
            }
            Heard::Notice(_, line) => drop(self.last_notice.get_or_insert(line)),
            Heard::Done => self.launcher_done = true,
        }
    }

    fn on_hello(&mut self, rank: u32, node: String, address: String, port: Option<u16>) {
        self.nodes.insert(rank, node);
        if rank == 0 {
            self.master = self
                .job
                .options
                .master_port
                .or(port)
                .map(|port| (address, port));
        }
        if self.nodes.len() < self.tasks.count as usize {
            return;
        }
        let Some((master_addr, master_port)) = self.master.clone() else {
            self.detail =
                Some("rank 0's host has no free port; name one with --master-port".into());
            return self.stop(EndCause::Crashed, Order::Kill);
        };
        let (mut nodes, mut places) = (Vec::<(String, u32)>::new(), BTreeMap::new());
        for node in self.nodes.values() {
            let place = *places.entry(node).or_insert_with(|| {
                nodes.push((node.clone(), 0));
                nodes.len() - 1
            });
            nodes[place].1 += 1;
        }
        self.tasks.order(Order::Go(
            Box::new(self.plan.clone()),
            Roster {
                nodes,
                master_addr,
                master_port,
            },
        ));
        self.reset_stall(clock::now());
    }

    fn on_exit(&mut self, rank: u32, exit: Exit) {
        let by_itself = |attempt: &Self| match attempt.facts.cause {
            None | Some(EndCause::Timeout) => {
                !attempt.facts.told && attempt.timers.give_up.is_none()
            }
            Some(cause) => cause == EndCause::Crashed && attempt.failure.is_none(),
        };
        if exit.code != Some(0) && by_itself(self) {
            // Where Slurm signals whole process trees, a rank's death can be the first news of a teardown.
            if self.facts.cause != Some(EndCause::Crashed) {
                self.consult();
            }
            if by_itself(self) {
                let host = self.nodes.get(&rank).cloned().unwrap_or_default();
                self.failure = Some(Failure {
                    rank,
                    host,
                    exit_code: exit.code.filter(|_| exit.signal.is_none()),
                    signal: exit.signal,
                });
                self.detail = self.detail.take().or(exit.error.clone());
                self.facts.cause = None;
                self.stop(EndCause::Crashed, Order::Kill);
            }
        }
        self.exits.insert(rank, exit);
    }

    /// Every rank reports the same TERM, and Slurm is asked only while that could be news.
    fn on_signal(&mut self, ends: bool, rank: Option<u32>) {
        let is_news = match rank {
            Some(0) if !ends => true,
            Some(_) => {
                ends && self.facts.cause != Some(EndCause::Crashed)
                    && !std::mem::replace(&mut self.ranks_got_term, true)
            }
            None => true,
        };
        if !is_news || matches!(self.standing, AllocationState::Ending { .. }) {
            return;
        }
        let who = rank.map_or("the supervisor".to_owned(), |rank| format!("rank {rank}"));
        self.consult();
        self.facts.told |= ends;
        match self.standing {
            AllocationState::Running { .. }
                if ends && self.facts.cause != Some(EndCause::Cancelled) =>
            {
                self.last_notice = Some(format!(
                    "{who} was sent TERM, though the job was not being ended"
                ));
                self.facts.cause = None;
                self.stop(EndCause::Crashed, Order::Kill);
            }
            AllocationState::Unknown if ends && self.timers.kill.is_none() => {
                // It may be a cancel, so no warning; and the requeue that follows leaves a cancelled job alone.
                self.detail = Some("Slurm sent TERM and did not say why".into());
                self.stop(self.hint.unwrap_or(EndCause::Requeued), Order::Terminate);
                self.timers.kill = Some(clock::now() + 20.0);
            }
            _ => {}
        }
    }

    /// Asks what the scheduler is doing, and acts on what is new.
    fn consult(&mut self) {
        let (before, now) = (self.standing, self.host.standing());
        if now == AllocationState::Unknown
            && matches!(
                before,
                AllocationState::Ending { .. } | AllocationState::Grace { .. }
            )
        {
            return;
        }
        self.standing = now;
        match now {
            AllocationState::Running { end, limit } => self.set_clock(end, limit),
            _ if now == before => {}
            AllocationState::Grace { end } => {
                self.stop(EndCause::Preempted, Order::Evict);
                self.timers.kill = end.map(|end| end - ((end - clock::now()) / 4.0).min(15.0));
            }
            AllocationState::Ending { cause, .. } => {
                // The controller shows a node failure as a plain requeue, or as a cancel where it cannot requeue.
                let hint = self.hint.filter(|hint| {
                    cause == EndCause::Requeued
                        || cause == EndCause::Cancelled && *hint == EndCause::NodeFailure
                });
                let order = match verdict::prevailing(self.facts.cause, hint.unwrap_or(cause)) {
                    EndCause::Cancelled => Order::Terminate,
                    EndCause::NodeFailure => Order::Kill,
                    _ => Order::Evict,
                };
                self.stop(hint.unwrap_or(cause), order);
                if self.exits.len() < self.tasks.count as usize
                    && !self.launcher_done
                    && self.timers.give_up.is_none()
                {
                    let started = clock::now();
                    self.timers.kill = Some(started + self.host.teardown_time());
                }
            }
            AllocationState::Unknown => {}
        }
    }

    fn stop(&mut self, cause: EndCause, order: Order) {
        // Ranks that must die do not wait for the file system; a cause that must be known outlives our own kill.
        if matches!(order, Order::Kill) {
            self.tasks.order(order);
            let is_crash = matches!(cause, EndCause::Crashed | EndCause::Stalled);
            self.timers
                .give_up
                .get_or_insert(clock::now() + if is_crash { SILENCE } else { 2.0 });
            self.note_cause(cause);
        } else {
            self.note_cause(cause);
            self.tasks.order(order);
        }
    }

    fn note_cause(&mut self, cause: EndCause) {
        let cause = verdict::prevailing(self.facts.cause, cause);
        if self.facts.cause.replace(cause) != Some(cause) {
            record(self.history, Entry::Stopping { cause });
        }
    }

    fn conclude(mut self, inbox: &Inbox) -> (AttemptEnd, AllocationState) {
        // A trainer may have requeued itself and exited before Slurm's TERM is here.
        self.consult();
        if matches!(
            self.facts.cause,
            Some(EndCause::Requeued | EndCause::Crashed)
        ) {
            // srun's word on why comes a moment after the deaths that it explains.
            let until = clock::now() + 0.25;
            while let Ok(event) = inbox
                .events
                .recv_timeout(clock::duration(until - clock::now()))
            {
                self.on_event(event);
            }
            self.consult();
        }
        // A TERM that came while the controller did not answer still means that this is no finish.
        inbox
            .events
            .try_iter()
            .for_each(|event| self.on_event(event));
        let all_exited = self.exits.len() == self.tasks.count as usize;
        self.facts.all_succeeded =
            all_exited && self.exits.values().all(|exit| exit.code == Some(0));
        self.facts.finished_file = self.job.search.finished().is_ok_and(|file| file.is_some());
        if !all_exited
            && self.facts.cause == Some(EndCause::Timeout)
            && self.timers.give_up.is_none()
            && !self.facts.told
        {
            self.facts.cause = None;
        }
        let mut end = verdict::conclude(self.facts);
        if end != EndCause::Finished && self.job.run.cancellation().is_some() {
            end = EndCause::Cancelled;
        }
        let crashed = end == EndCause::Crashed;
        let unexplained = self
            .last_notice
            .filter(|_| crashed && self.failure.is_none());
        let launch = if self.nodes.len() < self.tasks.count as usize {
            "the tasks could not be launched: "
        } else {
            ""
        };
        let detail = self
            .detail
            .filter(|_| end != EndCause::Finished)
            .or(unexplained.map(|line| format!("{launch}{line}")));
        (
            AttemptEnd {
                end,
                progress: false,
                failure: self.failure.filter(|_| crashed),
                detail,
            },
            self.standing,
        )
    }
}
