//! Every way to install gives every program, and they run a job far from the checkout.

mod sandbox;

use std::path::{Path, PathBuf};
use std::process::Command;

use sandbox::{Sandbox, repository};

fn target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("")
}

/// Runs `script`, which puts the programs in `~/installed/bin`, with this machine's own tools; then a job with them.
fn install_and_run(script: &str) -> Sandbox {
    let s = Sandbox::sealed();
    let mut installer = Command::new("bash");
    installer
        .args(["-euo", "pipefail", "-c", script])
        .env("REPOSITORY", repository())
        .env("TARGET", target())
        .current_dir(s.home());
    assert!(
        installer.status().expect("bash starts").success(),
        "{script}"
    );
    let job = "rm ~/bin/*slurm*; PATH=~/installed/bin:$PATH; cargo-slurm submit -N 2 -- printenv WORLD_SIZE | slurm-wait | slurm-logs";
    assert_eq!(s.ok(job), "2");
    for command in slurmline::commands() {
        assert!(
            s.ok(&format!("~/installed/bin/{} --version", command.get_name()))
                .ends_with(env!("CARGO_PKG_VERSION"))
        );
    }
    s
}

#[test]
fn from_a_git_url() {
    // The tree as it is now, committed or not. `--debug` only saves time.
    install_and_run(
        r#"mkdir source; (cd "$REPOSITORY"; git ls-files -zco --exclude-standard | tar c --null --ignore-failed-read -T -) | tar x -C source
        cd source; git init -q; git add .; git -c user.name=t -c user.email=t@example.org commit -qm source; cd ..
        "$CARGO" install --quiet --locked --debug --target-dir "$TARGET/install" --root installed --git "file://$PWD/source" slurmline
        rm -rf source"#,
    );
}

#[test]
fn from_the_checkout_as_the_readme_says() {
    install_and_run(
        r#"line=$(grep -m 1 -o '^cargo install[^#]*' "$REPOSITORY/README.md"); root=$PWD/installed; cd "$REPOSITORY"
        $line --quiet --debug --target-dir "$TARGET/install" --root "$root" "#,
    );
}

#[test]
fn from_the_wheel() {
    install_and_run(
        r#"python3 -m venv installed; installed/bin/pip install --quiet --no-index "$TARGET"/dist/*.whl"#,
    );
}

#[test]
fn from_the_tarball_whose_programs_are_static() {
    let s = install_and_run(
        r#"mkdir installed; tar xzf "$TARGET"/dist/*.tar.gz --strip-components=1 -C installed"#,
    );
    assert!(
        s.has("../installed/share/man/man1/slurm-submit.1")
            && s.has("../installed/share/completions/slurmline.bash")
    );
    // A wrapper is the job's parent, and maps no shared library.
    assert_eq!(s.ok("PATH=~/installed/bin:$PATH; slurm-submit -- bash -c 'grep -c libc /proc/$PPID/maps; true' | slurm-wait | slurm-logs"), "0");
}
