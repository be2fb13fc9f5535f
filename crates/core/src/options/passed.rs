//! The options of sbatch 22.05 to 26.05 that we need not understand.

use super::spec::Kind::{self, Flag, Optional, Text};
use super::spec::Spec;

pub(super) const HEADING: &str = "Passed on to sbatch";

pub(super) const PASSED: &[Spec] = &[
    passed("acctg-freq", Text, &[]),
    passed("batch", Text, &[]),
    passed("bb", Text, &[]),
    passed("bbf", Text, &[]),
    passed("begin", Text, &["b"]),
    passed("cluster-constraint", Text, &[]),
    passed("clusters", Text, &["M"]),
    passed("container", Text, &[]),
    passed("container-id", Text, &[]),
    passed("container-type", Text, &[]),
    passed("core-spec", Text, &["S"]),
    passed("cores-per-socket", Text, &[]),
    passed("cpu-freq", Text, &[]),
    passed("deadline", Text, &[]),
    passed("delay-boot", Text, &[]),
    passed("distribution", Text, &["m"]),
    passed("export", Text, &[]),
    passed("export-file", Text, &[]),
    passed("extra", Text, &[]),
    passed("extra-node-info", Text, &["B"]),
    passed("gid", Text, &[]),
    passed("gpu-bind", Text, &[]),
    passed("gpu-freq", Text, &[]),
    passed("gpus-per-socket", Text, &[]),
    passed("gres-flags", Text, &[]),
    passed("hint", Text, &[]),
    passed("input", Text, &["i"]),
    passed("kill-on-invalid-dep", Text, &[]),
    passed("licenses", Text, &["L"]),
    passed("mcs-label", Text, &[]),
    passed("mem-bind", Text, &[]),
    passed("mem-update", Text, &[]),
    passed("mincpus", Text, &[]),
    passed("network", Text, &[]),
    passed("nodefile", Text, &["F"]),
    passed("ntasks-per-core", Text, &[]),
    passed("ntasks-per-socket", Text, &[]),
    passed("ntasks-per-tres", Text, &[]),
    passed("open-mode", Text, &[]),
    passed("power", Text, &[]),
    passed("prefer", Text, &[]),
    passed("priority", Text, &[]),
    passed("reservation", Text, &[]),
    passed("resources", Text, &[]),
    passed("segment", Text, &[]),
    passed("sockets-per-node", Text, &[]),
    passed("switches", Text, &[]),
    passed("thread-spec", Text, &[]),
    passed("threads-per-core", Text, &[]),
    passed("time-min", Text, &[]),
    passed("tmp", Text, &[]),
    passed("tres-bind", Text, &[]),
    passed("tres-per-task", Text, &[]),
    passed("uid", Text, &[]),
    passed("wait-all-nodes", Text, &[]),
    passed("wckey", Text, &[]),
    passed("get-user-env", Optional, &[]),
    passed("nice", Optional, &[]),
    passed("no-kill", Optional, &["k"]),
    passed("oom-kill-step", Optional, &[]),
    passed("propagate", Optional, &[]),
    passed("requeue", Optional, &[]),
    passed("resv-ports", Optional, &[]),
    passed("consolidate-segments", Flag, &[]),
    passed("contiguous", Flag, &[]),
    passed("ignore-pbs", Flag, &[]),
    passed("no-requeue", Flag, &[]),
    passed("overcommit", Flag, &["O"]),
    passed("oversubscribe", Flag, &["s"]),
    passed("parsable", Flag, &[]),
    passed("quiet", Flag, &["Q"]),
    passed("reboot", Flag, &[]),
    passed("spread-job", Flag, &[]),
    passed("spread-segments", Flag, &[]),
    passed("stepmgr", Flag, &[]),
    passed("use-min-nodes", Flag, &[]),
    passed("verbose", Flag, &["v"]),
];

const fn passed(name: &'static str, kind: Kind, short: &'static [&'static str]) -> Spec {
    Spec {
        field: name,
        kind,
        value_name: "VALUE",
        other_names: short,
        heading: HEADING,
        help: "As in sbatch",
    }
}

/// What becomes of an option of this table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// sbatch gets it.
    PassedOn,
    /// We do what it asks anyway.
    Met,
    /// It cannot have its effect, for this reason.
    Dropped(&'static str),
}

/// The fate of the option with the long flag `name`.
pub fn fate(name: &str, value: Option<&str>) -> Fate {
    match (name, value) {
        ("open-mode", Some(mode)) if mode.starts_with(['t', 'T']) => {
            Fate::Dropped("logs are always appended to, so that a restart keeps them")
        }
        ("input", _) => Fate::Dropped("a job reads no stdin; redirect it in a script"),
        ("verbose", _) => Fate::Dropped("--dry-run shows the request"),
        ("open-mode" | "ignore-pbs" | "parsable" | "quiet", _) => Fate::Met,
        _ => Fate::PassedOn,
    }
}
