//! Slurm's lists of generic resources, as in `--gres`.

use crate::units::digits;

/// The number of GPUs in a list such as `gpu:a100:2,VRAM:12GB`, if it names any.
pub fn gpus_in_gres(gres: &str) -> Option<u32> {
    let counts = gres.split(',').filter_map(gpus_in_item);
    counts.reduce(u32::saturating_add)
}

/// The sum of the counts in `[TYPE:]N,...`. `None` if it is no such list.
pub fn gpu_count(list: &str) -> Option<u32> {
    let count = |item: &str| digits::<u16>(item.rsplit(':').next()?).map(u32::from);
    list.split(',').map(count).sum()
}

fn gpus_in_item(item: &str) -> Option<u32> {
    // Slurm prints the items with one of these prefixes, depending on its version.
    let item = item.trim_start_matches("gres:").trim_start_matches("gres/");
    if item.split(':').next() != Some("gpu") {
        return None;
    }
    let count = item.rsplit(':').next().and_then(digits);
    Some(count.unwrap_or(1))
}
