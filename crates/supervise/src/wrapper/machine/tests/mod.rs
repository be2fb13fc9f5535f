//! Tests of the wrapper's machine, against process trees as `/proc` shows them.

mod choice;
mod orders;
mod rig;
