//! What follows from several options together.

use std::path::Path;

use super::slurm_values::Switch;
use super::table::Options;
use super::values::Restart;
use crate::shell_text;

impl Options {
    /// Every text of a job that takes placeholders when it runs.
    pub fn texts<'a>(&'a self, command: &'a [String]) -> impl Iterator<Item = &'a str> {
        let variables = self.env.iter().map(|pair| &pair.value);
        command
            .iter()
            .chain(&self.default_arg)
            .chain(&self.resume_arg)
            .chain(&self.srun)
            .chain(&self.chdir)
            .chain(variables)
            .map(String::as_str)
    }

    /// The glob of the file that shows that training has finished. `--until` comes first.
    pub fn finished_glob(&self) -> Option<&str> {
        self.until.as_deref().or(self.finished.as_deref())
    }

    /// Whether the option of sbatch's with this long flag is passed on.
    pub fn passes(&self, name: &str) -> bool {
        self.passed.get(name).is_some_and(Switch::is_on)
    }

    /// Whether the job is a batch script that hands over to `slurm-run`, which then supervises it.
    pub fn script_supervises_itself(&self) -> bool {
        self.slurm_run_calls() > 0
    }

    /// How often the job's batch script calls `slurm-run`.
    pub fn slurm_run_calls(&self) -> usize {
        let is_call = |words: &Vec<String>| {
            words
                .first()
                .is_some_and(|it| Path::new(it).ends_with("slurm-run"))
        };
        let text = self.script.as_deref().unwrap_or_default();
        shell_text::commands(text).filter(is_call).count()
    }

    /// Whether the user lets Slurm requeue the job.
    pub fn allows_requeue(&self) -> bool {
        !self.passes("no-requeue") && !self.sbatch.iter().any(|option| option == "--no-requeue")
    }

    /// The host list that the user keeps the job off. `--sbatch` outranks `--exclude`.
    pub fn excluded_hosts(&self) -> Option<&str> {
        let mut latest_first = self.sbatch.iter().rev();
        let passed = latest_first.find_map(|option| Self::hosts_excluded_by(option));
        passed.or(self.exclude.as_deref())
    }

    /// The host list in an option of sbatch's, if that is `--exclude`.
    pub fn hosts_excluded_by(option: &str) -> Option<&str> {
        let option = option.trim();
        let rest = option
            .strip_prefix("--exclude")
            .or(option.strip_prefix("-x"))?;
        Some(rest.trim_start_matches(['=', ' ']))
    }

    /// Whether the job can get a new time limit, as far as its options tell.
    pub fn can_restart(&self) -> bool {
        self.restart == Restart::Resubmit || self.allows_requeue()
    }

    /// Whether a checkpoint that is overwritten in place is to be copied.
    pub fn keeps_last_good(&self) -> bool {
        self.keep_last_good.unwrap_or(true)
    }

    /// The binary, example or package that Cargo has to build for the job, if any.
    pub fn cargo_target(&self) -> Option<&str> {
        let target = self.bin.as_deref().or(self.example.as_deref());
        target.or(self.package.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use crate::options::Layer;

    #[test]
    fn only_a_program_of_that_very_name_is_a_call_of_slurm_run() {
        let script = "./my-slurm-run a\n/opt/bin/slurm-run b\nslurm-run c\n";
        let mut options = Layer::default().parse().unwrap();
        options.script = Some(script.to_owned());
        assert_eq!(options.slurm_run_calls(), 2);
    }
}
