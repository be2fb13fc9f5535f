//! What sites put between a user and Slurm: wrappers, limits, and a database that may be down.

use crate::{field, sandbox};

#[test]
fn the_real_id_is_taken_whatever_numbers_a_wrapper_prints() {
    let s = sandbox();
    // The decoy is a live job of the same user, with the same name.
    let decoy = s.ok("sbatch --parsable --hold -J job --wrap true");
    let wrappers = [
        format!(r#"/usr/bin/sbatch "$@"; echo {decoy}"#),
        format!(r#"echo {decoy}; /usr/bin/sbatch "$@"; echo 99999999"#),
        format!(r#"cp "${{@: -1}}" ~/copy; /usr/bin/sbatch "${{@:1:$#-1}}" ~/copy; echo {decoy}"#),
        r#"echo "queued as $(/usr/bin/sbatch "$@")."; echo 99999999"#.to_owned(),
    ];
    let mut ids = Vec::new();
    for wrapper in &wrappers {
        s.fake("sbatch", wrapper);
        ids.push(s.ok("slurm-submit -J job -- true"));
    }
    for id in &ids {
        assert_ne!(*id, decoy);
        s.ends(id, "finished: finished 0");
    }
    s.fake("sbatch", &wrappers[0]);
    s.says("slurm-submit -p none -- true", 1, "invalid partition");
    assert_eq!(field(&s, &decoy, "JobState"), "PENDING");
    s.ok(&format!("scancel {decoy}"));
}

#[test]
fn of_a_sweep_above_the_submit_limit_what_fits_is_queued_and_the_rest_is_saved() {
    let s = sandbox();
    s.write(
        "elsewhere.toml",
        "qos = 'few'\nsbatch = ['--clusters=other']",
    );
    let said = s.stderr(
        "slurm-sweep n=1..8 -- true {n} \
         | slurm-submit --config elsewhere.toml --hold --get params.n > queued",
        1,
    );
    assert_eq!(s.read("queued"), "1\n2\n3\n4\n5\n");
    let (_, command) = said.split_once("the other 3 jobs with: ").expect(&said);
    s.says(command, 1, "when some of your jobs have ended");

    s.ok("slurm-cancel last");
    s.until("test -z \"$(squeue -M other -h -q few -o %i | grep -v CLUSTER)\"");
    let rest = s.ok(&format!("{command} --get params.n"));
    assert_eq!(rest, "6\n7\n8");
    assert_eq!(s.ok("slurm-status last --get settings.qos | uniq"), "few");
}

#[test]
fn when_accounting_is_down_that_is_said_and_not_remembered() {
    let s = sandbox();
    let id = s.ok("slurm-submit --hold -- true");
    s.ok(&format!("scancel {id}"));
    // The controller keeps an ended job for five minutes.
    s.fake("squeue", "exec /usr/bin/squeue --jobs=9999999");
    s.fake(
        "sacct",
        "echo 'sacct: error: Problem talking to the database: Connection refused' >&2; exit 1",
    );
    let words = "accounting did not answer";
    s.says("slurm-status", 0, words);
    assert!(s.status(&id, "reason").contains(words));
    s.says(&format!("slurm-submit --after {id} -- true"), 1, words);
    s.says("slurm-status 9999999", 1, words);

    s.ok("rm ~/fakes/sacct");
    s.until(&format!(
        "slurm-status {id} --get state | grep -x cancelled"
    ));
}

#[test]
fn a_run_root_without_symbolic_links_is_refused_before_anything_is_queued() {
    let s = sandbox();
    s.fake("sbatch", "touch ~/called; exit 1");
    for error in ["EPERM", "EOPNOTSUPP", "ENOSYS"] {
        let without_links = format!("strace -o ~/trace -e inject=/^symlink:error={error}");
        s.says(
            &format!("{without_links} slurm-submit -- true"),
            1,
            "has no symbolic links",
        );
    }
    assert_eq!(s.ok("test ! -e ~/called; ls -A"), "");
}
