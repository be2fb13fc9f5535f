//! The options in force for a job, with their types.

use anyhow::Result;

use super::shape::Shape;
use crate::options::{Layer, Options, RunDirPattern};

/// All the options in force for a job. The jobs of a sweep share one.
#[derive(Debug)]
pub struct Settings {
    /// The options, parsed.
    pub options: Options,
    /// The numbers of nodes, tasks, GPUs and CPUs that they amount to.
    pub shape: Shape,
    /// The pattern of the run directory.
    pub run_dir: RunDirPattern,
    /// The long flags of the options from a config file which not everyone may read.
    pub(crate) private: Vec<String>,
    layer: Layer,
}

impl Settings {
    /// Parses combined layers, and checks that their options agree with each other.
    pub fn new(layer: Layer) -> Result<Self> {
        let options = layer.parse()?;
        Ok(Self {
            shape: Shape::of(&options)?,
            run_dir: options.run_dir.clone().unwrap_or_default(),
            options,
            private: Vec::new(),
            layer,
        })
    }

    /// How many processes we start. A batch script is one, and starts its tasks itself.
    pub fn task_count(&self) -> u32 {
        match self.options.script {
            Some(_) => 1,
            None => self.shape.tasks(),
        }
    }

    /// The options as they were written, which is how a record holds them.
    pub fn layer(&self) -> &Layer {
        &self.layer
    }
}
