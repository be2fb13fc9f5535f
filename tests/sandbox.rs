//! A home and a project of a test's own, in which it runs shell lines as a user would.

#![allow(dead_code, reason = "each test program uses its own part")]

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

const CLUSTER_HOME: &str = "/var/tmp/slurmline-cluster/home";
const CLUSTER_USER: u32 = 4343;
/// All that a sealed test finds on its PATH, besides our programs.
const TOOLS: &str = "bash sh cat chmod cmp cp cut env find git grep gzip head ln ls mkdir mv printenv printf readlink rm \
                     sed seq sleep sort stat tail tar timeout touch tr true false uniq wc";

pub struct Sandbox {
    home: TempDir,
    pub on_cluster: bool,
}

impl Sandbox {
    /// With an empty environment and no Slurm in reach, whatever this machine has.
    pub fn sealed() -> Self {
        let sandbox = Self {
            home: tempfile::tempdir().expect("a temporary directory"),
            on_cluster: false,
        };
        let bin = sandbox.home().join("bin");
        [&bin, &sandbox.project(), &sandbox.home().join("tmp")]
            .iter()
            .for_each(|dir| fs::create_dir(dir).expect("mkdir"));
        let built = Path::new(env!("CARGO_BIN_EXE_slurm-run")).with_file_name("");
        let ours = slurmline::commands()
            .into_iter()
            .map(|command| built.join(command.get_name()));
        let tools = TOOLS
            .split_whitespace()
            .map(|tool| which::which(tool).unwrap_or_else(|_| panic!("the tests need {tool}")));
        for program in ours
            .chain([built.join("examples/toy_trainer")])
            .chain(tools)
        {
            assert!(
                program.exists(),
                "{} is not built; run `cargo xtask test`",
                program.display()
            );
            symlink(&program, bin.join(program.file_name().expect("a name"))).expect("symlink");
        }
        sandbox
    }

