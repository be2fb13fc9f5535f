//! The smallest files that pass for each format, and directories that are built from them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use tempfile::TempDir;

/// One thing that a trainer does.
#[derive(Clone, Debug)]
pub enum Write {
    /// It writes a file. `@` at the start of the contents stands for the directory.
    File(String, Vec<u8>),
    /// It makes a link.
    Link(String, String),
    /// It trains for ten minutes. All else takes a second.
    Train,
}

pub fn file(name: impl Into<String>, contents: impl AsRef<[u8]>) -> Write {
    Write::File(name.into(), contents.as_ref().to_vec())
}

pub fn link(name: &str, target: impl Into<String>) -> Write {
    Write::Link(name.into(), target.into())
}

/// Files in `dir`, or at the top if that is empty, each with contents that suit its extension.
/// `names` are separated by spaces.
pub fn files(dir: &str, names: &str) -> Vec<Write> {
    let paths = names
        .split_whitespace()
        .map(|name| Path::new(dir).join(name));
    let paths = paths.map(|path| path.display().to_string());
    paths.map(|path| file(&path, contents_for(&path))).collect()
}

/// Whether a cut in a file of this name can be proven.
pub fn shows_cuts(name: &str) -> bool {
    let contents = contents_for(name);
    contents != OPAQUE && contents != JSON
}

const OPAQUE: &[u8] = b"\x00\x02\x9f\x29 opaque";
const JSON: &[u8] = br#"{"log": [{"loss": NaN, "best": -Infinity, "text": "}]\"}"}]}"#;
pub const PICKLE: &[u8] = b"\x80\x02}q\x00X\x01\x00\x00\x00aq\x01K\x01s.";

fn contents_for(name: &str) -> Vec<u8> {
    match name.rsplit('.').next().unwrap() {
        "pt" | "pth" | "tar" | "ckpt" | "bin" | "torch" => torch(2, 2),
        "keras" | "zip" | "npz" => zip(&[("config.json", b"{}"), ("policy.pth", &torch(1, 1))]),
        "pkl" | "metadata" => PICKLE.to_vec(),
        "safetensors" => safetensors(),
        "h5" => hdf5(),
        "json" => JSON.to_vec(),
        _ => OPAQUE.to_vec(),
    }
}

/// A zip archive with no compression and no checksums.
pub fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let (mut archive, mut list) = (Vec::new(), Vec::new());
    for (name, contents) in entries {
        let size = (contents.len() as u32).to_le_bytes();
        let name_length = (name.len() as u16).to_le_bytes();
        let fields = [&[0; 14][..], &size, &size, &name_length, &[0; 2]].concat();
        let offset = (archive.len() as u32).to_le_bytes();
        let name = name.as_bytes();
        list.extend([b"PK\x01\x02\0\0", &fields[..], &[0; 10], &offset, name].concat());
        archive.extend([b"PK\x03\x04", &fields[..], name, contents].concat());
    }
    let count = (entries.len() as u16).to_le_bytes();
    let length = (list.len() as u32).to_le_bytes();
    let offset = (archive.len() as u32).to_le_bytes();
    let end = [
        &b"PK\x05\x06\0\0\0\0"[..],
        &count,
        &count,
        &length,
        &offset,
        &[0; 2],
    ]
    .concat();
    [archive, list, end].concat()
}

/// A pickle that refers to so many storages of two floats, as torch does.
fn torch_pickle(storages: u8) -> Vec<u8> {
    let mut pickle = b"\x80\x02]".to_vec();
    for key in 0..storages {
        pickle.extend(b"(X\x07\0\0\0storage");
        // After the first, the type comes from the memo.
        let kind: &[u8] = if key == 0 {
            b"ctorch\nFloatStorage\nq\x05"
        } else {
            b"h\x05"
        };
        pickle.extend(
            [
                kind,
                b"X\x01\0\0\0",
                &[b'0' + key],
                b"X\x03\0\0\0cpuK\x02tQa",
            ]
            .concat(),
        );
    }
    pickle.push(b'.');
    pickle
}

