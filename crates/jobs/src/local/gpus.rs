//! The GPUs that this machine shows.

use std::process::{Command, Stdio};

pub const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

/// Their names as `CUDA_VISIBLE_DEVICES` takes them.
pub fn visible() -> Vec<String> {
    if let Ok(list) = std::env::var(VARIABLE) {
        // CUDA stops reading at the first entry that is no device.
        let is_device = |name: &&str| {
            name.starts_with(|c: char| c.is_ascii_digit())
                || name.starts_with("GPU-")
                || name.starts_with("MIG-")
        };
        return list
            .split(',')
            .map(str::trim)
            .take_while(is_device)
            .map(String::from)
            .collect();
    }
    let listing = Command::new("nvidia-smi")
        .arg("-L")
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .output();
    let listing = listing
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    (0..listing
        .lines()
        .filter(|line| line.starts_with("GPU "))
        .count())
        .map(|index| index.to_string())
        .collect()
}
