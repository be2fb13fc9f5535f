//! Reading the numbers in times, sizes and ids.

use std::str::FromStr;

/// The number that `text` is, if it has only decimal digits. `str::parse` alone would take `+1`.
pub fn digits<T: FromStr>(text: &str) -> Option<T> {
    if !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    text.parse().ok()
}

/// The number that `text` starts with, which may have a fraction, and the text after it.
pub(super) fn split_number(text: &str) -> Option<(f64, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = text[..text.len() - rest.len()].parse().ok()?;
    Some((number, rest))
}
