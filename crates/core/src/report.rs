//! How the library crates tell the user something without printing it themselves.

/// Receives the messages that come up while the work goes on.
///
/// The programs print them on stderr. Results are never sent here: they are returned.
pub trait Reporter: Send + Sync {
    /// Says what is being done, or what was done.
    fn note(&self, message: &str);

    /// Says that something is probably not what the user wants. The work goes on.
    fn warn(&self, message: &str);

    /// A bar for a copy of `total_bytes`, if this reporter can show one. `activity` is its label.
    ///
    /// Without a bar, a long copy sends a [`note`](Self::note) now and then.
    fn progress_bar(&self, _activity: &str, _total_bytes: u64) -> Option<Box<dyn ProgressBar>> {
        None
    }
}

/// Shows how far a copy has come, until it is dropped.
pub trait ProgressBar: Send + Sync {
    /// Counts `bytes` more as copied.
    fn add(&self, bytes: u64);
}

/// A reporter for callers that have nobody to tell.
pub struct Silent;

impl Reporter for Silent {
    fn note(&self, _message: &str) {}

    fn warn(&self, _message: &str) {}
}
