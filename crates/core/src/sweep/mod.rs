//! Sweeps: named lists of values, and the jobs that they multiply into.
//!
//! An **axis** is one parameter with its values. A **factor** is a list of rows of parameters: one
//! axis, several zipped axes, or a table. A sweep has a job for each way to pick one row from every
//! factor. A random sweep has one factor, whose rows are drawn.

mod axes;
mod csv_table;
mod doubts;
mod grid;
mod interval;
mod list;
mod random;
mod table;
mod values;

pub use axes::Axes;
pub use doubts::doubts;
pub use grid::{check_used, multiply};
pub use list::read_list;
pub use random::{Source, draw};
pub use table::read_table;
