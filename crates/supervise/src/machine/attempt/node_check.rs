//! `--node-check`: no trainer starts until every node has passed it.

use std::collections::BTreeMap;

use slurmline_core::history::{EndCause, Exclusion};
use slurmline_core::{clock, text};

use super::stop::StopRequest;
use crate::clock::Time;
use crate::machine::context::Context;
use crate::protocol::{Order, Roster};

/// The check of one attempt's nodes.
#[derive(Debug, Default)]
pub struct NodeCheck {
    is_ordered: bool,
    /// When each node began its check. A wait for the run directory before that is not its fault.
    began_at: BTreeMap<String, Time>,
    answers: BTreeMap<String, Result<(), String>>,
    /// Set once every node has answered, or the time is up. So one restart leaves all bad nodes.
    failures: Option<Vec<Exclusion>>,
}

impl NodeCheck {
    pub fn on_begin(&mut self, node: &str, now: Time) {
        self.began_at.insert(node.to_owned(), now);
    }

    pub fn on_answer(&mut self, node: &str, answer: Result<(), String>) {
        self.answers.insert(node.to_owned(), answer);
    }

    /// Orders the check if that is still to do, and says whether all nodes have passed.
    pub fn has_passed(&mut self, context: &mut Context, roster: &Roster) -> bool {
        let Some(limit) = context.config.node_check_time else {
            return true;
        };
        if !std::mem::replace(&mut self.is_ordered, true) {
            context.send(Order::CheckNode(roster.clone()));
        }
        let is_over = roster.nodes.iter().all(|node| {
            let began_at = self.began_at.get(&node.name);
            self.answers.contains_key(&node.name)
                || began_at.is_some_and(|time| context.is_due(*time + limit))
        });
        if is_over && self.failures.is_none() {
            let too_slow = Err(format!(
                "it took more than {}",
                clock::brief(limit.as_secs_f64())
            ));
            let failures = roster.nodes.iter().filter_map(|node| {
                let answer = self.answers.get(&node.name).unwrap_or(&too_slow);
                Some(Exclusion {
                    node: node.name.clone(),
                    reason: format!("--node-check failed ({})", answer.as_ref().err()?),
                })
            });
            self.failures = Some(failures.collect());
        }
        self.failures.as_ref().is_some_and(Vec::is_empty)
    }

    pub fn failures(&self) -> &[Exclusion] {
        self.failures.as_deref().unwrap_or_default()
    }

    pub fn stop_request(&self) -> Option<StopRequest> {
        (!self.failures().is_empty()).then(|| StopRequest::kill(EndCause::BadNode))
    }

    /// Where it has failed, and how on the first of those nodes.
    pub fn detail(&self) -> Option<String> {
        let nodes = text::short_list(self.failures().iter().map(|it| it.node.as_str()));
        Some(format!("{} on {nodes}", self.failures().first()?.reason))
    }
}
