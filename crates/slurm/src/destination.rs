//! Which cluster a new job goes to.

use slurmline_core::options::Options;
use slurmline_core::paths::variable;

/// The shortest start of `--clusters` that sbatch takes for it.
const SHORTEST_FLAG: &str = "--cluster";

/// The cluster that the user has chosen, with `--clusters` or a variable of sbatch's. It may be a
/// list with commas, from which Slurm picks one. Empty if the user has chosen none.
pub fn clusters(options: &Options) -> String {
    let mut last_first = options.sbatch.iter().rev();
    let chosen = last_first
        .find_map(|option| named_by(option).map(str::to_owned))
        .or_else(|| Some(options.passed.get("clusters")?.value()?.to_owned()))
        .or_else(|| variable("SLURM_CLUSTERS"))
        .or_else(|| variable("SBATCH_CLUSTERS"));
    chosen.unwrap_or_default().to_lowercase()
}

/// Whether `clusters` leaves the choice to Slurm.
pub fn is_undecided(clusters: &str) -> bool {
    clusters.contains(',') || clusters == "all"
}

/// The value of `option`, if that is `--clusters` in one of its spellings.
fn named_by(option: &str) -> Option<&str> {
    let option = option.trim();
    if let Some(value) = option.strip_prefix("-M") {
        return Some(value.trim_start());
    }
    let rest = option.strip_prefix(SHORTEST_FLAG)?;
    let rest = rest.strip_prefix('s').unwrap_or(rest);
    Some(rest.strip_prefix(['=', ' '])?.trim_start())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn the_last_choice_counts_in_every_spelling(
            flag in "-M ?|--clusters?[= ]",
            name in "[a-z][a-z0-9,]{0,9}",
        ) {
            let sbatch = ["-Mfirst", &format!("{flag}{name}"), "--cluster-constraint=x"];
            let options = Options {
                sbatch: sbatch.map(String::from).to_vec(),
                ..Options::default()
            };
            prop_assert_eq!(clusters(&options), name);
        }
    }
}
