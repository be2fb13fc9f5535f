//! Two users who share a group, and sometimes a run root.

use crate::sandbox::Sandbox;

/// Saves, says whether it has what `--env` and `--setup` give, and runs until `go` is in its run
/// directory. It prints no value.
const TRAIN: &str = r#"
    echo "from $(basename "${SLURMLINE_CHECKPOINT:-nothing}") with ${TOKEN:+env}+${KEY:+setup}"
    echo weights > "$SLURMLINE_RUN_DIR/step_1$SLURM_JOB_ID.ckpt"
    echo ready
    until [ -e "$SLURMLINE_RUN_DIR/go" ] || [ "${1:-}" = quick ]; do sleep .1; done"#;

/// The owner, the teammate, and a setgid run root in the owner's home, which both can enter.
fn team() -> (Sandbox, Sandbox, String) {
    let (owner, teammate) = (crate::sandbox(), Sandbox::of_teammate());
    for s in [&owner, &teammate] {
        s.script("train", TRAIN);
        s.ok("chmod 755 ~ .");
    }
    let root = owner.ok("mkdir ~/team; chgrp team ~/team; chmod 2775 ~/team; echo ~/team");
    (owner, teammate, root)
}

/// The files below `dir` in which the user of `s` can find the word `secret`, or that have it in
/// their names.
fn readable_secrets(s: &Sandbox, dir: &str) -> String {
    s.ok(&format!(
        "grep -rIls secret- {dir} || true; find {dir} -name 'secret-*' 2> /dev/null || true"
    ))
}

#[test]
fn no_secret_is_readable_and_a_teammate_still_looks_and_resumes() {
    let (owner, teammate, root) = team();
    owner.write(".env", "secret-file").write("secret-name", "");
    owner.write(
        "../.config/slurmline/config.toml",
        "comment = 'secret-config'\ntime = 9",
    );
    owner.ok("chmod 700 .; chmod 600 ~/.config/slurmline/config.toml");
    let submit = format!(
        "slurm-submit --run-dir {root}/%j --snapshot --env TOKEN=secret-env \
         --setup 'export KEY=secret-setup'"
    );
    let id = owner.ok(&format!("{submit} -- ./train"));
    let sweep = owner.ok(&format!("slurm-sweep n=1,2 -- true {{n}} | {submit}"));
    let broken = owner.ok(&format!("{submit} --setup 'secret-typo (' -- true"));
    owner.ok(&format!(
        "slurm-submit --run-dir {root}/%j --notify 'secret-notify (' --wait -- sleep 1"
    ));
    owner.ok(&format!("{submit} --backend local --after {id} -- true"));
    owner.until_logged(&id, "ready");
    assert!(owner.log(&id).contains("with env+setup"));
    owner.ok(&format!("slurm-cancel last {id}; slurm-wait '{sweep}'"));
    owner.ok(&format!("! slurm-wait {id} {broken}"));

    // The owner's resume has all of it, and keeps it private when the config file is gone.
    let dir = format!("{root}/{id}");
    let resumed = owner.ok(&format!(
        "rm -r ~/.config; slurm-resume {dir} -- ./train quick | slurm-submit --wait"
    ));
    assert!(owner.log(&resumed).contains("with env+setup"));
    assert_eq!(owner.status(&resumed, "settings.comment"), "secret-config");
    let again = format!("slurm-submit - --hold --get options.env.0 < {dir}/slurmline/record.json");
    assert_eq!(owner.ok(&again), "TOKEN=secret-env");

    let home = owner.home().display().to_string();
    assert_ne!(readable_secrets(&owner, &root), "");
    assert_eq!(readable_secrets(&teammate, &home), "");
    teammate.ok(&format!("! ls {home}/.local/state/slurmline"));

    let status = teammate.ok(&format!("slurm-status {dir}"));
    let withheld = "--comment, --env, --setup, --time";
    assert!(
        status.contains(": cancelled") && status.contains(withheld),
        "{status}"
    );
    assert!(status.contains(&format!("step_1{id}.ckpt")), "{status}");
    assert!(teammate.log(&dir).contains("ready"));
    assert_eq!(
        teammate.status(&format!("{root}/{broken}"), "state"),
        "failed"
    );
    let resume = format!("slurm-resume {dir} --env TOKEN=own -- ./train quick");
    teammate.says(&resume, 0, withheld);
    teammate.says(&resume, 0, "you may not read the code");
    let log = teammate.ok(&format!("{resume} | slurm-submit --wait | slurm-logs"));
    assert!(
        log.contains(&format!("from step_1{id}.ckpt with env+\n")),
        "{log}"
    );
}

