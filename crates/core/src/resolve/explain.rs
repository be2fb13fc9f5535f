//! Saying which config file or profile each option comes from.

use anyhow::Result;
use serde_json::Value;

use crate::config::Config;
use crate::options::{Layer, Options};

/// What is in force before any flag or record is added.
#[derive(Debug)]
pub struct Explanation {
    /// The options, parsed.
    pub options: Options,
    /// Those that are set, each with where it comes from.
    pub explained: Vec<ExplainedOption>,
}

/// One option of an [`Explanation`].
#[derive(Debug)]
pub struct ExplainedOption {
    /// Its long flag.
    pub name: String,
    /// Its value, as a record would hold it.
    pub value: Value,
    /// The file or profile that set it. A list may have several, lowest first.
    pub sources: Vec<String>,
}

/// The options of one file, outside its profiles or in one of them, or of a built-in profile.
struct Source {
    label: String,
    options: Layer,
}

/// The options that `config` sets when these `profiles` are chosen, each with where it comes from.
pub fn explain(config: &Config, profiles: &[String]) -> Result<Explanation> {
    let mut chosen = Layer::default();
    for name in profiles {
        chosen.overlay(&config.profile(name)?);
    }
    let mut in_force = config.options();
    in_force.overlay(&chosen);

    let sources = sources(config, profiles)?;
    let mut explained = Vec::new();
    for (name, value) in in_force.entries() {
        if value == "" {
            continue;
        }
        let mut labels = Vec::new();
        for source in &sources {
            if source.contributes(name, value) {
                if !value.is_array() {
                    labels.clear();
                }
                labels.push(source.label.clone());
            }
        }
        explained.push(ExplainedOption {
            name: name.clone(),
            value: value.clone(),
            sources: labels,
        });
    }
    Ok(Explanation {
        options: in_force.parse()?,
        explained,
    })
}

/// Every source, lowest first.
fn sources(config: &Config, profiles: &[String]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for file in &config.files {
        sources.push(Source {
            label: file.path.display().to_string(),
            options: file.options.clone(),
        });
    }
    for name in profiles {
        let mut is_in_a_file = false;
        for file in &config.files {
            if let Some(options) = file.profiles.get(name) {
                is_in_a_file = true;
                sources.push(Source {
                    label: format!("profile {name} in {}", file.path.display()),
                    options: options.clone(),
                });
            }
        }
        if !is_in_a_file {
            sources.push(Source {
                label: format!("built-in profile {name}"),
                options: config.profile(name)?,
            });
        }
    }
    Ok(sources)
}

impl Source {
    /// Whether it gives the option `name` this value, or an item of it.
    fn contributes(&self, name: &str, value: &Value) -> bool {
        let Some(own) = self.options.entries().get(name) else {
            return false;
        };
        if let (Value::Array(own_items), Value::Array(items)) = (own, value)
            && own_items.iter().any(|item| items.contains(item))
        {
            return true;
        }
        own == value
    }
}
