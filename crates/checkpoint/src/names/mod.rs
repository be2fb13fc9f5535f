//! What names say. Nothing here touches a file, and every name is in `conventions.toml`.

mod parse;
mod place;
mod rules;
mod sidecar;
mod table;

pub use parse::{Mask, Name, mask_numbers, mask_step};
pub use place::{Place, Tier};
pub use rules::{DirectoryKind, FileName, Rules, Selection};
pub use table::{Conventions, Extension};
pub use table::{has_marker_extension, may_be_written_once};
