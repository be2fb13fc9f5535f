//! Which nodes the attempts so far cast doubt on, and which they clear.

use slurmline_core::history::{self, AttemptEnd, EndCause, Exclusion};

use super::policy::is_crash;

/// So many crashes with no progress blame a host that came first in each. So many more, once the job
/// has left it, show that the fault is the job's own.
const CRASHES_AS_PROOF: usize = 2;

/// A check that has failed on every node of so many attempts in a row is itself at fault.
const CHECKS_AS_PROOF: usize = 5;

/// The nodes that the latest attempt has shown to be bad.
pub fn suspects(ends: &[AttemptEnd]) -> Vec<Exclusion> {
    let Some(last) = ends.last() else {
        return Vec::new();
    };
    let hosts = first_to_fail(ends);
    match culprit(last) {
        Some(host) if is_proven(&hosts, host) => vec![Exclusion {
            node: host.to_owned(),
            reason: format!(
                "it failed first twice with no progress; last, {}",
                last.explanation().unwrap_or_default()
            ),
        }],
        _ => last.failed_checks.clone(),
    }
}

/// The excluded nodes whose fault has since shown on other nodes too.
#[derive(Debug, Default, PartialEq)]
pub struct Cleared {
    pub nodes: Vec<String>,
    /// It has done so often enough for the job to stop.
    pub is_certain: bool,
}

/// Which of `excluded` are cleared, in a job that has `node_count` nodes at a time.
pub fn cleared(ends: &[AttemptEnd], excluded: &[String], node_count: usize) -> Cleared {
    let fails_everywhere = |end: &&AttemptEnd| end.failed_checks.len() >= node_count.max(1);
    let checks: Vec<_> = ends.iter().rev().take_while(fails_everywhere).collect();
    if checks.len() > 1 {
        cleared_by_checks(&checks, excluded)
    } else {
        cleared_by_crashes(&first_to_fail(ends), excluded)
    }
}

/// `checks` are the latest attempts, in each of which the check failed on every node.
fn cleared_by_checks(checks: &[&AttemptEnd], excluded: &[String]) -> Cleared {
    let failures = checks.iter().flat_map(|end| &end.failed_checks);
    let failed: Vec<_> = failures.map(|failure| &failure.node).collect();
    let mut nodes = excluded.to_vec();
    nodes.retain(|node| failed.contains(&node));
    let is_certain = checks.len() >= CHECKS_AS_PROOF;
    Cleared { nodes, is_certain }
}

fn cleared_by_crashes(hosts: &[Option<&str>], excluded: &[String]) -> Cleared {
    let mut nodes = excluded.to_vec();
    nodes.retain(|node| is_proven(hosts, node));
    let is_blamed = |host: &Option<&str>| nodes.iter().any(|node| Some(node.as_str()) == *host);
    match hosts.iter().position(is_blamed) {
        None | Some(0) => Cleared::default(),
        Some(crashes_elsewhere) => Cleared {
            nodes,
            is_certain: crashes_elsewhere >= CRASHES_AS_PROOF,
        },
    }
}

/// For each failure since the last progress, the host that failed first. Latest first.
fn first_to_fail(ends: &[AttemptEnd]) -> Vec<Option<&str>> {
    let mut hosts = Vec::new();
    for end in ends
        .iter()
        .rev()
        .take_while(|end| end.progress != Some(true))
    {
        let host = culprit(end);
        if end.progress.is_some() && (host.is_some() || is_crash(end.end)) {
            hosts.push(host);
        }
    }
    hosts
}

fn is_proven(hosts: &[Option<&str>], host: &str) -> bool {
    hosts.iter().filter(|it| **it == Some(host)).count() >= CRASHES_AS_PROOF
}

fn culprit(end: &AttemptEnd) -> Option<&str> {
    match (end.end, &end.stalled_ranks[..]) {
        (EndCause::Crashed | EndCause::Infrastructure, _) => Some(&end.failure.as_ref()?.host),
        (EndCause::Stalled, [first, rest @ ..]) if rest.iter().all(|it| it.host == first.host) => {
            Some(&first.host)
        }
        (EndCause::Stalled, ranks) => Some(&history::first_quiet(ranks)?.host),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use slurmline_core::history::Failure;

    use super::*;

    /// A letter is a crash on that host, a capital if after progress. `-` is a preemption, and a
    /// digit a failed check on that host.
    fn ends(history: &str) -> Vec<AttemptEnd> {
        let end = |letter: char| {
            let host = letter.to_ascii_lowercase().to_string();
            let mut end = AttemptEnd::new(EndCause::Preempted);
            end.progress = Some(letter.is_uppercase());
            if letter.is_alphabetic() {
                end.end = EndCause::Crashed;
                end.failure = Some(Failure {
                    host,
                    ..Failure::default()
                });
            } else if letter.is_numeric() {
                end.end = EndCause::BadNode;
                let reason = String::new();
                end.failed_checks.push(Exclusion { node: host, reason });
            }
            end
        };
        history.chars().map(end).collect()
    }

    #[test]
    fn a_host_is_suspect_once_it_has_failed_first_twice_since_the_last_progress() {
        let cases = [
            ("a", ""),
            ("aa", "a"),
            ("ab-a", "a"),
            ("ab", ""),
            ("Aa", ""),
            ("aBa", ""),
            ("aa-", ""),
            ("a1", "1"),
        ];
        for (history, expected) in cases {
            let nodes: String = suspects(&ends(history))
                .into_iter()
                .map(|it| it.node)
                .collect();
            assert_eq!(nodes, expected, "{history}");
        }
    }

    #[test]
    fn a_fault_that_follows_the_job_clears_the_nodes_that_it_has_left() {
        let cases = [
            ("aa", "", false),
            ("aab", "a", false),
            ("aab-c", "a", true),
            ("aaBbb", "", false),
            ("a1bb", "", false),
            ("1", "", false),
            ("12", "1", false),
            ("12345", "1", true),
        ];
        for (history, nodes, is_certain) in cases {
            let found = cleared(&ends(history), &["a".into(), "1".into()], 1);
            assert_eq!(
                (&*found.nodes.concat(), found.is_certain),
                (nodes, is_certain),
                "{history}"
            );
        }
    }
}
