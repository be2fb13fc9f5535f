//! A home and a project of a test's own, in which it runs shell lines as a user would.

#![allow(dead_code, reason = "each test program uses its own part")]

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// A trainer for shell lines: it saves the steps that it is given, as complete checkpoints.
pub const SAVE: &str = r#"#!/bin/bash
for step; do echo "weights $step" > "$SLURMLINE_RUN_DIR/step_$step.ckpt"; done
"#;

/// A command that runs until the test makes the file `go`.
pub const UNTIL_GO: &str = "bash -c 'until [ -e go ]; do sleep .1; done'";

/// The lines of a script that runs the toy trainer: in its first attempt so slowly that it cannot
/// finish before the test interrupts it, and at full speed after that.
pub const TOY_SLOW_AT_FIRST: &str = r#"
    if [ $SLURMLINE_ATTEMPT = 0 ]; then exec toy_trainer --step-time 500 "$@"; fi
    exec toy_trainer "$@""#;

/// All of the test cluster's files, which every host sees.
pub const CLUSTER_STATE: &str = "/var/tmp/slurmline-cluster";
/// All that a sealed test finds on its PATH, besides our programs.
const TOOLS: &str = "bash sh cat chmod cmp cp cut echo env find git grep gzip head ln ls mkdir mv \
                     printenv printf readlink rm sed seq sleep sort stat tail tar timeout touch \
                     tr true false uniq wc";
/// The seconds after which a script that hangs is ended.
const SCRIPT_TIMEOUT: &str = "280";
/// How long a test waits for something to come true.
const WAIT_TIMEOUT: Duration = Duration::from_secs(240);

/// A temporary home with an empty project in it. Dropping it cancels the jobs that are left.
pub struct Sandbox {
    home: TempDir,
    /// Whether scripts run on the test cluster, rather than on this machine with no Slurm.
    pub on_cluster: bool,
    user: ClusterUser,
}

/// Whom scripts run as on the cluster. The value is the user's id, and that of the user's own group.
#[derive(Clone, Copy)]
enum ClusterUser {
    First = 4343,
    Teammate = 4344,
}

impl Sandbox {
    /// With an empty environment and no Slurm in reach, whatever this machine has.
    pub fn sealed() -> Self {
        let sandbox = Self {
            home: tempfile::tempdir().expect("a temporary directory"),
            on_cluster: false,
            user: ClusterUser::First,
        };
        for name in ["bin", "project", "tmp"] {
            fs::create_dir(sandbox.home().join(name)).expect("mkdir");
        }
        for program in sealed_programs() {
            let name = program.file_name().expect("a name");
            symlink(&program, sandbox.home().join("bin").join(name)).expect("symlink");
        }
        sandbox
    }

    /// As an unprivileged user on the login host of the test cluster.
    pub fn on_cluster() -> Self {
        Self::on_cluster_in("home", ClusterUser::First)
    }

    /// The same on the file system that each host caches for 30 s.
    pub fn with_stale_caches() -> Self {
        Self::on_cluster_in("behind-stale", ClusterUser::First)
    }

    /// As the cluster's second user. Both are in the group `team`.
    pub fn of_teammate() -> Self {
        Self::on_cluster_in("teammate", ClusterUser::Teammate)
    }

    fn on_cluster_in(parent: &str, user: ClusterUser) -> Self {
        let home = TempDir::with_prefix_in("test", Path::new(CLUSTER_STATE).join(parent));
        let sandbox = Self {
            home: home.expect("the cluster is not up; run `cargo xtask test --cluster`"),
            on_cluster: true,
            user,
        };
        sandbox.give_to_user(sandbox.home());
        sandbox.create_directory(&sandbox.project());
        sandbox
    }

    /// The directory that scripts know as `~`, past any cache.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// The directory in which scripts start. The paths that other methods take start here too.
    pub fn project(&self) -> PathBuf {
        self.home().join("project")
    }

