//! Reading a number that a trainer has written, such as its validation loss.
//!
//! Trainers are killed in the middle of a line, and write JSON that is not quite JSON. So whatever
//! cannot be read is passed over, where a file that a person wrote would be refused.

mod json;
mod log;
mod series;
mod source;
mod table;

pub use series::Series;
pub use source::Metric;
