//! Reading text that people wrote: config files, lists, tables, records and job ids.
//!
//! Every input has a largest size. Byte-order marks and the kind of line ending make no difference.

mod decode;
mod json;
mod limits;
pub mod size;
mod text;

pub use json::{as_typed, members};
pub use limits::{
    Budget, CONFIG_LIMIT, ENTRY_LIMIT, MAX_JOBS, STREAM_LIMIT, TABLE_LIMIT, check_size,
};
pub use text::Input;
