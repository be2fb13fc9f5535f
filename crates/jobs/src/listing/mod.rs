//! Listing the user's runs with their states, and summing them up for a table.

mod query;
mod rows;

pub use query::{Listing, Query, Scope, list};
pub use rows::{Grouping, Row, rows};
