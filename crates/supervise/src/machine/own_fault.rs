//! A fault that follows the job to other nodes: the job stops, and no node is blamed.

use slurmline_core::history::{Event, Outcome, State};
use slurmline_core::text;

use super::bad_nodes;
use super::context::Context;
use super::policy::{self, Next};

/// The policy's next step, unless the job has taken its fault along to other nodes.
pub fn next_step(context: &Context) -> Next {
    let next = policy::next_step(&context.ends, context.config.budget);
    match context.ends.last() {
        Some(last) if next == Next::Retry && cleared(context).is_certain => {
            policy::failed_with_code_of(last, last.explanation())
        }
        _ => next,
    }
}

/// For a job that fails: takes back the exclusions that were wrong, and says so in its reason.
pub fn readmit_cleared(context: &mut Context, outcome: &mut Outcome) {
    let nodes = cleared(context).nodes;
    if outcome.state != State::Failed || nodes.is_empty() {
        return;
    }
    let list = text::short_list(nodes.iter().map(String::as_str));
    let reason = outcome.reason.get_or_insert_default();
    *reason += &format!("; the fault has followed the job from {list}, so no node is to blame");
    for node in nodes {
        context.record(Event::Readmitted { node });
    }
}

fn cleared(context: &Context) -> bad_nodes::Cleared {
    bad_nodes::cleared(
        &context.ends,
        &context.excluded_nodes,
        context.nodes().len(),
    )
}
