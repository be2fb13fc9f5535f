//! Multiplying jobs by a grid, a list or a table of parameters.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use slurmline_core::input::{Budget, Input, TABLE_LIMIT, size};
use slurmline_core::job::JobSpec;
use slurmline_core::options::flags::Flags;
use slurmline_core::params::Params;
use slurmline_core::record::Record;
use slurmline_core::report::Reporter;
use slurmline_core::sweep::Source;
use slurmline_core::sweep::{self, Axes};
use slurmline_core::text;
use slurmline_core::{paths, usage_error};

/// Where the values of a sweep come from.
pub struct SweepOptions {
    /// Parameters as they were typed: `NAME=VALUES`.
    pub axes: Vec<String>,
    /// Parameters whose values are in a file: `NAME=FILE`.
    pub lists: Vec<String>,
    /// Files with a row of parameters for each job.
    pub tables: Vec<PathBuf>,
    /// Whether the values of `axes` and `lists` are paired in order, rather than all combined.
    pub zip: bool,
    /// Draw some of the combinations, rather than take all.
    pub random: Option<Random>,
}

/// Which combinations are drawn.
#[derive(Clone, Copy)]
pub struct Random {
    /// How many.
    pub count: usize,
    /// The same seed gives the same ones. `None` picks a new one.
    pub seed: Option<u64>,
}

/// The values of a sweep's parameters.
pub struct Sweep {
    /// Each job takes one set of values from each factor.
    factors: Vec<Vec<Params>>,
}

impl Sweep {
    /// Parses the values, and reads the files.
    pub fn read(options: &SweepOptions, reporter: &dyn Reporter) -> Result<Self> {
        if options.axes.is_empty() && options.lists.is_empty() && options.tables.is_empty() {
            usage_error!(
                "there is nothing to sweep",
                hint = "give NAME=VALUES, --list or --table"
            );
        }
        let mut axes = Axes::new(options.random.is_some());
        for argument in &options.axes {
            axes.add_typed(argument)?;
        }
        for list in &options.lists {
            let Some((name, file)) = list.split_once('=') else {
                usage_error!(
                    "--list `{list}` has no name",
                    hint = "write --list NAME=FILE, and use {{NAME}} in the command"
                );
            };
            axes.add(name, sweep::read_list(&read_file(file)?)?)?;
        }
        let mut factors = Vec::new();
        let mut budget = Budget::default();
        let mut add_factor = |rows: Vec<Params>| {
            let counted = budget.add(rows.iter().map(size::object).sum());
            factors.push(rows);
            counted
        };
        for table in &options.tables {
            let input = read_file(&paths::text(table))?;
            let rows = sweep::read_table(&input)?;
            for doubt in sweep::doubts(&input.name, &rows) {
                reporter.warn(&doubt);
            }
            add_factor(rows)?;
        }
        if let Some(random) = options.random {
            let tables = factors.into_iter().map(Source::Table);
            return Self::drawn(
                &Vec::from_iter(tables.chain(axes.into_sources())),
                random,
                reporter,
            );
        }
        if let Some(value) = axes.undrawn_interval() {
            reporter.warn(&format!(
                "`{value}` is passed on as text; --random N draws from it"
            ));
        }
        for rows in axes.factors(options.zip)? {
            add_factor(rows)?;
        }
        Ok(Self { factors })
    }

    fn drawn(sources: &[Source], random: Random, reporter: &dyn Reporter) -> Result<Self> {
        let seed = random.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let rows = sweep::draw(sources, random.count, seed)?;
        reporter.note(&format!(
            "{} with --seed {seed}",
            text::count(rows.len(), "random draw")
        ));
        if rows.len() < random.count {
            reporter.warn(&format!(
                "the values make only {}",
                text::count(rows.len(), "combination")
            ));
        }
        Ok(Self {
            factors: vec![rows],
        })
    }

    /// A record for each of `records` with each set of values. All of them get `flags`.
    pub fn multiply(
        &self,
        records: Vec<Record>,
        flags: &Flags,
        reporter: &dyn Reporter,
    ) -> Result<Vec<Record>> {
        let mut specs = Vec::with_capacity(records.len());
        let mut budget = Budget::default();
        for record in records {
            let mut spec = JobSpec::from(record);
            spec.add_flags(flags);
            budget.add_job(spec.size())?;
            specs.push(spec);
        }
        let jobs = sweep::multiply(specs, &self.factors)?;
        warn_of_duplicates(&jobs, reporter);
        Ok(jobs.into_iter().map(Record::from).collect())
    }
}

fn read_file(path: &str) -> Result<Input> {
    Input::file(Path::new(&paths::expand_home(path)), TABLE_LIMIT)
}

fn warn_of_duplicates(jobs: &[JobSpec], reporter: &dyn Reporter) {
    let distinct: HashSet<_> = jobs
        .iter()
        .map(|job| (&job.params, &job.command, &job.name))
        .collect();
    match jobs.len() - distinct.len() {
        0 => {}
        1 => reporter.warn("1 job has the same values as an earlier one"),
        many => reporter.warn(&format!(
            "{many} jobs have the same values as an earlier one"
        )),
    }
}
