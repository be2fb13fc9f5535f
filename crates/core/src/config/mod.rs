//! Config files: finding those that apply in a directory, and reading them.

mod file;
mod search;

pub use file::File;
pub use search::Config;
