//! The checkpoint conventions of real trainers, on small stand-in files.

#![cfg(test)]

mod carrying;
mod conventions;
mod cuts;
mod feeding;
mod finishing;
mod fixture;
mod formats;
mod kills;
mod last_good;
mod layouts;
mod opening;
mod read_errors;
mod repairing;
mod samples;
mod users;
mod watching;
