//! Ranking runs by what they wrote.

use crate::sandbox;
use crate::sandbox::{SAVE, Sandbox};

/// A finished sweep called `search`. Each run wrote its `x` as its last loss, in every format.
fn with_sweep(values: &str) -> Sandbox {
    let s = sandbox();
    s.write("save", SAVE).script(
        "train",
        r#"./save 1; cd $SLURMLINE_RUN_DIR; echo "arguments: $*"
        [ $1 != none ] || exit 0
        printf 'epoch,lr,val_loss\n0,1,9.25\n1,1,%s\n2,1,\n3,1,0.' $1 > metrics.csv
        printf '{"val": {"loss": 9}}\n{"val": {"loss": %s}}\n{"val": {"lo' $1 > log.txt
        printf '{\n "log_history": [\n  {"loss": 9},\n  {"loss": %s}\n ]\n}' $1 > state.json
        mkdir v_0 v_1; echo -e "loss\n9" > v_1/m.csv; touch -d yesterday v_1/m.csv; echo -e "loss\n$1" > v_0/m.csv
        echo "val_loss: 9"; echo "train_loss=0 val_loss=$1, best_val_loss: 0""#,
    );
    s.ok(&format!(
        "slurm-sweep x={values} -- ./train {{x}} | slurm-submit -J search | slurm-wait"
    ));
    s
}

#[test]
fn runs_are_ranked_from_every_format_and_those_with_no_value_come_last() {
    let s = with_sweep("none,0.5,NaN,1e-3,-2");
    for source in [
        "metrics.csv:val_loss",
        "log.txt:val.loss",
        "state.json:log_history.loss",
        "'v_*/m.csv:loss'",
        "log:val_loss",
    ] {
        let rank = format!("slurm-status --min {source} --get params.x --get metric");
        assert_eq!(
            s.ok(&rank),
            "-2\t-2.0\n1e-3\t0.001\n0.5\t0.5\nnone\t\nNaN\t",
            "{source}"
        );
        s.says(&rank, 0, "in 2 of 5 runs; in 1 the last is NaN");
    }
    assert_eq!(
        s.ok("slurm-status --max log:val_loss --top 4 --get params.x"),
        "0.5\n1e-3\n-2"
    );

    let table = s.ok("slurm-status --min log:val_loss | tr -s ' ' | cut -d ' ' -f 2-");
    assert_eq!(
        table,
        "NAME STATE x val_loss\nsearch finished -2 -2\nsearch finished 1e-3 0.001\n\
         search finished 0.5 0.5\nsearch finished none -\nsearch finished NaN NaN"
    );
}

#[test]
fn the_best_runs_go_on_with_more_epochs_and_without_their_old_value() {
    let s = with_sweep("3,1,2");
    let ids = s.ok(
        "slurm-status --name search --min metrics.csv:val_loss --top 2 --json |
        slurm-resume --force --replace=--epochs=90 | slurm-submit --wait",
    );
    let said: Vec<_> = ids
        .lines()
        .map(|id| s.ok(&format!("slurm-logs {id} | grep ^arguments")))
        .collect();
    assert_eq!(
        said,
        ["arguments: 1 --epochs=90", "arguments: 2 --epochs=90"]
    );
    assert!(!s.ok("slurm-status --json").contains("metric"));
    assert_eq!(
        s.ok(r#"echo '{"command":["true"],"metric":"mine"}' | slurm-submit --get metric"#),
        "mine"
    );
}

#[test]
fn a_wrong_file_or_key_is_pointed_out() {
    let s = with_sweep("1");
    s.says(
        "slurm-status --min metrics.csv:val_los",
        0,
        "did you mean `val_loss`?",
    );
    s.says(
        "slurm-status --min state.json:loss",
        0,
        "the file has log_history.loss",
    );
    s.says("slurm-status --min other.csv:loss", 0, "none has other.csv");
    s.says("slurm-status --min val_loss", 2, "is not FILE:KEY");
    s.says("slurm-status --top 3", 2, "--min");
}

#[test]
fn runs_that_are_no_longer_recent_are_ranked_too() {
    let s = sandbox();
    s.ok("for i in $(seq 22); do slurm-submit -- echo loss=$i; done | slurm-wait");
    assert_eq!(
        s.ok("slurm-status --min log:loss --top 1 --get metric"),
        "1.0"
    );
}
