//! Putting the script together.

use std::path::Path;

use anyhow::Result;
use slurmline_core::options::{ArrayIndices, Options};
use slurmline_core::paths;

use super::directives;
use super::quoting::{directive, quote_for_bash};

/// The first argument that makes `slurm-run` the guard of the command that follows.
pub const GUARD_FLAG: &str = "--guard";

/// The argument that tells the script that the guard has started it.
const GUARDED: &str = "guarded";

/// What differs between submissions that ask for the same resources.
pub struct ScriptParams<'a> {
    /// The job's name.
    pub name: &'a str,
    /// Where the script's own output goes. A `%a` in the file's name becomes the element's index.
    pub log: &'a Path,
    /// Set if the job is an array.
    pub array: Option<ArrayIndices>,
    /// Dependencies besides the user's `--dependency`, in Slurm's syntax.
    pub after: &'a [String],
}

/// The batch script: the `#SBATCH` lines, then the [`body`].
pub fn render(
    options: &Options,
    params: &ScriptParams,
    supervisor: &Path,
    submission_dir: &Path,
) -> Result<String> {
    let mut arguments = vec![format!("--job-name={}", params.name)];
    if let Some(array) = &params.array {
        arguments.push(format!("--array={array}"));
    }
    let mut dependencies = Vec::from_iter(options.dependency.clone());
    dependencies.extend_from_slice(params.after);
    if !dependencies.is_empty() {
        arguments.push(format!("--dependency={}", dependencies.join(",")));
    }
    if !params.after.is_empty() {
        // By default, a job whose dependency has failed stays in the queue for ever.
        arguments.push("--kill-on-invalid-dep=yes".to_owned());
    }
    arguments.extend(directives::essential(options, params.log));
    arguments.extend(directives::resources(options)?);

    let mut script = "#!/bin/bash\n".to_owned();
    for argument in &arguments {
        script += &directive(argument)?;
    }
    script += "\n";
    script += &start_guard(supervisor)?;
    script += &body(&options.setup, supervisor, submission_dir)?;
    Ok(script)
}

/// The lines that put the guard in the shell's place. It runs the script again, past these lines.
fn start_guard(supervisor: &Path) -> Result<String> {
    let program = quote_for_bash(&paths::text(supervisor))?;
    Ok(format!(
        r#"if [ "${{1-}}" != {GUARDED} ]; then
    trap '' USR1
    exec -a slurm-guard {program} {GUARD_FLAG} "$BASH" "$0" {GUARDED}
fi
shift
"#
    ))
}

/// The part of the script that runs: the user's `--setup` lines, then the supervisor in the
/// shell's place. The local back end uses it too.
pub fn body(setup: &[String], supervisor: &Path, submission_dir: &Path) -> Result<String> {
    let supervise = format!(
        "{} --submission {}",
        quote_for_bash(&paths::text(supervisor))?,
        quote_for_bash(&paths::text(submission_dir))?
    );
    // Slurm's warning would kill bash, and it may come before the supervisor listens for it.
    let mut body = "trap '' USR1\n".to_owned();
    if !setup.is_empty() {
        // Bash quotes a line in its errors, and the lines are the owner's alone.
        body += "[ ! -f /dev/stdout ] || command -p chmod go= /dev/stdout\n";
        // If a line ends the shell, the supervisor records that. A TERM is no fault of the set-up.
        let record_failure = quote_for_bash(&format!("exec {supervise} --setup-failed $?"))?;
        body += &format!("trap {record_failure} EXIT\n");
        body += "trap 'trap - EXIT; exit 143' TERM\n";
        for line in setup {
            body += &format!("eval {} || exit\n", quote_for_bash(line)?);
        }
    }
    body += &format!("exec {supervise}\n");
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_set_is_asked_for() {
        let options = Options {
            mail_user: Some("a@b".into()),
            comment: Some(r#"a#b "c" \"#.into()),
            ..Options::default()
        };
        let params = ScriptParams {
            name: "x",
            log: Path::new("/r%/batch-%a.log"),
            array: Some(ArrayIndices {
                indices: (0..3).collect(),
                max_parallel: Some(2),
            }),
            after: &[],
        };
        let expected = r#"#!/bin/bash
#SBATCH --job-name=x
#SBATCH --array=0-2%2
#SBATCH --output=/r%%/batch-%a.log
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --comment="a#b \"c\" \\"
#SBATCH --mail-user=a@b
#SBATCH --mail-type=END,FAIL

if [ "${1-}" != guarded ]; then
    trap '' USR1
    exec -a slurm-guard /bin/run --guard "$BASH" "$0" guarded
fi
shift
trap '' USR1
exec /bin/run --submission '/s s'
"#;
        let script = render(&options, &params, Path::new("/bin/run"), Path::new("/s s"));
        assert_eq!(script.unwrap(), expected);
    }
}
