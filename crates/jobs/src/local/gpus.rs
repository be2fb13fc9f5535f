//! The GPUs that this machine shows.

use std::process::{Command, Stdio};

use slurmline_core::job::Shape;

/// The variable that limits a process to some of the GPUs.
pub const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

/// A GPU that this process may use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Gpu {
    /// What stands for it in [`VARIABLE`].
    pub name: String,
    /// The same for every way to name it: its UUID, or its name where nvidia-smi cannot tell.
    pub identity: String,
}

/// The names of the GPUs that this process may use, as [`VARIABLE`] takes them.
pub fn visible() -> Vec<String> {
    match std::env::var(VARIABLE) {
        Ok(list) => names_in(&list),
        Err(_) => indices(&installed_uuids()),
    }
}

/// Like [`visible`], with what is needed to share the GPUs with other processes.
pub(super) fn identified() -> Vec<Gpu> {
    let uuids = installed_uuids();
    let names = match std::env::var(VARIABLE) {
        Ok(list) => names_in(&list),
        Err(_) => indices(&uuids),
    };
    let mut gpus: Vec<Gpu> = Vec::new();
    for name in names {
        let identity = uuid_of(&name, &uuids).unwrap_or(&name).clone();
        if gpus.iter().all(|gpu| gpu.identity != identity) {
            gpus.push(Gpu { name, identity });
        }
    }
    gpus
}

/// The GPUs that a job needs when all its nodes are on this machine.
pub(crate) fn needed_by(shape: &Shape) -> usize {
    shape.nodes as usize * shape.gpus_per_node as usize
}

fn names_in(list: &str) -> Vec<String> {
    // CUDA stops reading at the first entry that is no device.
    let names = list
        .split(',')
        .map(str::trim)
        .take_while(|name| is_device(name));
    names.map(String::from).collect()
}

fn is_device(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_digit())
        || name.starts_with("GPU-")
        || name.starts_with("MIG-")
}

fn indices(uuids: &[String]) -> Vec<String> {
    (0..uuids.len()).map(|index| index.to_string()).collect()
}

/// CUDA takes an index, a UUID, or the start of a UUID.
fn uuid_of<'a>(name: &str, uuids: &'a [String]) -> Option<&'a String> {
    match name.parse::<usize>() {
        Ok(index) => uuids.get(index),
        Err(_) => uuids.iter().find(|uuid| uuid.starts_with(name)),
    }
}

/// The UUIDs of the GPUs that nvidia-smi lists, by index. Empty if it cannot be run.
fn installed_uuids() -> Vec<String> {
    let mut command = Command::new("nvidia-smi");
    command.arg("-L").stdin(Stdio::null()).stderr(Stdio::null());
    match command.output() {
        Ok(output) => uuids_in(&String::from_utf8_lossy(&output.stdout)),
        Err(_) => Vec::new(),
    }
}

/// Reads lines such as `GPU 0: NVIDIA A100 (UUID: GPU-5d5b)`. Those of MIG devices are indented.
fn uuids_in(listing: &str) -> Vec<String> {
    let mut uuids = Vec::new();
    for line in listing.lines().filter(|line| line.starts_with("GPU ")) {
        match line.rsplit_once("(UUID: ") {
            Some((_, uuid)) => uuids.push(uuid.trim_end_matches([')', ' ']).to_owned()),
            None => uuids.push(uuids.len().to_string()),
        }
    }
    uuids
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_list_ends_at_the_first_entry_that_is_no_device() {
        assert_eq!(names_in("2, GPU-a,MIG-b,-1,3"), ["2", "GPU-a", "MIG-b"]);
        assert!(names_in("").is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn an_index_and_the_start_of_a_uuid_name_the_same_gpu(
            model in "[ -~]{0,12}",
            uuid in "GPU-[0-9a-f]{8}-[0-9a-f]{4}",
        ) {
            let uuids = uuids_in(&format!(
                "GPU 0: x (UUID: GPU-x)\n  MIG 1g Device 0: (UUID: MIG-y)\n\
                 GPU 1: {model} (UUID: {uuid})\n"
            ));
            prop_assert_eq!(uuid_of("1", &uuids), Some(&uuid));
            prop_assert_eq!(uuid_of(&uuid[..8], &uuids), Some(&uuid));
            prop_assert_eq!(uuid_of("2", &uuids), None);
        }
    }
}
