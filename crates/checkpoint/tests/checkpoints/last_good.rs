//! The last good copy: making it, and finding and restoring it after a cut save.

use std::cell::Cell;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use slurmline_checkpoint::{Conventions, carry_run, pending_put_back, resolve_source};
use slurmline_core::options::Options;
use slurmline_core::report::Silent;
use tempfile::TempDir;

use crate::fixture::{COMPLETE, CUT, chosen, new_run, search, write};

/// A zip archive with its end record, which names `step`.
fn archive(step: u64) -> String {
    COMPLETE.replace("weights", &format!("step {step}"))
}

/// Writes complete files that name their step, all at the second `step`.
fn save(run: &TempDir, names: &[&str], step: u64) {
    for name in names {
        write(&run.path().join(name), &archive(step), step);
    }
}

fn keep(run: &TempDir) {
    search(run).last_good().keep_latest(&|| false).unwrap();
}

/// A run that has saved and copied `names` at each of `steps`.
fn kept(names: &[&str], steps: &[u64]) -> TempDir {
    let run = new_run();
    for step in steps {
        save(&run, names, *step);
        keep(&run);
    }
    run
}

fn copies(run: &TempDir) -> Vec<PathBuf> {
    let entries = fs::read_dir(run.path().join("slurmline/last-good"));
    let entries = entries.into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[track_caller]
fn assert_holds(dir: &Path, names: &[&str], step: u64) {
    for name in names {
        let contents = fs::read(dir.join(name)).unwrap();
        assert!(contents == archive(step).as_bytes(), "{name}");
    }
}

#[track_caller]
fn assert_resumes_from(run: &TempDir, names: &[&str], step: u64) {
    let new = new_run();
    carry_run(run.path(), new.path(), &Options::default(), &[], true).unwrap();
    assert_holds(new.path(), names, step);
    let repaired = search(run).repair(&Silent).unwrap();
    assert_holds(run.path(), names, step);
    assert_eq!(repaired.passed_over, []);
}

const FILE: &[&str] = &["out/ckpt.pt"];
const FILES: &[&str] = &["checkpoint.pt", "optimizer.pt"];
const PIECES: &[&str] = &["checkpoint/model.pt", "checkpoint/optimizer.pt"];
const DIRECTORY: &[&str] = &["last.ckpt/model.pt", "last.ckpt/optimizer.pt"];

#[test]
fn a_cut_or_missing_checkpoint_is_found_carried_and_restored_with_its_time() {
    for names in [FILE, FILES, PIECES, DIRECTORY] {
        for is_missing in [false, true] {
            let run = kept(names, &[1, 2]);
            let before = search(&run).inventory().unwrap().mark();
            let path = run.path().join(names[0]);
            write(&path, CUT, 3);
            if is_missing {
                fs::remove_file(&path).unwrap();
            }
            assert!(
                chosen(&run).starts_with("slurmline/last-good/"),
                "{names:?}"
            );
            let source = resolve_source(run.path(), &Conventions::default())
                .unwrap()
                .path;
            assert_eq!(source, run.path().join(chosen(&run)));
            assert_resumes_from(&run, names, 2);
            assert_eq!(search(&run).inventory().unwrap().mark(), before);
        }
    }
}

#[test]
fn the_cut_original_is_kept() {
    let run = kept(FILE, &[1]);
    write(&run.path().join(FILE[0]), CUT, 2);
    search(&run).repair(&Silent).unwrap();
    let mut aside = fs::read_dir(run.path().join("out/.slurmline-torn")).unwrap();
    let original = aside.next().unwrap().unwrap().path().join("ckpt.pt");
    assert_eq!(fs::read_to_string(original).unwrap(), CUT);
}

#[test]
fn a_complete_checkpoint_is_never_replaced_by_its_older_copy() {
    for names in [FILE, FILES, PIECES, DIRECTORY] {
        let run = kept(names, &[1]);
        save(&run, names, 2);
        search(&run)
            .last_good()
            .note_killed_while_writing()
            .unwrap();
        assert_resumes_from(&run, names, 2);
    }
}

#[test]
fn a_save_that_was_cut_between_two_files_is_undone_and_not_copied() {
    for names in [FILES, PIECES, DIRECTORY] {
        let run = kept(names, &[1, 2]);
        save(&run, &names[..1], 3);
        keep(&run);
        assert_resumes_from(&run, names, 2);
    }
}

#[test]
fn files_of_two_saves_that_are_both_newer_than_the_copy_are_undone() {
    let run = new_run();
    save(&run, &FILES[..1], 10);
    save(&run, &FILES[1..], 11);
    keep(&run);
    save(&run, &FILES[1..], 21);
    save(&run, &FILES[..1], 30);
    search(&run)
        .last_good()
        .note_killed_while_writing()
        .unwrap();
    search(&run).repair(&Silent).unwrap();
    assert_holds(run.path(), &FILES[..1], 10);
    assert_holds(run.path(), &FILES[1..], 11);
}

#[test]
fn a_file_that_not_every_save_writes_does_not_undo_a_save() {
    let run = new_run();
    write(&run.path().join("last.ckpt/config.json"), "{}", 1);
    save(&run, DIRECTORY, 1);
    keep(&run);
    save(&run, DIRECTORY, 2);
    assert_eq!(chosen(&run), "last.ckpt");
    keep(&run);

    // From now on the second file is left out. Two saves in a row show that.
    for step in [3, 4] {
        save(&run, &DIRECTORY[..1], step);
        keep(&run);
    }
    save(&run, &DIRECTORY[..1], 5);
    assert_resumes_from(&run, &DIRECTORY[..1], 5);
}

#[test]
fn a_file_that_was_old_when_it_was_first_copied_does_not_undo_a_save() {
    for [frozen, trained] in [
        ["last.ckpt/teacher.pt", "last.ckpt/student.pt"],
        ["teacher_last.pt", "student_last.pt"],
    ] {
        let run = new_run();
        save(&run, &[frozen], 1);
        save(&run, &[trained], 1000);
        keep(&run);
        save(&run, &[trained], 2000);
        assert_resumes_from(&run, &[trained], 2000);
    }
}

#[test]
fn ranks_that_end_a_save_in_another_order_do_not_undo_it() {
    let ranks = ["ckpt_rank0.pt", "ckpt_rank1.pt"];
    let run = new_run();
    save(&run, &ranks[..1], 10);
    save(&run, &ranks[1..], 11);
    keep(&run);
    save(&run, &ranks[1..], 600);
    save(&run, &ranks[..1], 605);
    let last_good = search(&run).last_good();
    last_good.note_killed_while_writing().unwrap();
    assert_resumes_from(&run, &ranks[..1], 605);
}

#[test]
fn a_shorter_file_of_an_unknown_format_is_cut_only_if_its_writer_was_killed() {
    let run = new_run();
    let path = run.path().join("ckpt.pt");
    write(&path, "all the weights", 1);
    keep(&run);
    write(&path, "all the", 2);
    keep(&run);
    assert_eq!(chosen(&run), "ckpt.pt");
    search(&run)
        .last_good()
        .note_killed_while_writing()
        .unwrap();
    search(&run).repair(&Silent).unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), "all the weights");
}

