//! The copies that are kept of checkpoints. The work is done in order, on one thread.

use crate::inbox::Mailer;
use crate::machine::Input;

/// The handle on that thread.
pub struct Keeper(Mailer<Input>);

impl Keeper {
    pub fn start(mailer: Mailer<Input>) -> Self {
        Self(mailer)
    }

    pub fn keep_copy(&self) {
        self.0.send(Input::Kept);
    }

    pub fn report_not_loaded(&self) {
        self.0.send(Input::NotLoadedReported);
    }
}
