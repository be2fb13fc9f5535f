//! Telling a batch script from a command.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{directives, words};
use crate::input::Input;
use crate::job::JobSpec;
use crate::options::{Key, Layer};
use crate::placeholder;
use crate::report::{Reporter, Silent};

/// Slurm's default for the largest script.
const SCRIPT_LIMIT: u64 = 4 << 20;

/// The most bytes that are read to see whether a file has directives.
const HEADER_LIMIT: u64 = 64 << 10;

/// Reads each script once, however many jobs run it.
pub struct Scripts<'a> {
    reporter: &'a dyn Reporter,
    /// By working directory and file. `None` for what is no batch script.
    known: HashMap<(PathBuf, String), Option<Layer>>,
}

/// The text of the script that sbatch makes for `--wrap`.
pub fn wrapping(line: &str) -> String {
    format!("#!/bin/sh\n{line}\n")
}

/// The options that make a job of the script called `name`: its text and its directives.
pub fn options_of(text: &str, name: &str, cwd: &Path, reporter: &dyn Reporter) -> Result<Layer> {
    let text = text.replace("\r\n", "\n");
    let mut layer = directives::read(&text, name, cwd, reporter)?;
    layer.set(Key::Script, &text, cwd)?;
    Ok(layer)
}

/// Takes a job's script out of its `options`, with the directives that nothing has overridden, so
/// that a new command starts afresh.
pub fn forget(options: &mut Layer, cwd: &Path) {
    let text = options.take_text(Key::Script).unwrap_or_default();
    let old = directives::read(&text, "", cwd, &Silent).unwrap_or_default();
    for (name, value) in old.entries() {
        if options.entries().get(name) == Some(value) {
            options.remove_named(name);
        }
    }
}

impl<'a> Scripts<'a> {
    /// `reporter` is warned of directives that have no effect.
    pub fn new(reporter: &'a dyn Reporter) -> Self {
        Self {
            reporter,
            known: HashMap::new(),
        }
    }

    /// If the command is a batch script, puts its text and its directives below the job's options.
    pub fn adopt(&mut self, spec: &mut JobSpec) -> Result<()> {
        // That was settled when the job was first submitted.
        if spec.options.is_set(Key::Script) || spec.options.is_unset(Key::Script) {
            return Ok(());
        }
        let Some(program) = spec.command.first() else {
            return Ok(());
        };
        let program = placeholder::expand(program, |name| spec.param(name).map(str::to_owned));
        let key = (spec.cwd.clone(), program);
        if !self.known.contains_key(&key) {
            let layer = self.read(spec, &key.1)?;
            self.known.insert(key.clone(), layer);
        }
        if let Some(mut layer) = self.known[&key].clone() {
            layer.overlay(&spec.options);
            spec.options = layer;
        }
        Ok(())
    }

    fn read(&self, spec: &JobSpec, program: &str) -> Result<Option<Layer>> {
        let path = copy_of(spec, &spec.cwd.join(program));
        let text = if Path::new(program).ends_with("srun") {
            // Inside a task of ours it would wait for ever.
            wrapping(r#"exec srun "$@""#)
        } else if has_directives(&path) {
            Input::file(&path, SCRIPT_LIMIT)?.text
        } else {
            return Ok(None);
        };
        options_of(&text, program, &spec.cwd, self.reporter).map(Some)
    }
}

/// `path` in the job's snapshot, if it has one with that file.
fn copy_of(spec: &JobSpec, path: &Path) -> PathBuf {
    let snapshot = spec.snapshot.as_ref();
    let copy = snapshot.and_then(|it| Some(it.path.join(path.strip_prefix(&it.source).ok()?)));
    copy.filter(|copy| copy.is_file())
        .unwrap_or(path.to_owned())
}

/// Whether the file has `#SBATCH` lines.
pub fn has_directives(path: &Path) -> bool {
    // Opening a pipe would block.
    let Some(Ok(file)) = path.is_file().then(|| std::fs::File::open(path)) else {
        return false;
    };
    let mut head = Vec::new();
    let _ = file.take(HEADER_LIMIT).read_to_end(&mut head);
    // The file may be a program, or be cut inside a character. A NUL is half of one in UTF-16.
    head.retain(|byte| (1..128).contains(byte));
    let head = String::from_utf8_lossy(&head);
    words::directive_lines(&head).next().is_some()
}