#[test]
fn the_later_of_the_copy_and_a_numbered_twin_is_restored() {
    for (twin_step, expected) in [(1, 2), (3, 3)] {
        for is_missing in [false, true] {
            let run = kept(&["checkpoint.pth"], &[2]);
            save(&run, &[&format!("checkpoint000{twin_step}.pth")], twin_step);
            write(&run.path().join("checkpoint.pth"), CUT, 4);
            if is_missing {
                fs::remove_file(run.path().join("checkpoint.pth")).unwrap();
            }
            assert_resumes_from(&run, &["checkpoint.pth"], expected);
        }
    }
}

#[test]
fn numbered_weights_do_not_take_the_place_of_the_whole_state() {
    let run = new_run();
    let path = run.path().join("checkpoint.pth");
    let state = COMPLETE.replace("weights", &"weights and optimizer ".repeat(5));
    write(&path, &state, 1);
    save(&run, &["1epoch.pth"], 2);
    keep(&run);
    write(&path, CUT, 3);
    search(&run).repair(&Silent).unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), state);
}

/// Cuts the second save of [`FILES`], and begins a restore that fails before its first rename.
fn begin_restore(run: &TempDir) {
    save(run, FILES, 2);
    write(&run.path().join(FILES[0]), CUT, 2);
    let obstacle = run.path().join(".slurmline-torn");
    fs::write(&obstacle, "").unwrap();
    search(run).repair(&Silent).unwrap_err();
    fs::remove_file(obstacle).unwrap();
}

#[test]
fn what_is_saved_after_a_failed_restore_is_not_replaced() {
    let run = kept(FILES, &[1]);
    begin_restore(&run);
    save(&run, FILES, 3);
    assert_resumes_from(&run, FILES, 3);
}

#[test]
fn a_restore_that_was_killed_between_its_renames_is_completed() {
    let run = kept(FILES, &[1]);
    begin_restore(&run);
    let temporary = run.path().join(format!(".tmp-{}", "0".repeat(32)));
    write(&temporary.join(FILES[0]), CUT, 3);
    fs::remove_file(run.path().join(FILES[0])).unwrap();
    assert_resumes_from(&run, FILES, 1);
    assert!(!temporary.exists());

    save(&run, FILES, 4);
    assert_resumes_from(&run, FILES, 4);
}

