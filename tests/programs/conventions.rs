//! Checkpoint conventions, from a user's config and built in, through the programs.

use crate::sandbox;

const MINE: &str = "[convention.mine]
files = 'dump{step}.dat'
requires = ['aux{step}.dat']
";

#[test]
fn a_users_convention_stays_with_the_job_and_its_resume() {
    let s = sandbox();
    s.write("slurmline.toml", MINE).script(
        "train",
        "cd $SLURMLINE_RUN_DIR
         if [ $# = 1 ]; then echo from ${1##*/}; exit; fi
         for name in dump9 aux9 dump10 aux10 dump11; do echo x > $name.dat; done
         exit 3",
    );
    let id = s.ok("slurm-submit --resume-arg {checkpoint} -- ./train");
    s.ends(&id, "crashed: failed 3");
    s.ok(&format!("mkdir copy; cp runs/{id}/*.dat copy"));
    assert!(s.ok("slurm-checkpoint copy").ends_with("/dump10.dat"));

    s.ok("rm slurmline.toml");
    s.says("slurm-checkpoint copy", 1, "no checkpoint");
    let found = s.ok(&format!("slurm-checkpoint {id}"));
    assert!(found.ends_with("/dump10.dat"), "{found}");
    let status = s.ok(&format!("slurm-status {id} || true"));
    assert!(status.contains("/dump10.dat"), "{status}");

    let resumed = s.ok(&format!("slurm-resume {id} | slurm-submit"));
    s.ends(&resumed, "finished: finished 0");
    assert!(s.log(&resumed).ends_with("from dump10.dat"));
    let carried = s.ok(&format!("ls runs/{resumed}"));
    assert_eq!(carried, "aux10.dat\ndump10.dat\nslurmline");
}

#[test]
fn a_bad_convention_is_refused_with_its_line_and_a_fix() {
    let s = sandbox();
    for (entry, words) in [
        ("file = 'a{step}'", "did you mean `files`?"),
        ("files = 'a{epoch}'", "unknown placeholder {epoch}"),
        ("files = 'a{step'", "do not match"),
        ("files = 'out/a{step}'", "has a slash"),
        ("files = [['a']]", "not a list of names"),
        ("files = 'a'\norder = 'newest'", "\"step\", \"time\""),
        ("files = 'a'\nmarkers = 'b'", "no `directories`"),
        ("parts = 'a'", "names no checkpoint"),
    ] {
        let config = format!("{MINE}[convention.bad]\n{entry}\n");
        s.write("slurmline.toml", &config);
        let message = s.stderr("slurm-checkpoint .", 2);
        for expected in ["slurmline.toml:4", "[convention.bad]", words] {
            assert!(message.contains(expected), "{message}");
        }
    }
    s.write("slurmline.toml", "[convention]\nfiles = 'a'");
    s.says("slurm-submit -- true", 2, "a convention needs a name");
}

#[test]
fn a_resume_takes_the_checkpoint_and_not_the_predictions_after_it() {
    let s = sandbox();
    s.script(
        "train",
        "cd $SLURMLINE_RUN_DIR
         if [ -e checkpoint.pth ]; then exit; fi
         echo weights > checkpoint.pth
         mkdir eval; echo predictions > eval/preds_epoch1.pt
         exit 3",
    );
    let id = s.ok("slurm-submit -- ./train");
    s.ends(&id, "crashed: failed 3");
    let resumed = s.ok(&format!("slurm-resume {id} | slurm-submit"));
    s.ends(&resumed, "finished: finished 0");
    let carried = s.ok(&format!("ls runs/{resumed}"));
    assert_eq!(carried, "checkpoint.pth\nslurmline");
}
