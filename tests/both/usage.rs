//! Where the time of real jobs went.

use crate::sandbox;
use crate::sandbox::SAVE;

#[test]
fn set_up_saves_and_a_crash_show_as_starting_kept_and_lost() {
    let s = sandbox();
    s.write("save", SAVE)
        .script("train", "sleep 2; ./save 1; sleep 3; exit 1");
    let id = s.ok("slurm-submit -c 2 --setup 'sleep 1' -- ./train");
    s.ends(&id, "crashed: failed 1");

    let usage = s.json("slurm-status --usage --since 1h --json");
    let hours = &usage["by_cause"]["crashed"]["cpu_hours"];
    assert_eq!(hours, &usage["by_name"]["train"]["cpu_hours"]);
    for (kind, least_seconds) in [("starting", 0.9), ("kept", 1.5), ("lost", 2.5)] {
        let seconds = hours[kind].as_f64().unwrap() * 3600.0 / 2.0;
        assert!(seconds > least_seconds, "{kind}: {usage}");
    }
    let status = s.ok(&format!("slurm-status {id}"));
    assert!(status.contains("-#") && status.contains("#x"), "{status}");
}

#[test]
fn a_job_whose_continuation_starts_over_is_lost() {
    let s = sandbox();
    s.write("save", SAVE)
        .script("train", "sleep .5; ./save $1; sleep 1; exit $1");
    let id = s.ok("slurm-submit -- ./train 1");
    s.ends(&id, "crashed: failed 1");
    s.ok(&format!(
        "slurm-resume {id} -- ./train 0 | slurm-submit --wait"
    ));
    let usage = s.json("slurm-status --usage --json");
    assert!(
        usage["by_cause"]["not-resumed"]["cpu_hours"]["lost"].as_f64() > Some(0.0),
        "{usage}"
    );
}
