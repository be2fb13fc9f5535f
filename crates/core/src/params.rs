//! The sweep parameters of one job.

use anyhow::Result;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::{fail, input, placeholder, usage_error};

/// Sweep parameters in the order in which they were given. Every value is a string.
pub type Params = Map<String, Value>;

/// The value of the parameter `name`.
pub fn get<'a>(params: &'a Params, name: &str) -> Option<&'a str> {
    params.get(name)?.as_str()
}

/// Fails if `{name}` could not be used as a parameter's placeholder.
pub fn check_name(name: &str) -> Result<()> {
    if !placeholder::is_name(name) {
        usage_error!(
            "`{name}` cannot name a parameter",
            hint = "use letters, digits and _ - . / + @"
        );
    }
    if placeholder::is_reserved(name) {
        usage_error!(
            "the parameter `{name}` has the name of a built-in placeholder",
            hint = "give it another name"
        );
    }
    Ok(())
}

/// A JSON value as the text of an argument. A number keeps its spelling.
pub fn value_as_typed(value: &RawValue) -> Result<String> {
    let text = input::as_typed(value);
    if text.contains('\0') {
        fail!(
            "a value holds a NUL byte, which no argument can",
            hint = "remove it"
        );
    }
    Ok(text)
}
