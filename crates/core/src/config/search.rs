//! Which config files apply in a directory, and what they say together.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::built_in::built_in_profiles;
use super::file::{CARGO_MANIFEST, File};
use crate::convention::NamedConventions;
use crate::input::size;
use crate::options::Layer;
use crate::report::Reporter;
use crate::store::DEFAULT_RUN_ROOT;
use crate::units::Size;
use crate::{fail, files, paths, text, usage_error};

const PROJECT_FILE: &str = "slurmline.toml";
const SYSTEM_FILE: &str = "/etc/slurmline.toml";
const SYSTEM_FILE_VARIABLE: &str = "SLURMLINE_SYSTEM_CONFIG";
/// The user's file, inside the XDG config directory.
const USER_FILE: &str = "slurmline/config.toml";

/// Shared file systems that some clusters have, each with the usual run root on it.
const SITE_RUN_ROOTS: [(&str, &str); 2] = [
    ("/checkpoint", "$USER/experiments"),
    ("/storage/slurm", "$USER/runs"),
];
const SCRATCH_RUN_ROOT: &str = "$SCRATCH/runs";

/// Every config file that applies in one directory.
#[derive(Clone, Debug)]
pub struct Config {
    /// The root of the project that the directory belongs to.
    pub project: PathBuf,
    /// The files, lowest first.
    pub files: Vec<File>,
}

impl Config {
    /// About how much memory its options and profiles take.
    pub fn size(&self) -> usize {
        let mut size = 0;
        for file in &self.files {
            size += file.options.size();
            for (name, profile) in &file.profiles {
                size += size::parameter(name, "") + profile.size();
            }
        }
        size
    }

    /// Reads the files for a job in `cwd`. `named` is `--config`, which replaces the project's.
    ///
    /// `reporter` is warned of project files that are skipped.
    pub fn load(cwd: &Path, named: Option<&Path>, reporter: &dyn Reporter) -> Result<Self> {
        let mut config = Self {
            project: paths::project_root(cwd),
            files: Vec::new(),
        };
        for path in system_and_user_files() {
            if files::optional(fs_err::metadata(&path))?.is_some() {
                config.add(&path)?;
            }
        }
        if let Some(named) = named {
            let path = paths::absolute(&paths::text(named), &paths::current_dir()?);
            config.add(&path)?;
            return Ok(config);
        }
        for path in project_files(&config.project, cwd) {
            if is_trusted(&path, reporter)? {
                config.add(&path)?;
            }
        }
        Ok(config)
    }

    /// The first run root that the user can write in.
    pub fn run_root(&self) -> Result<PathBuf> {
        let roots = self.run_roots();
        if let Some(root) = roots.iter().find(|root| paths::writable(root)) {
            return Ok(root.clone());
        }
        let tried = text::short_list(roots.iter().map(|root| root.display()));
        fail!(
            "no run root is writable (tried: {tried})",
            hint = "give --run-dir DIR/%j, or set `run-roots` in slurmline.toml"
        )
    }

    /// The directories that may hold runs, best first.
    pub fn run_roots(&self) -> Vec<PathBuf> {
        for file in self.files.iter().rev() {
            if let Some(roots) = &file.run_roots {
                return expand_roots(roots, file.dir());
            }
        }
        expand_roots(&default_run_roots(), &self.project)
    }

    /// The most bytes that a snapshot may hold, if a file sets that.
    pub fn snapshot_max_size(&self) -> Option<Size> {
        let mut highest_first = self.files.iter().rev();
        highest_first.find_map(|file| file.snapshot_max_size)
    }

    /// The most files that a snapshot may hold, if a file sets that.
    pub fn snapshot_max_files(&self) -> Option<u64> {
        let mut highest_first = self.files.iter().rev();
        highest_first.find_map(|file| file.snapshot_max_files)
    }

    /// The `[convention.NAME]` tables outside profiles.
    pub fn conventions(&self) -> Result<NamedConventions> {
        Ok(self.options().parse()?.convention)
    }