#[test]
fn what_the_user_removed_after_the_job_ended_stays_removed() {
    let run = kept(FILE, &[1]);
    search(&run).last_good().note_job_ended().unwrap();
    fs::remove_file(run.path().join(FILE[0])).unwrap();
    assert_eq!(chosen(&run), "");
    assert!(search(&run).repair(&Silent).unwrap().chosen().is_none());
    assert_eq!(copies(&run).len(), 0);
}

#[test]
fn numbered_incomplete_and_current_checkpoints_are_not_copied() {
    assert_eq!(copies(&kept(&["step_1.pt"], &[1])).len(), 0);
    let run = kept(FILE, &[1, 2]);
    let before = copies(&run);
    assert_eq!(before.len(), 1);
    keep(&run);
    write(&run.path().join(FILE[0]), CUT, 3);
    keep(&run);
    assert_eq!(copies(&run), before);
}

#[test]
fn a_copy_that_is_stopped_or_overtaken_leaves_the_old_one_and_nothing_else() {
    let run = kept(FILES, &[1]);
    let before = copies(&run);
    save(&run, FILES, 2);
    let last_good = search(&run).last_good();
    last_good.keep_latest(&|| true).unwrap_err();
    let step = Cell::new(3);
    let saves_meanwhile = || {
        save(&run, &FILES[..1], step.replace(step.get() + 1));
        false
    };
    last_good.keep_latest(&saves_meanwhile).unwrap_err();
    assert_eq!(copies(&run), before);
    assert_holds(&before[0].join("files"), FILES, 1);
}

#[test]
fn no_copy_is_made_that_would_take_the_room_of_the_next_save() {
    let run = new_run();
    let disk = rustix::fs::statvfs(run.path()).unwrap();
    let path = run.path().join("ckpt.pt");
    write(&path, "weights", 1);
    // The rest is a hole, which takes no room itself.
    let file = fs::File::options().write(true).open(path).unwrap();
    file.set_len(disk.f_bavail * disk.f_frsize / 4 * 3).unwrap();
    let error = search(&run).last_good().keep_latest(&|| true).unwrap_err();
    assert!(format!("{error:#}").contains("no room"), "{error:#}");
    assert_eq!(copies(&run).len(), 0);
}

#[test]
fn only_the_owner_can_read_a_copy_and_a_restored_file_has_its_old_mode() {
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let run = new_run();
    let path = run.path().join(FILE[0]);
    save(&run, FILE, 1);
    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    keep(&run);
    assert_eq!(mode(&copies(&run)[0]), 0o700);
    fs::remove_file(&path).unwrap();
    search(&run).repair(&Silent).unwrap();
    assert_eq!(mode(&path), 0o640);
}

#[test]
fn what_is_offered_is_copied_without_being_opened_again() {
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

    let run = new_run();
    save(&run, DIRECTORY, 1);
    let last_good = search(&run).last_good();
    let offered = last_good.offer(&search(&run).inventory().unwrap()).unwrap();
    let watcher = inotify::init(CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(&watcher, run.path().join("last.ckpt"), WatchFlags::OPEN).unwrap();
    assert!(!offered.is_being_overwritten());
    last_good.keep_offered(&offered, &|| false).unwrap();
    assert_holds(&copies(&run)[0].join("files"), DIRECTORY, 1);
    let events = rustix::io::read(&watcher, &mut [0; 1024]);
    assert_eq!(events, Err(rustix::io::Errno::AGAIN));
}

#[test]
fn what_was_not_loaded_is_kept_after_an_overwrite_or_a_rotation_and_is_put_back() {
    for (old, young) in [(FILES, FILES), (&["step_50.pt"], &["step_1.pt"])] {
        let run = new_run();
        save(&run, old, 50);
        let last_good = search(&run).last_good();
        let offered = last_good.offer(&search(&run).inventory().unwrap()).unwrap();
        last_good.keep_offered(&offered, &|| false).unwrap();
        save(&run, young, 60);
        if old != young {
            fs::remove_file(run.path().join(old[0])).unwrap();
        }
        let dir = run.path().join("slurmline/not-loaded/1.1");
        last_good.keep_not_loaded(&offered, &dir, true).unwrap();
        keep(&run);
        assert_holds(&dir, old, 50);
        assert_eq!(pending_put_back(run.path()).unwrap(), Some(dir));

        last_good.put_back(&Silent).unwrap();
        assert_eq!(chosen(&run), old[0]);
        assert_resumes_from(&run, old, 50);
        assert_eq!(pending_put_back(run.path()).unwrap(), None);
    }
}