#[test]
fn copies_of_code_and_checkpoints_are_no_more_readable_than_their_sources() {
    let (owner, teammate, root) = team();
    owner.write("open", "for all");
    owner.write("closed/file", "secret-in-closed-directory");
    owner.write("of_own_group", "secret-of-another-group");
    owner.write("../vault/step_1.ckpt", "secret-weights");
    owner.ok("chmod 700 closed ~/vault; chmod 640 of_own_group");
    let id = owner.ok(&format!(
        "slurm-submit --run-dir {root}/%j --snapshot --resume-from ~/vault/step_1.ckpt --wait \
         -- ./train quick"
    ));
    assert_eq!(
        owner.ok(&format!("cat {root}/{id}/step_1.ckpt")),
        "secret-weights"
    );
    assert_eq!(readable_secrets(&teammate, &root), "");
    assert_eq!(
        teammate.ok(&format!("cat {root}/{id}/code/open")),
        "for all"
    );

    // The same contents give the same snapshot, which is then closed too.
    owner.ok(&format!(
        "chmod 700 .; slurm-submit --hold --snapshot --run-dir {root}/%j -- true"
    ));
    teammate.ok(&format!("! cat {root}/{id}/code/open"));
}

#[test]
fn teammates_share_a_run_root_and_cannot_disturb_each_others_runs() {
    let (owner, teammate, root) = team();
    let submit =
        format!("slurm-submit --run-dir '{root}/{{name}}/%j' -J same --snapshot --rendezvous file");
    let id = owner.ok(&format!("umask 022; {submit} -- ./train"));
    owner.until_logged(&id, "ready");
    let own = teammate.ok(&format!("umask 002; {submit} -- ./train"));
    teammate.until_logged(&own, "ready");

    // Each tries it on the other, whose umask is 022 in one case and 002 in the other.
    for (s, id) in [(&teammate, &id), (&owner, &own)] {
        let dir = format!("{root}/same/{id}");
        let list = format!("find {root}/.slurmline {dir} | sort");
        let before = s.ok(&list);
        s.says(&format!("slurm-cancel {dir}"), 1, "permission denied");
        s.says(&format!("slurm-cancel --save {dir}"), 1, "another user");
        s.says(
            &format!("slurm-resume {dir} --in-place"),
            1,
            "still running",
        );
        s.says(
            &format!("slurm-submit --run-dir {dir} -- true"),
            1,
            "which is running",
        );
        let submission = s.status(&dir, "origin.submission");
        s.ok(&format!(
            "! ln -s now {root}/.slurmline/{submission}/cancel"
        ));
        assert_eq!(s.ok(&list), before);
    }
    for (s, id) in [(&owner, &id), (&teammate, &own)] {
        s.ok(&format!("touch {root}/same/{id}/go"));
        s.ends(id, "finished: finished 0");
    }
    let in_place = format!("slurm-resume {root}/same/{id} --force --in-place");
    teammate.says(&in_place, 1, "leave out --in-place");
    let fixed = format!("slurm-submit --run-dir {root}/same/{id} -- true");
    teammate.says(&fixed, 1, "you cannot write in the run directory");
}

