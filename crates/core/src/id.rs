//! Job ids: `4242`, `4242_7`, `local-3`.

use std::fmt;

use crate::units::digits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobId {
    pub local: bool,
    pub number: u64,
    /// The element, in an array.
    pub index: Option<u32>,
}

impl JobId {
    pub fn parse(text: &str) -> Option<Self> {
        let (local, text) = text
            .strip_prefix("local-")
            .map_or((false, text), |rest| (true, rest));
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

    /// Also takes what sbatch prints: `Submitted batch job 42 [on cluster c]`, or `42;c`.
    /// Returns the cluster if one was named.
    pub fn parse_printed(text: &str) -> Option<(Self, Option<String>)> {
        let text = text.trim();
        let text = text.strip_prefix("Submitted batch job ").unwrap_or(text);
        match text
            .split_once(';')
            .or_else(|| text.split_once(" on cluster "))
        {
            Some((id, cluster)) => {
                let is_name = cluster
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_.".contains(c));
                Some((
                    Self::parse(id).filter(|_| is_name)?,
                    (!cluster.is_empty()).then(|| cluster.to_owned()),
                ))
            }
            None => Some((Self::parse(text)?, None)),
        }
    }

    /// The id of the array that this is an element of, or of the job itself.
    pub fn whole(self) -> Self {
        Self {
            index: None,
            ..self
        }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            if self.local { "local-" } else { "" },
            self.number
        )?;
        self.index.map_or(Ok(()), |index| write!(f, "_{index}"))
    }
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
