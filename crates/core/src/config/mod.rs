//! Config files: finding those that apply in a directory, and reading them.

mod built_in;
mod file;
mod search;

pub use built_in::built_in_profiles;
pub use file::File;
pub use search::Config;
