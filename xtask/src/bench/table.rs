//! The table of results, in Markdown.

use anyhow::Result;
use slurmline::output;

/// One row of the table. A cell that does not apply stays empty.
#[derive(Default)]
pub struct Row<'a> {
    /// What was measured.
    pub work: &'a str,
    /// What the results are compared with, and its own figures.
    pub baseline: &'a str,
    /// Our figures.
    pub slurmline: &'a str,
    /// What ours should not exceed.
    pub target: &'a str,
    /// The figures of submitit for the same work.
    pub submitit: &'a str,
}

impl Row<'_> {
    /// Prints the row at once, since the next one may take minutes.
    pub fn print(&self) -> Result<()> {
        print_cells([
            self.work,
            self.baseline,
            self.slurmline,
            self.target,
            self.submitit,
        ])
    }
}

/// Prints the names of the columns, and the rule below them.
pub fn print_header() -> Result<()> {
    print_cells(["Work", "Baseline", "slurmline", "Target", "submitit"])?;
    print_cells(["---"; 5])
}

fn print_cells(cells: [&str; 5]) -> Result<()> {
    output::line(format!("| {} |", cells.join(" | ")))?;
    output::flush()
}
