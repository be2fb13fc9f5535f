//! Conventions that a user wrote.

use std::path::Path;

use slurmline_checkpoint::{Role, Search, WatchList};
use slurmline_core::options::Options;
use tempfile::TempDir;

use crate::samples::layout;

fn search(dir: &TempDir, conventions: &str) -> Search {
    let options: Options = toml::from_str(conventions).unwrap();
    Search::new(dir.path(), &options).unwrap()
}

fn chosen(conventions: &str, text: &str) -> String {
    let dir = layout(text);
    let inventory = search(&dir, conventions).inventory().unwrap();
    let path = inventory.chosen().map(|one| one.path.strip_prefix(&dir));
    path.map(|path| path.unwrap().display().to_string())
        .unwrap_or_default()
}

#[test]
fn files_have_their_parts_their_pointer_and_their_order() {
    let mine = r#"[convention.mine]
        files = ["dump{step}x#.dat"]
        requires = ["aux{step}.dat"]
        pointer = "CURRENT"
        pointer-holds = "step"
        pointer-commits = "if-present""#;
    let whole = "dump10x1.dat aux10.dat dump9x2.dat aux9.dat";
    assert_eq!(chosen(mine, whole), "dump10x1.dat");
    assert_eq!(
        chosen(mine, &format!("{whole} dump11x1.dat")),
        "dump10x1.dat"
    );
    assert_eq!(chosen(mine, &format!("CURRENT=>9 {whole}")), "dump9x2.dat");
    assert_eq!(chosen("", whole), "");

    let by_time = "[convention.mine]\nfiles = ['s_*.dat']\norder = 'time'";
    assert_eq!(chosen(by_time, "s_b9.dat s_a1.dat"), "s_a1.dat");
}

#[test]
fn directories_are_complete_by_their_own_last_file() {
    let mine = "[convention.mine]\ndirectories = ['samples_{step}']\nwritten-last = ['DONE']";
    let text = "samples_9/x.dat samples_9/DONE=> samples_10/x.dat";
    assert_eq!(chosen(mine, text), "samples_9");
}

#[test]
fn an_entry_replaces_the_built_in_one_of_its_name_and_can_hide_files() {
    let text = "checkpoint-5/{config.json,model.safetensors}";
    assert_eq!(chosen("", text), "");
    let replaced = "[convention.transformers]\ndirectories = ['checkpoint-{step}']";
    assert_eq!(chosen(replaced, text), "checkpoint-5");
    let hiding = "[convention.mine]\nignore = ['teacher*']";
    assert_eq!(
        chosen(hiding, "a_1.pt teacher/last.pt teacher_2.pt"),
        "a_1.pt"
    );
}

#[test]
fn they_reach_the_nodes_in_the_watch_list() {
    let dir = layout("");
    let search = search(&dir, "[convention.mine]\nfiles = ['dump{step}.dat']");
    let list = WatchList::new(dir.path(), None, &search.inventory().unwrap());
    let sent: WatchList = serde_json::from_str(&serde_json::to_string(&list).unwrap()).unwrap();
    let file = |name| sent.classifier().unwrap().file(Path::new(name)).unwrap();
    assert_eq!(file("dump9.dat").role, Role::Named);
    assert_eq!(file("dump9.dat").slot, file("dump10.dat").slot);
}
