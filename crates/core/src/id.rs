//! Job ids: `4242`, `4242_7`, `local-3`.

use std::fmt;

use crate::units::digits;

const LOCAL_PREFIX: &str = "local-";

/// The id of a job, of an array, or of one element of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobId {
    /// The local back end gave it, not Slurm.
    pub local: bool,
    /// The number of the job, or of its array.
    pub number: u64,
    /// Which element of the array it is.
    pub index: Option<u32>,
}

impl JobId {
    /// Reads an id as it is displayed.
    pub fn parse(text: &str) -> Option<Self> {
        let local = text.starts_with(LOCAL_PREFIX);
        let text = text.strip_prefix(LOCAL_PREFIX).unwrap_or(text);
        let (number, index) = match text.split_once('_') {
            Some((number, index)) => (number, Some(digits(index)?)),
            None => (text, None),
        };
        Some(Self {
            local,
            number: digits(number)?,
            index,
        })
    }

    /// Like [`Self::parse`], and also reads what sbatch prints: `42;CLUSTER`, or
    /// `Submitted batch job 42 [on cluster CLUSTER]`. Returns the cluster too, if one was named.
    pub fn parse_printed(text: &str) -> Option<(Self, Option<String>)> {
        let text = text.trim();
        let text = text.strip_prefix("Submitted batch job ").unwrap_or(text);
        let (id, cluster) = text
            .split_once(';')
            .or_else(|| text.split_once(" on cluster "))
            .unwrap_or((text, ""));
        let id = Self::parse(id)?;
        if cluster.is_empty() {
            return Some((id, None));
        }
        if !is_cluster_name(cluster) {
            return None;
        }
        Some((id, Some(cluster.to_lowercase())))
    }

    /// The id of the array that this is an element of, or else this id itself.
    pub fn whole(self) -> Self {
        Self {
            index: None,
            ..self
        }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.local {
            f.write_str(LOCAL_PREFIX)?;
        }
        write!(f, "{}", self.number)?;
        if let Some(index) = self.index {
            write!(f, "_{index}")?;
        }
        Ok(())
    }
}

/// Whether `text` can be the name of a Slurm cluster.
pub fn is_cluster_name(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_as_sbatch_prints_them() {
        let read = |text| JobId::parse_printed(text).map(|(id, cluster)| (id.to_string(), cluster));
        assert_eq!(read("Submitted batch job 42 "), Some(("42".into(), None)));
        assert_eq!(read("42;tiger"), Some(("42".into(), Some("tiger".into()))));
        assert_eq!(read("local-3_7"), Some(("local-3_7".into(), None)));
        assert_eq!(
            ["", "+4", "4_", "42; rm -rf", "4.batch"].map(read),
            [None, None, None, None, None]
        );
    }
}
