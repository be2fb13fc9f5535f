//! Which files a search opens, as inotify sees it.

use std::fs;
use std::mem::MaybeUninit;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{CWD, FileType, Mode};
use slurmline_checkpoint::{Conventions, Search};

use crate::fixture::{chosen, search, search_until, write};
use crate::samples::{layout, listing};

/// The names of the files in `dirs` that are opened during `work`.
fn opened(dirs: &[&Path], work: impl FnOnce()) -> String {
    let watcher = inotify::init(CreateFlags::NONBLOCK).unwrap();
    for dir in dirs {
        inotify::add_watch(&watcher, *dir, WatchFlags::OPEN).unwrap();
    }
    work();
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut reader = inotify::Reader::new(&watcher, &mut buffer);
    let mut names = Vec::new();
    while let Ok(event) = reader.next() {
        if !event.events().contains(ReadFlags::ISDIR) {
            names.push(event.file_name().unwrap().to_str().unwrap().to_owned());
        }
    }
    names.sort();
    names.dedup();
    names.join(" ")
}

#[test]
fn only_the_newest_checkpoints_are_opened_and_no_data() {
    let dir = layout("step_1.pt step_2.pt step_3.pt! data/0.pt");
    let data = dir.path().join("data");
    for index in 1..1500 {
        for dir in [dir.path(), &data] {
            fs::hard_link(data.join("0.pt"), dir.join(format!("{index:05}.pt"))).unwrap();
        }
        let hash = format!("{:x}.pt", 0x9e37_79b9_7f4a_7c15u64.wrapping_mul(index));
        fs::hard_link(data.join("0.pt"), dir.path().join(hash)).unwrap();
    }
    let names = opened(&[dir.path(), &data], || {
        assert_eq!(chosen(&dir), "step_2.pt")
    });
    assert_eq!(names, "step_2.pt step_3.pt");
}

#[test]
fn a_pipe_is_never_opened() {
    let dir = layout("checkpoint-1/trainer_state.json checkpoint-2/model.safetensors");
    for name in ["checkpoint-2/trainer_state.json", "last.pt", "latest"] {
        rustix::fs::mknodat(CWD, dir.path().join(name), FileType::Fifo, Mode::RWXU, 0).unwrap();
    }
    assert_eq!(chosen(&dir), "checkpoint-1");
}

#[test]
fn a_loadable_file_is_not_opened_again_until_it_changes() {
    let dir = layout(
        "slurmline/record.json o/checkpoint-5/{model.safetensors,trainer_state.json} o/last.pt",
    );
    let out = dir.path().join("o");
    let dirs = [out.as_path(), &out.join("checkpoint-5")];
    let search = search_until(&dir, "last.pt");
    let look = || {
        search.full_inventory().unwrap();
        search.finished().unwrap();
        let by_hand = Search::in_directory(out.clone(), Conventions::default());
        by_hand.inventory().unwrap();
    };
    let all = "last.pt model.safetensors trainer_state.json";
    assert_eq!(opened(&dirs, look), all);

    search
        .remember_loadable(&search.inventory().unwrap())
        .unwrap();
    assert_eq!(opened(&dirs, look), "");

    write(&out.join("last.pt"), "", 9000);
    assert_eq!(opened(&dirs, look), "last.pt");
    assert_eq!(chosen(&dir), "o/checkpoint-5");

    fs::write(dir.path().join("slurmline/checked.json"), "{damaged").unwrap();
    assert_eq!(opened(&dirs, look), all);
}

#[test]
fn nothing_is_stored_without_a_checkpoint() {
    let dir = layout("slurmline/record.json log.txt");
    let search = search(&dir);
    search
        .remember_loadable(&search.inventory().unwrap())
        .unwrap();
    assert_eq!(listing(&dir), "log.txt");
    assert_eq!(
        fs::read_dir(dir.path().join("slurmline")).unwrap().count(),
        1
    );
}
