//! Reading text that people wrote: config files, lists, tables, records and job ids.
//!
//! Every input has a largest size. Byte-order marks and the kind of line ending make no difference.

mod decode;
mod json;
mod limits;
mod text;

pub use json::{as_typed, members};
pub use limits::{CONFIG_LIMIT, MAX_JOBS, STREAM_LIMIT, TABLE_LIMIT};
pub use text::Input;
