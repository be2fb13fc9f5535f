//! The values of one metric in one run.

/// The values in the order in which they were written. They need not be finite.
#[derive(Clone, Debug, Default)]
pub struct Series {
    values: Vec<f64>,
    /// The fewest characters that one of them was written with.
    shortest: Option<usize>,
}

impl Series {
    /// All the values.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The last value, unless that is NaN or infinite. A run that has diverged does not compete
    /// with what it had before.
    pub fn last(&self) -> Option<f64> {
        self.values
            .last()
            .copied()
            .filter(|value| value.is_finite())
    }

    pub(super) fn push(&mut self, value: f64) {
        self.values.push(value);
    }

    /// Adds the number that `text` is, if it is one.
    pub(super) fn push_text(&mut self, text: &str) {
        if let Some(value) = number(text) {
            self.push(value);
            self.shortest = Some(self.shortest.map_or(text.len(), |it| it.min(text.len())));
        }
    }

    /// The same for the very end of a file, where `0.3` may be the start of `0.31`. It counts if
    /// the job has finished, and no earlier value suggests that digits are missing.
    pub(super) fn push_unterminated(&mut self, text: &str, has_finished: bool) {
        if has_finished && !text.ends_with('.') && self.shortest.is_none_or(|it| text.len() >= it) {
            self.push_text(text);
        }
    }
}

/// A number as trainers print one: `0.31`, `1e-3`, `nan`, `91.2%` or `tensor(0.31, device='cuda:0')`.
pub(super) fn number(text: &str) -> Option<f64> {
    let mut text = text.trim();
    if let Some((_, inside)) = text.split_once('(') {
        text = &inside[..inside.find([',', ')'])?];
    }
    text.trim_end_matches('%').parse().ok()
}
