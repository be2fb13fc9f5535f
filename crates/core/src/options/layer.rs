//! The options that one source set, and how the options of two sources combine.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::check::stored_form;
use super::gres::gpus_in_gres;
use super::implied::lift_gpu_options;
use super::passed::PASSED;
use super::run_dir::RunDirPattern;
use super::slurm_values::Switch;
use super::spec::{Kind, Spec};
use super::table::{Key, Options};
use crate::input::size;
use crate::text::suggest;
use crate::usage_error;

/// Ways to ask for the same thing. A layer that uses one way replaces a lower layer's use of any.
const ALTERNATIVES: &[&[Key]] = &[
    &[Key::Mem, Key::MemPerGpu, Key::MemPerCpu],
    &[Key::CpusPerTask, Key::CpusPerGpu],
    &[Key::Bin, Key::Example],
    &[Key::Finished, Key::Until],
];

/// The same for GPUs, along with a `--gres` that has some.
const GPU_REQUESTS: [Key; 3] = [Key::GpusPerNode, Key::Gpus, Key::GpusPerTask];

/// The options that one source set: the flags, a profile, a record or a config file.
///
/// Values keep their spelling and their order, since records show them. An empty value unsets what
/// a lower layer set. Clones are cheap: they share their contents until one of them is changed.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
pub struct Layer(Arc<Map<String, Value>>);

impl Layer {
    /// Whether the layer neither sets nor unsets anything.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// About how much memory it takes once it is not shared.
    pub fn size(&self) -> usize {
        size::object(&self.0)
    }

    /// Whether the option has a value here, even if that is `false`.
    pub fn is_set(&self, key: Key) -> bool {
        self.value(key).is_some()
    }

    /// The value of an option that is a text or a path.
    pub fn text(&self, key: Key) -> Option<&str> {
        self.value(key)?.as_str()
    }

    /// The value of `--array-index`.
    pub fn array_index(&self) -> Option<u32> {
        self.value(Key::ArrayIndex)?.as_u64()?.try_into().ok()
    }

    /// The value of `--run-dir`.
    pub fn run_dir(&self) -> Option<RunDirPattern> {
        let text = self.text(Key::RunDir)?;
        Some(RunDirPattern(text.to_owned()))
    }

    /// All the options, with their types.
    pub fn parse(&self) -> Result<Options> {
        let mut values = Map::clone(&self.0);
        values.retain(|_, value| !is_unset(value));
        lift_gpu_options(&mut values)?;
        let mut passed = BTreeMap::new();
        for (name, value) in &values {
            if PASSED.iter().any(|spec| spec.has_key(name)) {
                passed.insert(name.clone(), Switch::deserialize(value)?);
            }
        }
        let mut options: Options = serde_json::from_value(Value::Object(values))?;
        options.passed = passed;
        options.omits_task_count = self.is_unset(Key::NtasksPerNode);
        options.apply_implied();
        Ok(options)
    }

    /// Whether the option has an empty value here, which unsets it.
    pub fn is_unset(&self, key: Key) -> bool {
        self.entry(key).is_some_and(|(_, value)| is_unset(value))
    }

    /// Sets an option to `text`, which is checked as if it followed the flag.
    ///
    /// Relative paths start at `base`. After an error the layer is unchanged.
    pub fn set(&mut self, key: Key, text: &str, base: &Path) -> Result<()> {
        let value = checked(key.spec(), &text.into(), base)?;
        self.insert(key, value);
        Ok(())
    }

    /// Like [`set`](Self::set), for an option that can be given several times.
    pub fn set_list(&mut self, key: Key, items: &[String], base: &Path) -> Result<()> {
        let value = checked(key.spec(), &items.into(), base)?;
        self.insert(key, value);
        Ok(())
    }

    /// Sets `--run-dir`.
    pub fn set_run_dir(&mut self, pattern: RunDirPattern) {
        self.insert(Key::RunDir, pattern.0.into());
    }