    /// Writes an executable file.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.project().join(path);
        self.create_directory(path.parent().expect("a parent"));
        fs::write(&path, contents).expect("write");
        fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).expect("chmod");
        self.give_to_user(&path);
        self
    }

    /// Writes a bash script with these lines.
    pub fn script(&self, path: &str, lines: &str) -> &Self {
        self.write(path, format!("#!/bin/bash\n{lines}\n"))
    }

    /// Copies the files of a directory of the repository into the project, under `to`.
    pub fn copy(&self, from: &str, to: &str) -> &Self {
        for entry in fs::read_dir(repository().join(from)).expect("read_dir") {
            let entry = entry.expect("read_dir");
            let name = entry.file_name().into_string().expect("UTF-8");
            let destination = format!("{to}/{name}");
            if entry.path().is_dir() {
                self.copy(&format!("{from}/{name}"), &destination);
            } else {
                self.write(&destination, fs::read(entry.path()).expect("read"));
            }
        }
        self
    }

    /// Puts a bash script before the program of that name.
    pub fn fake(&self, program: &str, script: &str) -> &Self {
        self.script(&format!("../fakes/{program}"), script)
    }

    /// The text of a file.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.project().join(path))
            .unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Whether there is a file, directory or link at `path`.
    pub fn has(&self, path: &str) -> bool {
        self.project().join(path).symlink_metadata().is_ok()
    }

    /// Runs shell lines in the project. They stop at the first command that fails.
    pub fn run(&self, script: &str) -> Output {
        let home = self.home().display().to_string();
        let home = home.replace("/behind-stale/", "/stale/");
        self.env_command()
            .arg(format!("--chdir={home}/project"))
            .arg(format!("HOME={home}"))
            .arg(format!("SLURMLINE_SYSTEM_CONFIG={home}/system.toml"))
            .args(["timeout", SCRIPT_TIMEOUT, "bash", "-euo", "pipefail", "-c"])
            .arg(format!("PATH=~/fakes:$PATH; {script}"))
            .stdin(Stdio::null())
            .output()
            .expect("bash starts")
    }

    /// The stdout of a script that has to succeed, without its last newline.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        text(&self.expect(script, 0).stdout)
    }

    /// The stderr of a script that has to exit with `code`.
    #[track_caller]
    pub fn stderr(&self, script: &str, code: i32) -> String {
        text(&self.expect(script, code).stderr)
    }

    /// Runs a script that has to exit with `code` and say `words` on stderr.
    #[track_caller]
    pub fn says(&self, script: &str, code: i32, words: &str) {
        let stderr = self.stderr(script, code);
        assert!(
            stderr.contains(words),
            "`{script}` does not say `{words}`:\n{stderr}"
        );
    }

    /// The one JSON value that a script prints.
    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.ok(script)).expect("one JSON value")
    }

    /// One field of a job's status, such as `attempts.0.end`.
    #[track_caller]
    pub fn status(&self, job: &str, key: &str) -> String {
        self.ok(&format!("slurm-status {job} --get {key}"))
    }

    /// The log of a job's rank 0.
    #[track_caller]
    pub fn log(&self, job: &str) -> String {
        self.ok(&format!("slurm-logs {job}"))
    }

    /// The same without our own notes, such as that on the warning.
    #[track_caller]
    pub fn output(&self, job: &str) -> String {
        self.ok(&format!("slurm-logs {job} | sed '/^\\[slurmline\\] /d'"))
    }

    /// Waits until a script succeeds.
    #[track_caller]
    pub fn until(&self, script: &str) {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        let pause = Duration::from_millis(if self.on_cluster { 400 } else { 50 });
        while !self.run(script).status.success() {
            assert!(
                Instant::now() < deadline,
                "`{script}` never came true\n{}",
                self.log_tails()
            );
            std::thread::sleep(pause);
        }
    }

    /// Waits until a job has logged `words`, and fails at once if it ends without them.
    #[track_caller]
    pub fn until_logged(&self, job: &str, words: &str) {
        let has_logged = format!("slurm-logs {job} | grep -F '{words}'");
        let has_ended = format!("slurm-status {job} --get exit_code | grep .");
        self.until(&format!("{has_logged} || {has_ended}"));
        self.ok(&has_logged);
    }

    /// Waits for the job, and checks how each attempt ended, its state and its exit code.
    ///
    /// A job that finished after one time limit is `timeout finished: finished 0`.
    #[track_caller]
    pub fn ends(&self, job: &str, expected: &str) {
        let record = self.json(&format!("slurm-wait {job} --json || true"));
        let mut ends = Vec::new();
        if let Some(attempts) = record["attempts"].as_array() {
            for attempt in attempts {
                ends.push(attempt["end"].as_str().unwrap_or("?"));
            }
        }
        let state = record["state"].as_str().unwrap_or("?");
        let actual = format!("{}: {state} {}", ends.join(" "), record["exit_code"]);
        assert_eq!(actual, expected, "\n{record}\n{}", self.log_tails());
    }

    /// Whether a trainer gets no time when Slurm ends its job.
    ///
    /// Where Slurm signals every process of a job, srun gets the TERM too and kills the tasks.
    pub fn slurm_kills_tasks_at_once(&self) -> bool {
        self.on_cluster && !self.ok("scontrol show config").contains("proctrack/cgroup")
    }

    /// Runs a command as root on a host of the cluster.
    #[track_caller]
    pub fn admin(&self, host: &str, script: &str) -> String {
        let output = Command::new(repository().join("xtask/cluster.sh"))
            .args(["on", host, "bash", "-c", script])
            .output()
            .expect("bash starts");
        assert!(
            output.status.success(),
            "`{script}`: {}",
            text(&output.stderr)
        );
        text(&output.stdout).trim_end().to_owned()
    }

    /// `env` in the right place and with the right variables, ready for more and for a command.
    fn env_command(&self) -> Command {
        if self.on_cluster {
            let mut command = Command::new(repository().join("xtask/cluster.sh"));
            let run = match self.user {
                ClusterUser::First => "run",
                ClusterUser::Teammate => "run-as-teammate",
            };
            command.args([run, "env"]);
            return command;
        }
        let mut command = Command::new(self.home().join("bin/env"));
        command
            .env_clear()
            .env("PATH", self.home().join("bin"))
            .env("TMPDIR", self.home().join("tmp"))
            .env("SLURM_CONF", "/nonexistent");
        command
    }

    #[track_caller]
    fn expect(&self, script: &str, code: i32) -> Output {
        let output = self.run(script);
        assert_eq!(
            output.status.code(),
            Some(code),
            "`{script}`\nstdout: {}\nstderr: {}\n{}",
            text(&output.stdout),
            text(&output.stderr),
            self.log_tails()
        );
        output
    }

    /// The ends of the jobs' logs, to explain a failure.
    fn log_tails(&self) -> String {
        let script = r#"
            find ~ -name '*.log' | head -12 | while read -r log; do
                echo "== $log"
                tail -n 25 "$log"
            done"#;
        text(&self.run(script).stdout)
    }

    fn create_directory(&self, dir: &Path) {
        if !dir.exists() {
            self.create_directory(dir.parent().expect("a parent"));
            fs::create_dir_all(dir).expect("mkdir");
            self.give_to_user(dir);
        }
    }

    /// Cluster tests run as root, and their scripts as the cluster's user.
    fn give_to_user(&self, path: &Path) {
        if self.on_cluster {
            let id = Some(self.user as u32);
            chown(path, id, id).expect("chown");
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.run(
            "rm -rf ~/fakes
             slurm-status --all --state pending,running --json | slurm-cancel --allow-empty",
        );
    }
}

/// The root of the repository.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The line that submits the toy trainer on the run directory, resuming through `--resume-arg`.
pub fn toy(options: &str, arguments: &str) -> String {
    format!(
        "slurm-submit {options} --resume-arg=--resume={{checkpoint}} \
         -- toy_trainer --out {{run_dir}} {arguments}"
    )
}

/// Our programs, the toy trainer and [`TOOLS`].
fn sealed_programs() -> Vec<PathBuf> {
    let built = Path::new(env!("CARGO_BIN_EXE_slurm-run")).with_file_name("");
    let mut programs = vec![built.join("examples/toy_trainer")];
    for command in slurmline::commands() {
        programs.push(built.join(command.get_name()));
    }
    for program in &programs {
        let name = program.display();
        assert!(
            program.exists(),
            "{name} is not built; run `cargo xtask test`"
        );
    }
    for tool in TOOLS.split_whitespace() {
        programs.push(which::which(tool).unwrap_or_else(|_| panic!("the tests need {tool}")));
    }
    programs
}

/// A program's output without its last newlines.
fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes)
        .trim_end_matches('\n')
        .to_owned()
}