/// What `torch.save` leaves if it ends after `written` of its `storages`.
pub fn torch(storages: u8, written: u8) -> Vec<u8> {
    let pickle = torch_pickle(storages);
    let names: Vec<_> = (0..written).map(|key| format!("a/data/{key}")).collect();
    let mut entries = vec![("a/data.pkl", pickle.as_slice())];
    entries.extend(names.iter().map(|name| (name.as_str(), &[1u8; 8][..])));
    entries.push(("a/version", b"3\n"));
    zip(&entries)
}

/// Torch's format from before zip archives.
pub fn legacy_torch() -> Vec<u8> {
    let magic = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
    let storage = [2u64.to_le_bytes(), [1; 8]].concat();
    let pickles = [magic, PICKLE, PICKLE, &torch_pickle(2), PICKLE];
    [pickles.concat(), storage.repeat(2)].concat()
}

pub fn safetensors() -> Vec<u8> {
    let header = br#"{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}"#;
    [&(header.len() as u64).to_le_bytes()[..], header, &[1; 4]].concat()
}

pub fn hdf5() -> Vec<u8> {
    let mut bytes = b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08".to_vec();
    bytes.resize(40, 0);
    bytes.extend(600u64.to_le_bytes());
    bytes.resize(600, 0);
    bytes
}

/// A directory in which `writes` have happened.
pub fn build(writes: &[Write]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let mut second = 1000;
    for write in writes {
        second += 1;
        let (Write::File(name, _) | Write::Link(name, _)) = write else {
            second += 600;
            continue;
        };
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if path.is_symlink() {
            fs::remove_file(&path).unwrap();
        }
        match write {
            Write::Link(_, target) => symlink(target, &path).unwrap(),
            Write::File(_, contents) => match contents.strip_prefix(b"@") {
                Some(rest) => {
                    let dir = dir.path().as_os_str().as_encoded_bytes();
                    fs::write(&path, [dir, rest].concat()).unwrap();
                }
                None => fs::write(&path, contents).unwrap(),
            },
            Write::Train => {}
        }
        for path in path.ancestors().take_while(|path| *path != dir.path()) {
            set_time(path, second);
        }
    }
    dir
}

fn set_time(path: &Path, second: i64) {
    let time = Timespec {
        tv_sec: second,
        tv_nsec: 0,
    };
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).unwrap();
}

/// A directory from a short text: words are files, `|` is training, `A->B` is a link, `A=>TEXT`
/// has these contents, `A!` is cut, and `DIR/{A,B}` are files in a directory.
pub fn layout(text: &str) -> TempDir {
    build(&writes(text))
}

/// What [`layout`] does.
pub fn writes(text: &str) -> Vec<Write> {
    let mut writes = Vec::new();
    for word in text.split_whitespace() {
        if word == "|" {
            writes.push(Write::Train);
        } else if let Some((name, target)) = word.split_once("->") {
            writes.push(link(name, target));
        } else if let Some((name, contents)) = word.split_once("=>") {
            writes.push(file(name, contents));
        } else if let Some(name) = word.strip_suffix('!') {
            writes.push(file(name, &contents_for(name)[..10]));
        } else if let Some((dir, names)) = word.split_once("/{") {
            writes.extend(files(dir, &names.replace([',', '}'], " ")));
        } else {
            writes.extend(files("", word));
        }
    }
    writes
}

/// The paths of the files and links below `dir`, without ours, sorted and joined by spaces.
pub fn listing(dir: &TempDir) -> String {
    let mut names = Vec::new();
    for entry in walkdir::WalkDir::new(dir).sort_by_file_name() {
        let entry = entry.unwrap();
        let relative = entry.path().strip_prefix(dir).unwrap();
        if !entry.file_type().is_dir() && !relative.starts_with("slurmline") {
            names.push(relative.display().to_string());
        }
    }
    names.join(" ")
}
