//! The JSON schema of a [`Layer`], made from the table of options.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Map;

use super::layer::Layer;
use super::spec::{Kind, Spec};

impl JsonSchema for Layer {
    fn schema_name() -> Cow<'static, str> {
        "Options".into()
    }

    fn json_schema(_generator: &mut SchemaGenerator) -> Schema {
        let mut properties = Map::new();
        for spec in Spec::all() {
            let mut schema = schema_of(spec.kind);
            schema.insert("description".into(), spec.help.trim().into());
            properties.insert(spec.key(), schema.into());
        }
        json_schema!({
            "description": "Options by their long flags. An empty string unsets any but a list.",
            "type": "object",
            "additionalProperties": false,
            "properties": properties,
        })
    }
}

fn schema_of(kind: Kind) -> Schema {
    match kind {
        Kind::Flag => json_schema!({"enum": [true, false, ""]}),
        Kind::Optional => json_schema!({"type": ["boolean", "string"]}),
        Kind::Count | Kind::Positive | Kind::Port | Kind::Nodes | Kind::Index => {
            json_schema!({"type": ["integer", "string"]})
        }
        Kind::Choice(choices) => {
            let mut allowed = choices.to_vec();
            allowed.push("");
            json_schema!({"enum": allowed})
        }
        Kind::Conventions => {
            json_schema!({"type": ["object", "string"], "additionalProperties": {"type": "object"}})
        }
        _ if kind.is_list() => json_schema!({"type": "array", "items": {"type": "string"}}),
        _ => json_schema!({"type": "string"}),
    }
}
