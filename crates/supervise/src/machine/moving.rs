//! Leaving bad nodes: the step between an attempt that has shown one, and the next.

use std::time::Duration;

use slurmline_core::history::{AttemptEnd, EndCause, Event, Exclusion, Outcome, State};
use slurmline_core::text;
use slurmline_slurm::allocation::Avoidance;

use super::bad_nodes;
use super::config::RestartMode;
use super::context::Context;
use super::messages::Effect;
use super::policy::Next;
use crate::clock::Time;

/// After this long with no answer, the question is asked again or dropped.
const MAX_ANSWER_WAIT: Duration = Duration::from_secs(20);

/// How often in a row a job gives back an excluded node that Slurm has given it all the same.
const MAX_REFUSALS: u32 = 3;

/// The question whether the job can do without the nodes that its latest attempt has shown to be bad.
#[derive(Debug)]
pub struct Moving {
    suspects: Vec<Exclusion>,
    ask_again_at: Time,
    answer: Option<Avoidance>,
}

impl Moving {
    /// Asks the question, if there is one.
    pub fn begin(context: &mut Context) -> Option<Self> {
        let suspects = suspects_here(context);
        if suspects.is_empty() {
            return None;
        }
        let mut moving = Self {
            suspects,
            ask_again_at: context.now(),
            answer: None,
        };
        moving.ask(context);
        Some(moving)
    }

    pub fn on_answer(&mut self, answer: Avoidance) {
        self.answer = Some(answer);
    }

    /// What follows, once that is known. [`Next::Retry`] means that the job stays.
    pub fn advance(&mut self, context: &mut Context) -> Option<Next> {
        // After a crash the nodes get another chance. After a failed check they do not.
        let must_leave = context.last_cause() == Some(EndCause::BadNode);
        let obstacle = match self.answer.take() {
            Some(Avoidance::Possible) => {
                self.exclude(context);
                return Some(Next::Restart);
            }
            Some(Avoidance::Impossible(why)) => why,
            Some(Avoidance::Unknown) | None if !context.is_due(self.ask_again_at) => return None,
            _ if must_leave => {
                self.ask(context);
                return None;
            }
            _ => "Slurm does not answer".to_owned(),
        };
        let nodes = text::short_list(self.suspects.iter().map(|it| it.node.as_str()));
        let problem = format!("the job cannot leave {nodes}: {obstacle}");
        if !must_leave {
            context.log(problem);
            return Some(Next::Retry);
        }
        let found = context.ends.last().and_then(AttemptEnd::explanation);
        let reason = format!("{}; {problem}", found.unwrap_or_default());
        Some(Next::Stop(Outcome::new(State::Failed, reason)))
    }

    fn ask(&mut self, context: &mut Context) {
        let mut nodes = context.excluded_nodes.clone();
        nodes.extend(self.suspects.iter().map(|it| it.node.clone()));
        context.emit(Effect::QueryAvoidance(nodes));
        self.ask_again_at = context.deadline_within(MAX_ANSWER_WAIT);
        context.clock.wake_at(self.ask_again_at);
    }

    fn exclude(&mut self, context: &mut Context) {
        for exclusion in self.suspects.drain(..) {
            if !context.excluded_nodes.contains(&exclusion.node) {
                context.log(format!(
                    "{} is excluded: {}",
                    exclusion.node, exclusion.reason
                ));
                context.excluded_nodes.push(exclusion.node.clone());
                context.record(Event::Excluded(exclusion));
            }
        }
    }
}

/// The suspects that the job is still on.
pub fn suspects_here(context: &Context) -> Vec<Exclusion> {
    let config = &context.config;
    let has_failed_check = context.last_cause() == Some(EndCause::BadNode);
    let mut suspects = bad_nodes::suspects(&context.ends);
    if config.restart_mode == RestartMode::InPlace {
        // Its nodes have no list, and only a failed check needs an answer.
        suspects.retain(|_| has_failed_check);
        return suspects;
    }
    if config.budget.retries == 0 && !has_failed_check {
        return Vec::new();
    }
    let here = context.nodes();
    suspects.retain(|it| here.contains(&it.node));
    if context.last_attempt_restart != Some(config.restart_count) {
        // `refuses_allocation` has dealt with these.
        suspects.retain(|it| !context.excluded_nodes.contains(&it.node));
    }
    suspects
}

/// Whether to restart because Slurm has given the job a node that it has excluded. That happens if
/// the job was requeued before it could say so.
pub fn refuses_allocation(context: &Context) -> bool {
    context.has_excluded_node() && context.restarts_without_attempt() < MAX_REFUSALS
}
