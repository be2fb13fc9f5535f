//! Every way to install gives every program, and they run a job far from the checkout.

mod sandbox;

use std::path::Path;
use std::process::Command;

use sandbox::{Sandbox, repository};

/// Runs `script`, which puts the programs in `~/installed/bin`, and then a job with them.
///
/// The script has this machine's own tools, and the variables `REPOSITORY` and `TARGET`.
fn install_and_run(script: &str) -> Sandbox {
    let s = Sandbox::sealed();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("");
    let installer = Command::new("bash")
        .args(["-euo", "pipefail", "-c", script])
        .env("REPOSITORY", repository())
        .env("TARGET", target)
        .current_dir(s.home())
        .status()
        .expect("bash starts");
    assert!(installer.success(), "{script}");

    let log = s.ok("
        rm ~/bin/*slurm*
        PATH=~/installed/bin:$PATH
        cargo-slurm submit -N 2 -- printenv WORLD_SIZE | slurm-wait | slurm-logs");
    assert_eq!(log, "2");
    for command in slurmline::commands() {
        let version = s.ok(&format!("~/installed/bin/{} --version", command.get_name()));
        assert!(version.ends_with(env!("CARGO_PKG_VERSION")), "{version}");
    }
    s
}

#[test]
fn from_a_git_url() {
    // The tree as it is now, committed or not. `--debug` only saves time.
    install_and_run(
        r#"mkdir source
           git -C "$REPOSITORY" ls-files -z --cached --others --exclude-standard |
               tar c -C "$REPOSITORY" --null --ignore-failed-read -T - |
               tar x -C source
           git -C source init -q
           git -C source add .
           git -C source -c user.name=t -c user.email=t@example.org commit -qm source
           "$CARGO" install --quiet --locked --debug --target-dir "$TARGET/install" \
               --root installed --git "file://$PWD/source" slurmline
           rm -rf source"#,
    );
}

#[test]
fn from_the_checkout_as_the_readme_says() {
    install_and_run(
        r#"root=$PWD/installed
           cd "$REPOSITORY"
           install=$(grep -m 1 -o '^cargo install[^#]*' README.md)
           $install --quiet --debug --target-dir "$TARGET/install" --root "$root""#,
    );
}

#[test]
fn from_the_wheel() {
    install_and_run(
        r#"python3 -m venv installed
           installed/bin/pip install --quiet --no-index "$TARGET"/dist/*.whl"#,
    );
}

#[test]
fn from_the_tarball_whose_programs_are_static() {
    let s = install_and_run(
        r#"mkdir installed
           tar xzf "$TARGET"/dist/*.tar.gz --strip-components=1 -C installed"#,
    );
    assert!(s.has("../installed/share/man/man1/slurm-submit.1"));
    assert!(s.has("../installed/share/completions/slurmline.bash"));

    // A trainer's parent is its wrapper, which must map no shared library.
    let mappings_of_libc = s.ok("
        PATH=~/installed/bin:$PATH
        slurm-submit -- bash -c 'grep -c libc /proc/$PPID/maps; true' | slurm-wait | slurm-logs");
    assert_eq!(mappings_of_libc, "0");
}
