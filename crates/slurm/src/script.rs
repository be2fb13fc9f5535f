//! The batch script, built with no I/O.

use std::path::Path;

use anyhow::{Context, Result};
use slurmline_core::job::{self, Shape};
use slurmline_core::options::Options;
use slurmline_core::units::TimeSpan;
use slurmline_core::{paths, usage_error};

/// sbatch options that `--sbatch` may not set, and what to use instead.
const OWNED: &[(&str, char, &str)] = &[
    (
        "output",
        'o',
        "logs go to the run directory; choose it with --run-dir",
    ),
    (
        "error",
        'e',
        "logs go to the run directory; choose it with --run-dir",
    ),
    ("open-mode", ' ', "logs are always appended to"),
    ("signal", ' ', "use --warn and --warn-signal"),
    ("array", 'a', "pipe slurm-sweep into slurm-submit"),
    ("wrap", ' ', "put the command after --"),
    ("wait", 'W', "use --wait"),
    ("test-only", ' ', "use --dry-run"),
    ("quiet", 'Q', "leave it out"),
    (
        "export",
        ' ',
        "the environment is always passed on; add to it with --env",
    ),
    ("chdir", 'D', "use --chdir"),
    ("job-name", 'J', "use --job-name"),
    ("nodes", 'N', "use --nodes"),
    ("ntasks", 'n', "use --nodes and --ntasks-per-node"),
    ("ntasks-per-node", ' ', "use --ntasks-per-node"),
    ("cpus-per-task", 'c', "use --cpus-per-task"),
];

/// What differs between submissions that ask for the same resources.
pub struct Particulars<'a> {
    pub name: &'a str,
    /// Where the batch step writes; `%a` in its last part is the element.
    pub log: &'a Path,
    /// The number of elements, and how many may run at once.
    pub array: Option<(usize, Option<u32>)>,
    /// Dependencies of our own, in Slurm's syntax.
    pub after: &'a [String],
}

/// The sbatch options for the resources that were asked for, and for nothing else.
pub fn resources(options: &Options) -> Result<Vec<String>> {
    let shape = Shape::of(options)?;
    let shown = |value: Option<&dyn ToString>| value.map(ToString::to_string);
    let mail_type = options
        .mail_type
        .clone()
        .or_else(|| options.mail_user.as_ref().map(|_| "END".into()));
    let valued = [
        ("partition", options.partition.clone()),
        ("account", options.account.clone()),
        ("qos", options.qos.clone()),
        ("nodes", Some(shape.nodes.to_string())),
        // Lightning refuses several tasks unless they were asked for in this way.
        ("ntasks-per-node", Some(shape.tasks_per_node.to_string())),
        (
            "cpus-per-task",
            shape.cpus_per_task.map(|cpus| cpus.to_string()),
        ),
        (
            "gpus-per-node",
            options
                .gpus_per_node
                .clone()
                .filter(|_| shape.gpus_per_node > 0),
        ),
        ("gres", options.gres.clone()),
        ("mem", shown(options.mem.as_ref().map(|size| size as _))),
        (
            "mem-per-gpu",
            shown(options.mem_per_gpu.as_ref().map(|size| size as _)),
        ),
        (
            "mem-per-cpu",
            shown(options.mem_per_cpu.as_ref().map(|size| size as _)),
        ),
        ("time", options.time.map(|time| time.to_string())),
        ("constraint", options.constraint.clone()),
        ("exclude", options.exclude.clone()),
        ("nodelist", options.nodelist.clone()),
        ("comment", options.comment.clone()),
        ("mail-user", options.mail_user.clone()),
        ("mail-type", mail_type),
    ];
    let mut words: Vec<_> = valued
        .into_iter()
        .filter_map(|(name, value)| Some(format!("--{name}={}", value?)))
        .collect();
    let flags = [("--hold", options.hold), ("--exclusive", options.exclusive)];
    words.extend(
        flags
            .into_iter()
            .filter(|(_, set)| *set)
            .map(|(flag, _)| flag.to_owned()),
    );
    for option in &options.sbatch {
        words.push(passed_through("sbatch", option, OWNED)?);
    }
    words
        .iter()
        .try_for_each(|word| directive(word).map(drop))?;
    Ok(words)
}

/// The options that keep a run alive. They also go on sbatch's command line, which nothing outranks.
pub(crate) fn protected(options: &Options, log: &Path) -> Vec<String> {
    // Slurm rounds a limit up to whole minutes.
    let limit = options
        .time
        .and_then(TimeSpan::limit)
        .map(|limit| (limit / 60.0).ceil() * 60.0);
    let lead = job::warning_time(options.warn, limit).clamp(1.0, 65_535.0) as u32;
    let dir = paths::text(log.parent().unwrap_or(log)).replace('%', "%%");
    let mut words = vec![
        format!(
            "--output={dir}/{}",
            log.file_name().unwrap_or_default().to_string_lossy()
        ),
        "--open-mode=append".to_owned(),
        format!("--signal=B:USR1@{lead}"),
    ];
    if !options.sbatch.iter().any(|option| option == "--no-requeue") {
        words.push("--requeue".to_owned());
    }
    words
}