    /// As an unprivileged user on the login host of the test cluster.
    pub fn on_cluster() -> Self {
        let home = tempfile::Builder::new()
            .prefix("test")
            .tempdir_in(CLUSTER_HOME);
        let sandbox = Self {
            home: home.expect("the cluster is not up; run `cargo xtask test --cluster`"),
            on_cluster: true,
        };
        chown(sandbox.home(), Some(CLUSTER_USER), Some(CLUSTER_USER)).expect("chown");
        sandbox.own_directory(&sandbox.project());
        sandbox
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn project(&self) -> PathBuf {
        self.home().join("project")
    }

    /// Writes an executable file; `path` starts at the project.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.project().join(path);
        self.own_directory(path.parent().expect("a parent"));
        fs::write(&path, contents).expect("write");
        fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).expect("chmod");
        self.own(&path);
        self
    }

    /// Copies the files of a directory of the repository into the project, under `to`.
    pub fn copy(&self, from: &str, to: &str) -> &Self {
        for entry in fs::read_dir(repository().join(from))
            .expect("read_dir")
            .flatten()
        {
            let name = entry.file_name().into_string().expect("UTF-8");
            if entry.path().is_dir() {
                self.copy(&format!("{from}/{name}"), &format!("{to}/{name}"));
            } else {
                self.write(
                    &format!("{to}/{name}"),
                    fs::read(entry.path()).expect("read"),
                );
            }
        }
        self
    }

    /// Puts a bash script before the program of that name.
    pub fn fake(&self, program: &str, script: &str) -> &Self {
        self.write(
            &format!("../fakes/{program}"),
            format!("#!/bin/bash\n{script}\n"),
        )
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.project().join(path))
            .unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn has(&self, path: &str) -> bool {
        self.project().join(path).symlink_metadata().is_ok()
    }

    pub fn run(&self, script: &str) -> Output {
        let home = self.home().display();
        let mut command = Command::new(if self.on_cluster {
            repository().join("xtask/cluster.sh")
        } else {
            self.home().join("bin/env")
        });
        if self.on_cluster {
            command.args(["run", "env"]);
        } else {
            command.env_clear().args([
                format!("PATH={home}/bin"),
                format!("TMPDIR={home}/tmp"),
                "SLURM_CONF=/nonexistent".into(),
            ]);
        }
        command.args([
            format!("HOME={home}"),
            format!("SLURMLINE_SYSTEM_CONFIG={home}/system.toml"),
        ]);
        command.args([
            "timeout",
            "280",
            "bash",
            "-euo",
            "pipefail",
            "-c",
            &format!("PATH=~/fakes:$PATH; {script}"),
        ]);
        command
            .current_dir(self.project())
            .stdin(Stdio::null())
            .output()
            .expect("bash starts")
    }

    /// The stdout of a script that has to succeed, without its last newline.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        self.expect(script, 0).0
    }

    /// The stderr of a script that has to exit with `code`.
    #[track_caller]
    pub fn stderr(&self, script: &str, code: i32) -> String {
        self.expect(script, code).1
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

    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.ok(script)).expect("one JSON value")
    }

    /// Waits until a script succeeds.
    #[track_caller]
    pub fn until(&self, script: &str) {
        let deadline = Instant::now() + Duration::from_secs(240);
        while !self.run(script).status.success() {
            assert!(
                Instant::now() < deadline,
                "`{script}` never came true\n{}",
                self.logs()
            );
            std::thread::sleep(Duration::from_millis(if self.on_cluster {
                400
            } else {
                50
            }));
        }
    }

    #[track_caller]
    pub fn until_logged(&self, job: &str, words: &str) {
        let logged = format!("slurm-logs {job} | grep -F '{words}'");
        self.until(&format!(
            "{logged} || slurm-status {job} --get exit_code | grep ."
        ));
        self.ok(&logged);
    }

    /// Waits for the job, and checks how its attempts ended and its state, as in `timeout finished: finished 0`.
    #[track_caller]
    pub fn ends(&self, job: &str, expected: &str) {
        let record = self.json(&format!("slurm-wait {job} --json || true"));
        let word = |value: &Value| value.as_str().unwrap_or("?").to_owned();
        let ends: Vec<_> = record["attempts"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|attempt| word(&attempt["end"]))
            .collect();
        let story = format!(
            "{}: {} {}",
            ends.join(" "),
            word(&record["state"]),
            record["exit_code"]
        );
        assert_eq!(story, expected, "\n{record}\n{}", self.logs());
    }

    /// Runs a command as root on a host of the cluster.
    #[track_caller]
    pub fn admin(&self, host: &str, script: &str) -> String {
        let output = Command::new(repository().join("xtask/cluster.sh"))
            .args(["on", host, "bash", "-c", script])
            .output()
            .expect("bash");
        assert!(
            output.status.success(),
            "`{script}`: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout)
            .trim_end()
            .to_owned()
    }

    #[track_caller]
    fn expect(&self, script: &str, code: i32) -> (String, String) {
        let output = self.run(script);
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| {
            String::from_utf8_lossy(bytes)
                .trim_end_matches('\n')
                .to_owned()
        });
        assert_eq!(
            output.status.code(),
            Some(code),
            "`{script}`\nstdout: {stdout}\nstderr: {stderr}\n{}",
            self.logs()
        );
        (stdout, stderr)
    }

    fn logs(&self) -> String {
        String::from_utf8_lossy(&self.run("find ~ -name '*.log' | head -12 | while read -r log; do echo \"== $log\"; tail -n 25 \"$log\"; done").stdout).into_owned()
    }

    fn own_directory(&self, dir: &Path) {
        if !dir.exists() {
            self.own_directory(dir.parent().expect("a parent"));
            fs::create_dir_all(dir).expect("mkdir");
            self.own(dir);
        }
    }

    fn own(&self, path: &Path) {
        if self.on_cluster {
            chown(path, Some(CLUSTER_USER), Some(CLUSTER_USER)).expect("chown");
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.run(
            "rm -rf ~/fakes; slurm-status --all --state pending,running --json | slurm-cancel --allow-empty",
        );
    }
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A trainer for shell lines: it saves the steps that it is given, as whole checkpoints.
pub const SAVE: &str = "#!/bin/bash\nfor step; do echo \"weights $step\" > \"$SLURMLINE_RUN_DIR/step_$step.ckpt\"; done\n";

/// The toy trainer on the run directory, resuming through `--resume-arg`.
pub fn toy(options: &str, arguments: &str) -> String {
    format!(
        "slurm-submit {options} --resume-arg=--resume={{checkpoint}} -- toy_trainer --out {{run_dir}} {arguments}"
    )
}