    /// Makes this layer unset what lower layers give the option.
    pub fn unset(&mut self, key: Key) {
        self.insert(key, "".into());
    }

    /// Makes this layer say nothing about the option.
    pub fn remove(&mut self, key: Key) {
        self.take(key);
    }

    /// Removes an option that is a text or a path, and returns it. It is empty if it was unset.
    pub fn take_text(&mut self, key: Key) -> Option<String> {
        match self.take(key)? {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    /// Puts `higher` on top of this layer.
    pub fn overlay(&mut self, higher: &Self) {
        self.remove_alternatives_to(higher);
        for (name, value) in higher.entries() {
            let entries = self.entries_mut();
            match (entries.get_mut(name), value) {
                // An empty list is not merged: it unsets the lower one.
                (Some(Value::Array(list)), Value::Array(items)) if !items.is_empty() => {
                    merge_lists(kind_of(name), list, items);
                }
                (Some(Value::Object(tables)), Value::Object(added)) => tables.extend(added.clone()),
                _ => {
                    entries.insert(name.clone(), value.clone());
                }
            }
        }
    }

    /// Puts layers, lowest first, on top of the options of a record, which may hold them already.
    ///
    /// A record holds the flags and profiles of the stages that it came through, and users give the
    /// same ones again when they resume or resubmit it. So where a list such as `setup` already
    /// ends with the first items that `higher` adds, those items are not added a second time.
    pub fn overlay_on_record(&mut self, higher: &[&Self]) {
        let mut added = Self::default();
        for layer in higher {
            added.overlay(layer);
        }
        for (name, value) in added.entries() {
            if let Value::Array(items) = value
                && kind_of(name) == Some(Kind::Sequence)
                && let Some(Value::Array(list)) = self.entries_mut().get_mut(name)
            {
                list.truncate(list.len() - overlap(list, items));
            }
        }
        for layer in higher {
            self.overlay(layer);
        }
    }

    /// Checks and adds an option that a user wrote, under any of its names.
    pub(crate) fn add_written(&mut self, name: &str, value: &Value, base: &Path) -> Result<()> {
        let Some(spec) = Spec::find(name) else {
            let keys: Vec<_> = Spec::all().map(Spec::key).collect();
            let keys = keys.iter().map(String::as_str);
            let hint = suggest(name, keys, "keys are slurm-submit's long flags");
            usage_error!("unknown option `{name}`", hint = "{hint}");
        };
        let key = spec.key();
        let value = checked(spec, value, base)?;
        if self.0.get(&key).is_some_and(|earlier| *earlier != value) {
            usage_error!("`{name}` sets `{key}` a second time", hint = "keep one");
        }
        self.entries_mut().insert(key, value);
        Ok(())
    }

    /// Makes this layer say nothing about the option with this long flag.
    pub fn remove_named(&mut self, name: &str) {
        self.entries_mut().shift_remove(name);
    }

    /// This layer without the options that have these long flags.
    pub(crate) fn without(&self, names: &[String]) -> Self {
        let mut layer = self.clone();
        if names.iter().any(|name| self.0.contains_key(name)) {
            layer.entries_mut().retain(|name, _| !names.contains(name));
        }
        layer
    }

    /// Undoes [`without`](Self::without) of the layer `whole`, and keeps later changes.
    pub(crate) fn completed(&self, names: &[String], whole: &Self) -> Self {
        let mut layer = whole.clone();
        let entries = layer.entries_mut();
        entries.retain(|name, _| names.contains(name) || self.0.contains_key(name));
        entries.extend(Map::clone(&self.0));
        layer
    }

    /// The values by long flag, with the empty ones.
    pub(crate) fn entries(&self) -> &Map<String, Value> {
        &self.0
    }

    /// Stores a value that needs no check.
    pub(super) fn insert(&mut self, key: Key, value: Value) {
        self.entries_mut().insert(key.spec().key(), value);
    }

    fn entries_mut(&mut self) -> &mut Map<String, Value> {
        Arc::make_mut(&mut self.0)
    }

    /// A layer has few entries, so comparing them all is faster than building the key's name.
    fn entry(&self, key: Key) -> Option<(&String, &Value)> {
        self.0.iter().find(|(name, _)| key.spec().has_key(name))
    }

    fn value(&self, key: Key) -> Option<&Value> {
        let (_, value) = self.entry(key)?;
        if is_unset(value) { None } else { Some(value) }
    }

    fn take(&mut self, key: Key) -> Option<Value> {
        // Looking first keeps the contents shared when there is nothing to remove.
        let name = self.entry(key)?.0.clone();
        self.entries_mut().shift_remove(&name)
    }

    fn remove_alternatives_to(&mut self, higher: &Self) {
        for alternatives in ALTERNATIVES {
            if alternatives.iter().any(|key| higher.is_set(*key)) {
                for key in *alternatives {
                    self.remove(*key);
                }
            }
        }
        let has_gres = higher.text(Key::Gres).and_then(gpus_in_gres).is_some();
        if has_gres || GPU_REQUESTS.iter().any(|key| higher.is_set(*key)) {
            self.remove_gpu_requests(higher);
        }
        if higher.is_set(Key::Signal) {
            self.remove(Key::Warn);
            self.remove(Key::WarnSignal);
        }
        for (one, other) in [("requeue", "no-requeue"), ("no-requeue", "requeue")] {
            if higher.0.contains_key(one) && self.0.contains_key(other) {
                self.entries_mut().shift_remove(other);
            }
        }
    }

    fn remove_gpu_requests(&mut self, higher: &Self) {
        // Those that `higher` has keep their places, since records show the order.
        for key in GPU_REQUESTS.into_iter().filter(|key| !higher.is_set(*key)) {
            self.remove(key);
        }
        if let Some(gres) = self.text(Key::Gres)
            && gpus_in_gres(gres).is_some()
        {
            let others = gres.split(',').filter(|item| gpus_in_gres(item).is_none());
            self.insert(Key::Gres, Vec::from_iter(others).join(",").into());
        }
    }
}

fn checked(spec: &Spec, value: &Value, base: &Path) -> Result<Value> {
    if spec.kind == Kind::Conventions {
        // There is no flag to name, and the error names the table.
        return stored_form(spec.kind, value, base);
    }
    stored_form(spec.kind, value, base).with_context(|| format!("invalid --{}", spec.key()))
}

fn is_unset(value: &Value) -> bool {
    value == ""
}

/// `None` for an option of a later release, which a stored record may hold.
fn kind_of(name: &str) -> Option<Kind> {
    Spec::find(name).map(|spec| spec.kind)
}

/// Adds the items of a higher layer to the `list` of a lower one.
fn merge_lists(kind: Option<Kind>, list: &mut Vec<Value>, items: &[Value]) {
    match kind {
        Some(Kind::Sequence) => {}
        Some(Kind::Arguments) => list.clear(),
        Some(Kind::Variables | Kind::NamedPaths) => {
            list.retain(|old| !items.iter().any(|new| pair_name(new) == pair_name(old)));
        }
        _ => {
            let new_items = items.iter().filter(|item| !list.contains(item));
            let new_items: Vec<_> = new_items.cloned().collect();
            list.extend(new_items);
            return;
        }
    }
    list.extend_from_slice(items);
}

fn pair_name(pair: &Value) -> Option<&str> {
    pair.as_str()?.split('=').next()
}

/// The largest number of items with which `first` ends and `second` starts.
fn overlap(first: &[Value], second: &[Value]) -> usize {
    let mut length = second.len();
    while !first.ends_with(&second[..length]) {
        length -= 1;
    }
    length
}

#[cfg(test)]
mod tests;