#[test]
fn where_slurm_hides_jobs_a_teammates_run_is_never_lost() {
    let (owner, teammate, _) = team();
    let submit = "umask 002; slurm-submit --sbatch=--clusters=other --get run_dir";
    let held = owner.ok(&format!("{submit} --hold -- true"));
    let dir = owner.ok(&format!("{submit} -- ./train"));
    owner.until_logged(&dir, "ready");

    assert_eq!(teammate.status(&held, "state"), "pending");
    assert_eq!(teammate.status(&dir, "state"), "running");
    assert!(
        teammate
            .status(&dir, "reason")
            .contains("only to its owner")
    );
    teammate.says(
        &format!("slurm-resume {dir} --in-place --force"),
        1,
        "still running",
    );
    teammate.says(&format!("slurm-cancel {dir}"), 1, "belongs to another user");
    let id = owner.status(&dir, "id");
    teammate.says(
        &format!("slurm-status '{id}'"),
        1,
        "hides other users' jobs",
    );

    owner.ok(&format!("touch {dir}/go"));
    teammate.ends(&dir, "finished: finished 0");
    // The owner's run root is not the teammate's to write in.
    let resumed = teammate.ok(&format!(
        "slurm-resume {dir} --force -- ./train quick | slurm-submit --wait --get run_dir"
    ));
    assert!(
        resumed.starts_with(teammate.project().to_str().unwrap()),
        "{resumed}"
    );
    assert!(teammate.log(&resumed).contains("from step_1"));
}

#[test]
fn a_teammates_resume_saves_nothing_in_the_owners_checkpoint_directory() {
    let (owner, teammate, root) = team();
    let id = owner.ok(&format!(
        "umask 002; mkdir {root}/saves; echo weights > {root}/saves/step_5.ckpt
         slurm-submit --run-dir {root}/%j --checkpoint-dir {root}/saves --wait -- true"
    ));
    teammate.write("slurmline.toml", format!("run-roots = ['{root}']"));
    let said = teammate.stderr(&format!("slurm-resume {id} --force"), 1);
    let (_, advice) = said
        .split_once("save in your run directory: ")
        .expect(&said);
    let resume = advice.replace("-- COMMAND", "--force -- ./train quick");
    let log = teammate.ok(&format!("{resume} | slurm-submit --wait | slurm-logs"));
    assert!(log.contains("from step_5.ckpt"), "{log}");
    assert_eq!(owner.ok(&format!("ls -A {root}/saves")), "step_5.ckpt");
}

#[test]
fn a_store_that_the_first_release_left_closed_is_opened_by_its_owners_next_submit() {
    let (owner, teammate, root) = team();
    owner.ok(&format!("mkdir -m 2755 {root}/.slurmline"));
    let submit = format!("slurm-submit --hold --run-dir {root}/%j -- true");
    teammate.says(&submit, 1, "its owner's next slurm-submit");
    owner.ok(&format!("umask 077; {submit}"));
    teammate.ok(&submit);
}

#[test]
fn a_teammate_resumes_a_run_that_has_kept_a_checkpoint_for_its_owner() {
    let (owner, teammate, root) = team();
    let id = owner.ok(&format!(
        "umask 022; slurm-submit --run-dir {root}/%j --wait -- bash -c 'echo 1 > {{run_dir}}/step_1.ckpt'"
    ));
    owner.ok(&format!(
        "mkdir -pm 700 {root}/{id}/slurmline/not-loaded/{id}.1"
    ));
    teammate.ok(&format!(
        "slurm-resume {root}/{id} --force | grep step_1.ckpt"
    ));
}

#[test]
fn a_clean_leaves_a_teammates_files_and_the_code_that_they_resumed_with() {
    let (owner, teammate, root) = team();
    let submit = format!("slurm-submit --run-dir {root}/%j --snapshot --wait -- ./train quick");
    let own = owner.ok(&submit);
    let theirs = teammate.ok(&submit);
    let resumed = teammate.ok(&format!(
        "slurm-resume --force {root}/{own} | slurm-submit --wait"
    ));
    owner.ok(&format!("rm -r {root}/{own}"));
    teammate.ok(&format!("rm -r {root}/{theirs}"));

    owner.until("slurm-clean --all | grep ^submission");
    let removed = owner.ok("slurm-clean --all --keep 1 --yes | cut -d ' ' -f 1");
    assert_eq!(removed, "submission\nindex-entry");
    owner.says(
        &format!("slurm-clean {root}/{resumed}"),
        1,
        "no run of yours",
    );
    teammate.ok(&format!(
        "slurm-resume --force {resumed} | slurm-submit --wait"
    ));
}
