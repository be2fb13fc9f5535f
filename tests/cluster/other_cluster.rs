//! Jobs on a second cluster, which gives out the same numbers as the first.

use crate::sandbox;

const ON_OTHER: &str = "--sbatch=--clusters=other";

#[test]
fn a_job_on_another_cluster_has_an_id_that_every_program_follows() {
    let s = sandbox();
    s.write("save", sandbox::SAVE);
    s.script(
        "train",
        r#"./save 1; echo "on $SLURM_CLUSTER_NAME"; until [ -e go ]; do sleep .1; done"#,
    );
    let id = s.ok(&format!("slurm-submit {ON_OTHER} -- ./train"));
    let number = id.strip_suffix(";other").expect("it names the cluster");
    let job = format!("'{id}'");
    s.until_logged(&job, "on other");
    assert_eq!(s.status("last", "id"), id);
    let next = s.ok(&format!("slurm-status {job} | tail -1"));
    assert_eq!(next, format!("next: slurm-logs -f {job}"));

    s.fake("scancel", r#"echo "$@" >> ~/asked; /usr/bin/scancel "$@""#);
    let cancelled = s.ok(&format!("slurm-status {job} --json | slurm-cancel"));
    assert_eq!(cancelled, id);
    // The job's supervisor may call it too.
    assert_eq!(
        s.ok("head -1 ~/asked"),
        format!("--clusters=other {number}")
    );
    s.ends(&job, "cancelled: cancelled 1");

    let resumed = s.ok(&format!(
        "touch go; slurm-resume {job} | slurm-submit --get id"
    ));
    assert!(resumed.ends_with(";other"), "{resumed}");
    s.ends(&format!("'{resumed}'"), "finished: finished 0");
    assert_eq!(s.status("last", "resumed_from"), id);
    s.says(
        &format!("slurm-resume {job}"),
        1,
        &format!("as job {resumed}"),
    );
}

#[test]
fn after_waits_within_a_cluster_and_is_refused_across_two() {
    let s = sandbox();
    let here = s.ok("slurm-submit --hold -- true");
    let there = s.ok("SBATCH_CLUSTERS=other slurm-submit --hold -- true");
    s.says(
        &format!("slurm-submit --after '{there}' -- true"),
        1,
        &format!("`slurm-wait '{there}'` first"),
    );
    s.says(
        &format!("slurm-submit {ON_OTHER} --after {here} -- true"),
        1,
        &format!("on the cluster other cannot wait for job {here}"),
    );

    let second = s.ok(&format!(
        "slurm-submit {ON_OTHER} --after '{there}' -- true"
    ));
    s.until(&format!(
        "slurm-status '{second}' --get reason | grep -x Dependency"
    ));
    s.ok(&format!(
        "slurm-status '{there}' | sed -n 's/^next: //p' | bash"
    ));
    s.ends(&format!("'{second}'"), "finished: finished 0");
}

#[test]
fn of_several_clusters_the_id_names_the_one_that_slurm_chose() {
    let s = sandbox();
    // Only the second cluster has this node.
    let id = s.ok("slurm-submit --sbatch=-Mtest,other -w o1 -- true");
    assert!(id.ends_with(";other"), "{id}");
    s.ends("last", "finished: finished 0");
    s.says("slurm-submit --sbatch=-Mall -- true", 2, "does not name");
}