    /// Adds the manifest of a Cargo package that is built from elsewhere in its workspace.
    pub(crate) fn add_manifest(&mut self, manifest: &Path, reporter: &dyn Reporter) -> Result<()> {
        let is_known = self.files.iter().any(|file| file.path == manifest);
        if !is_known && is_trusted(manifest, reporter)? {
            self.add(manifest)?;
        }
        Ok(())
    }

    /// The options that the files set outside profiles, combined.
    pub(crate) fn options(&self) -> Layer {
        let mut combined = Layer::default();
        for file in &self.files {
            combined.overlay(&file.options);
        }
        combined
    }

    /// The options of one profile, combined from every file that has a part of it. A built-in
    /// profile counts only if no file has its name.
    pub(crate) fn profile(&self, name: &str) -> Result<Layer> {
        let mut combined: Option<Layer> = None;
        for file in &self.files {
            if let Some(part) = file.profiles.get(name) {
                combined.get_or_insert_default().overlay(part);
            }
        }
        if let Some(profile) = combined {
            return Ok(profile);
        }
        let built_in = built_in_profiles()?;
        if let Some(profile) = built_in.get(name) {
            return Ok(profile.clone());
        }
        let own = self.files.iter().flat_map(|file| file.profiles.keys());
        let known = own.chain(built_in.keys()).map(String::as_str);
        let otherwise =
            format!("add [profile.{name}] to slurmline.toml; `cargo-slurm config` lists the files");
        let advice = text::suggest(name, known, &otherwise);
        let names: Vec<_> = built_in.keys().map(String::as_str).collect();
        let hint = format!("{advice} (built in: {})", names.join(", "));
        usage_error!("there is no profile `{name}`", hint = "{hint}")
    }

    /// Reads a file as the highest so far.
    fn add(&mut self, path: &Path) -> Result<()> {
        if let Some(file) = File::read(path)? {
            // `--config` may name the user's own file, whose `setup` lines must not run twice.
            self.files.retain(|earlier| earlier.path != file.path);
            self.files.push(file);
        }
        Ok(())
    }
}

fn system_and_user_files() -> Vec<PathBuf> {
    let system = paths::variable(SYSTEM_FILE_VARIABLE).unwrap_or_else(|| SYSTEM_FILE.to_owned());
    let mut paths = vec![PathBuf::from(system)];
    if let Some(config_home) = paths::config_home() {
        paths.push(config_home.join(USER_FILE));
    }
    paths
}

/// The files that may exist from the project's root down to `cwd`, lowest first.
fn project_files(project: &Path, cwd: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for dir in cwd.ancestors().take_while(|dir| dir.starts_with(project)) {
        paths.push(dir.join(PROJECT_FILE));
        paths.push(dir.join(CARGO_MANIFEST));
    }
    paths.reverse();
    paths
}

/// Whether `path` exists and belongs to the user or to root. Its `setup` lines run as the user.
fn is_trusted(path: &Path, reporter: &dyn Reporter) -> Result<bool> {
    let Some(metadata) = files::optional(fs_err::metadata(path))? else {
        return Ok(false);
    };
    let owner = metadata.uid();
    if owner == 0 || owner == rustix::process::geteuid().as_raw() {
        return Ok(true);
    }
    let has_settings = !path.ends_with(CARGO_MANIFEST) || matches!(File::read(path), Ok(Some(_)));
    if has_settings {
        reporter.warn(&format!(
            "skipping {}, which belongs to another user; name it with --config",
            path.display()
        ));
    }
    Ok(false)
}

fn default_run_roots() -> Vec<String> {
    let mut roots = Vec::new();
    for (file_system, root) in SITE_RUN_ROOTS {
        if Path::new(file_system).is_dir() {
            roots.push(format!("{file_system}/{root}"));
        }
    }
    roots.push(SCRATCH_RUN_ROOT.to_owned());
    roots.push(DEFAULT_RUN_ROOT.to_owned());
    roots
}

/// Makes `roots` absolute. One that uses a variable which is not set is left out.
fn expand_roots(roots: &[String], base: &Path) -> Vec<PathBuf> {
    let mut expanded = Vec::new();
    for root in roots {
        if let Some(root) = paths::expand_variables(root) {
            expanded.push(paths::absolute(&root, base));
        }
    }
    expanded
}
