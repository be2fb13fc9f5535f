//! Kills in a save that the weights' own bytes do not show.

use std::fs;

use slurmline_checkpoint::carry_run;
use slurmline_core::options::Options;
use slurmline_core::report::Silent;
use tempfile::TempDir;

use crate::fixture::{chosen, new_run, search, write};

/// Writes a whole file that names its `step`. It passes for JSON, and is unknown as anything else.
fn save(run: &TempDir, name: &str, step: u64, second: u64) {
    write(&run.path().join(name), &contents(step), second);
}

fn contents(step: u64) -> String {
    format!("{{\"step\": {step}, \"loss\": NaN, \"best\": Infinity}}")
}

/// A run that has saved and copied `names`, `gap` seconds apart, at each of `steps`.
fn kept(names: &[&str], steps: &[u64], gap: u64) -> TempDir {
    let run = new_run();
    for &step in steps {
        for (index, name) in (0..).zip(names) {
            save(&run, name, step, step + index * gap);
        }
        search(&run).last_good().keep_latest(&|| false).unwrap();
    }
    run
}

fn note_kill(run: &TempDir) {
    search(run).last_good().note_killed_while_writing().unwrap();
}

#[track_caller]
fn assert_resumes_from(run: &TempDir, names: &[&str], step: u64) {
    let new = new_run();
    carry_run(run.path(), new.path(), &Options::default(), &[], true).unwrap();
    search(run).repair(&Silent).unwrap();
    for dir in [&new, run] {
        for name in names {
            let found = fs::read_to_string(dir.path().join(name)).ok();
            assert_eq!(found, Some(contents(step)), "{name} of {names:?}");
        }
    }
}

const PAIR: &[&str] = &["checkpoint.pt", "optimizer.pt"];

#[test]
fn a_mix_is_undone_where_saves_take_most_of_the_time() {
    let run = kept(PAIR, &[100], 20);
    save(&run, PAIR[1], 136, 156);
    save(&run, PAIR[0], 172, 172);
    note_kill(&run);
    assert_resumes_from(&run, PAIR, 100);
}

#[test]
fn a_mix_is_not_copied_and_is_undone_with_no_word_of_the_kill() {
    let run = kept(PAIR, &[100, 200], 1);
    save(&run, PAIR[1], 300, 301);
    save(&run, PAIR[0], 400, 400);
    for _ in 0..2 {
        search(&run).last_good().keep_latest(&|| false).unwrap();
    }
    assert_resumes_from(&run, PAIR, 200);
}

#[test]
fn another_order_or_a_slow_rank_is_no_mix_without_a_kill() {
    for (names, gap) in [(PAIR, 1), (&["ckpt_rank0.pt", "ckpt_rank1.pt"], 90)] {
        let run = kept(names, &[100, 200], 1);
        save(&run, names[1], 300, 300);
        save(&run, names[0], 300, 300 + gap);
        assert_resumes_from(&run, names, 300);
    }
}

#[test]
fn a_kill_before_or_inside_a_sidecar_is_undone() {
    let trainers: [&[&str]; 4] = [
        &["model.pt", "optimizer.pt", "state.json"],
        &["model.pt", "optimizer.pt", "trainer_state.pkl"],
        &["checkpoint/model.pt", "checkpoint/meta.json"],
        &["gpt.pt", "gpt.json"],
    ];
    for names in trainers {
        for next in [110, 1000] {
            for is_inside in [false, true] {
                let run = kept(names, &[100], 1);
                let (sidecar, weights) = names.split_last().unwrap();
                for name in weights {
                    save(&run, name, next, next);
                }
                if is_inside {
                    write(&run.path().join(sidecar), "", next);
                }
                assert_resumes_from(&run, names, 100);
            }
        }
    }
}

#[test]
fn a_numbered_save_needs_its_whole_sidecar() {
    for [weights, sidecar] in [
        ["ckpt_N.pt", "ckpt_N.json"],
        ["gpt_N.pt", "gpt_N.json"],
        ["model_N.pt", "meta_N.json"],
        ["step_N/model.pt", "step_N/meta.json"],
    ] {
        for is_inside in [false, true] {
            let first = [weights, sidecar].map(|name| name.replace('N', "10"));
            let first = first.each_ref().map(String::as_str);
            let run = kept(&first, &[10], 1);
            save(&run, &weights.replace('N', "20"), 20, 20);
            if is_inside {
                write(&run.path().join(sidecar.replace('N', "20")), "{\"st", 21);
            }
            assert!(chosen(&run).contains("10"), "{sidecar}");
            assert_resumes_from(&run, &first, 10);
        }
    }
}

#[test]
fn settings_metrics_and_files_of_another_time_are_no_part_of_a_save() {
    let run = new_run();
    save(&run, "meta.json", 1, 1);
    save(&run, "checkpoint.pt", 500, 500);
    for name in ["config.json", "args.json", "metrics.json"] {
        write(&run.path().join(name), "{", 500);
    }
    let inventory = search(&run).inventory().unwrap();
    let checkpoint = inventory.chosen().unwrap();
    assert_eq!(checkpoint.saved_files().len(), 1);
    assert!(!checkpoint.may_mix_saves());

    let run = kept(&["ckpt_10.pt", "ckpt_10.json"], &[10], 500);
    save(&run, "ckpt_20.pt", 20, 600);
    assert_eq!(chosen(&run), "ckpt_20.pt");
}

#[test]
fn a_general_format_with_a_name_for_state_gets_a_copy() {
    for name in ["state.pkl", "weights.npz", "model.pkl", "params.msgpack"] {
        let run = kept(&[name], &[10], 0);
        assert_eq!(chosen(&run), name);
        write(&run.path().join(name), "", 20);
        assert_resumes_from(&run, &[name], 10);
    }
    for name in ["vocab.pkl", "meta.pkl", "state.json", "data/state.json"] {
        assert_eq!(chosen(&kept(&[name], &[10], 0)), "");
    }
}

#[test]
fn a_numbered_file_that_is_clearly_shorter_is_cut_if_its_writer_was_killed() {
    for (sizes, expected) in [
        ([100, 101, 50], "ckpt_11.bin"),
        ([100, 100, 99], "ckpt_11.bin"),
        ([100, 101, 99], "ckpt_12.bin"),
        ([100, 100, 100], "ckpt_12.bin"),
    ] {
        let run = new_run();
        for (step, size) in (10..).zip(sizes) {
            let path = run.path().join(format!("ckpt_{step}.bin"));
            write(&path, &"w".repeat(size), step);
        }
        assert_eq!(chosen(&run), "ckpt_12.bin");
        note_kill(&run);
        let new = new_run();
        carry_run(run.path(), new.path(), &Options::default(), &[], true).unwrap();
        assert_eq!([chosen(&run), chosen(&new)], [expected; 2], "{sizes:?}");
    }
}
