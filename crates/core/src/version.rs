//! The version of the stored formats.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The format of records and run directories that this release writes, and the newest it reads.
pub const VERSION: u32 = 1;

/// The `version` key of a stored file. It is written as [`VERSION`]; reading a newer one fails.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, Serialize, PartialEq)]
#[serde(try_from = "u32", into = "u32")]
#[schemars(inline, extend("const" = VERSION))]
pub struct Version;

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            1..=VERSION => Ok(Self),
            _ => Err(format!(
                "format version {version} is not known to this release; upgrade slurmline"
            )),
        }
    }
}

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        VERSION
    }
}
