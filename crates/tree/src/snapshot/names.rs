//! What the name of a file or directory in a project says about it.

use std::ffi::OsStr;

/// Directories of data and weights, which a job reads.
pub const INPUTS: &[&str] = &["data", "datasets", "weights"];

/// Directories that trainers write to.
pub const OUTPUTS: &[&str] = &[
    "checkpoints",
    "ckpt",
    "output",
    "outputs",
    "logs",
    "training-runs",
    "wandb",
    "multirun",
    "lightning_logs",
];

/// A directory with one of these in it is a Python or Conda environment.
pub const ENVIRONMENT_MARKERS: &[&str] = &["pyvenv.cfg", "conda-meta"];

/// A directory with one of these in it is a build directory or a cache.
pub const CACHE_MARKERS: &[&str] = &[".rustc_info.json", "CACHEDIR.TAG"];

/// Where Python keeps compiled code.
pub const PYTHON_CACHE: &str = "__pycache__";

const BULKY_EXTENSIONS: &[&str] = &["pth", "pkl", "ckpt", "png", "jpg", "jpeg"];

/// Whether trainers write to a directory of this name.
pub fn is_output(name: &OsStr) -> bool {
    OUTPUTS.iter().any(|output| name == *output)
}

/// Whether a file is Python or Rust code.
pub fn is_source(name: &str) -> bool {
    name.ends_with(".py") || name.ends_with(".rs")
}

/// Whether a file makes its directory a Python package or a Rust module.
pub fn is_package_marker(name: &str) -> bool {
    name == "__init__.py" || name == "mod.rs"
}

/// Whether a file is a shared library, such as a compiled Python extension.
pub fn is_shared_library(name: &str) -> bool {
    name.ends_with(".so") || name.contains(".so.")
}

/// Whether a file is called `core` or `core.PID`.
pub fn is_core_dump(name: &str) -> bool {
    match name.strip_prefix("core.") {
        Some(pid) => pid.parse::<u32>().is_ok(),
        None => name == "core",
    }
}

/// Whether a file holds weights or a picture.
pub fn is_bulky(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, extension)| BULKY_EXTENSIONS.contains(&extension))
}
