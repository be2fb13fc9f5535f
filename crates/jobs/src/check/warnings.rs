//! Warnings that are given once, however many jobs they apply to.

use std::collections::HashSet;

use slurmline_core::report::Reporter;

/// Passes each distinct warning on to a reporter.
pub struct Warnings<'a> {
    reporter: &'a dyn Reporter,
    given: HashSet<String>,
}

impl<'a> Warnings<'a> {
    /// None has been given yet.
    pub fn new(reporter: &'a dyn Reporter) -> Self {
        Self {
            reporter,
            given: HashSet::new(),
        }
    }

    /// Gives the warning, unless it has been given before.
    pub fn warn(&mut self, warning: &str) {
        if !self.given.contains(warning) {
            self.reporter.warn(warning);
            self.given.insert(warning.to_owned());
        }
    }
}
