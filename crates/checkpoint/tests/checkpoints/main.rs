//! The checkpoint conventions of real trainers, on small stand-in files.

#![cfg(test)]

mod carrying;
mod conventions;
mod finishing;
mod fixture;
mod read_errors;
mod repairing;