/// The whole script: directives, the user's `--setup` lines, and the supervisor in the script's place.
pub fn render(
    options: &Options,
    particulars: &Particulars,
    supervisor: &Path,
    submission: &Path,
) -> Result<String> {
    let mut words = vec![format!("--job-name={}", particulars.name)];
    if let Some((count, most)) = particulars.array {
        words.push(format!(
            "--array=0-{}{}",
            count - 1,
            most.map_or(String::new(), |most| format!("%{most}"))
        ));
    }
    let dependencies: Vec<_> = options
        .dependency
        .iter()
        .chain(particulars.after)
        .map(String::as_str)
        .collect();
    if !dependencies.is_empty() {
        words.push(format!("--dependency={}", dependencies.join(",")));
    }
    if !particulars.after.is_empty() {
        words.push("--kill-on-invalid-dep=yes".to_owned());
    }
    words.extend(protected(options, particulars.log));
    words.extend(resources(options)?);
    let directives = words
        .iter()
        .map(|word| directive(word))
        .collect::<Result<String>>()?;
    Ok(format!(
        "#!/bin/bash\n{directives}\n{}",
        body(&options.setup, supervisor, submission)?
    ))
}

/// The part of the script that runs. The local back end uses it too.
pub fn body(setup: &[String], supervisor: &Path, submission: &Path) -> Result<String> {
    let run = format!(
        "{} --submission {}",
        quote(&paths::text(supervisor))?,
        quote(&paths::text(submission))?
    );
    // Slurm's early warning would kill bash, and it may come before the supervisor listens.
    let mut body = "trap '' USR1\n".to_owned();
    if !setup.is_empty() {
        body += &format!(
            "trap {} EXIT\n",
            quote(&format!("exec {run} --setup-failed $?"))?
        );
        body += "trap 'trap - EXIT; exit 143' TERM\n";
        for line in setup {
            body += &format!("eval {} || exit\n", quote(line)?);
        }
    }
    Ok(body + &format!("exec {run}\n"))
}

/// `option` as one word, if it is an option of `program` that is the user's to set.
pub(crate) fn passed_through(
    program: &str,
    option: &str,
    owned: &[(&str, char, &str)],
) -> Result<String> {
    let option = option.trim_start();
    let name_end = option.find(['=', ' ']).unwrap_or(option.len());
    let (name, long) = (
        option[..name_end].trim_start_matches('-'),
        option.starts_with("--"),
    );
    if !option.starts_with('-') || name.is_empty() {
        usage_error!("--{program} `{option}` is not an option";
            "write one option with its value: --{program}=--name=value");
    }
    let is_meant = |(full, short, _): &&(&str, char, &str)| {
        if long {
            name == *full
        } else {
            name.starts_with(*short)
        }
    };
    if let Some((full, _, instead)) = owned.iter().find(is_meant) {
        usage_error!("--{program} cannot set --{full}"; "{instead}");
    }
    Ok(match option[name_end..].strip_prefix(' ') {
        Some(value) => {
            format!(
                "{}{}{}",
                &option[..name_end],
                if long { "=" } else { "" },
                value.trim_start()
            )
        }
        None => option.to_owned(),
    })
}

/// One `#SBATCH` line, in the encoding that every release reads alike.
fn directive(word: &str) -> Result<String> {
    let (name, value) = word.split_at(word.find('=').map_or(0, |at| at + 1));
    if word.contains(|c: char| c.is_control() && c != '\t') {
        usage_error!("`{}` holds a newline or another control character, which Slurm cannot take", word.escape_debug();
            "remove it");
    }
    let is_plain = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./:,@%=+".contains(c))
    };
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    Ok(match (is_plain(name), is_plain(value)) {
        (true, true) => format!("#SBATCH {word}\n"),
        (true, false) => format!("#SBATCH {name}{}\n", quoted(value)),
        (false, _) => format!("#SBATCH {}\n", quoted(word)),
    })
}

/// sbatch refuses a script with CR LF anywhere, so a carriage return is spelled out.
fn quote(text: &str) -> Result<String> {
    let parts = text
        .split('\r')
        .map(|part| shlex::try_quote(part).context("a NUL byte cannot be in a script"));
    Ok(parts.collect::<Result<Vec<_>>>()?.join("$'\\r'"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_what_was_set_is_asked_for() {
        let options = Options {
            mail_user: Some("a@b".into()),
            comment: Some(r#"a#b "c" \"#.into()),
            ..Options::default()
        };
        let particulars = Particulars {
            name: "x",
            log: Path::new("/r%/batch-%a.log"),
            array: Some((3, Some(2))),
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
#SBATCH --mail-type=END

trap '' USR1
exec /bin/run --submission '/s s'
"#;
        assert_eq!(
            render(
                &options,
                &particulars,
                Path::new("/bin/run"),
                Path::new("/s s")
            )
            .unwrap(),
            expected
        );
    }

    #[test]
    fn text_cannot_become_a_directive() {
        let with = |option: &str| {
            resources(&Options {
                sbatch: vec![option.into()],
                ..Options::default()
            })
        };
        assert_eq!(
            with("--nice 5 --x").unwrap().last().unwrap(),
            "--nice=5 --x"
        );
        for option in [
            "--nice=1\n#SBATCH --hold",
            "hetjob",
            "--output=x",
            "-ox",
            "--",
        ] {
            assert!(with(option).is_err(), "{option}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn bash_reads_quoted_text_back(text in "[ -~\n\r\té日]{0,24}") {
            let script = format!("printf %s {}", quote(&text).unwrap());
            let output = std::process::Command::new("/bin/bash").args(["-c", &script]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), text);
        }
    }
}
