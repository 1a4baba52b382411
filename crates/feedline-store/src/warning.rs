//! A warning that arises on an I/O thread and is given to the user once.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Default)]
pub(crate) struct OnceWarning {
    message: OnceLock<String>,
    was_taken: AtomicBool,
}

impl OnceWarning {
    /// Sets the message, unless one has been set before.
    pub fn set(&self, message: impl FnOnce() -> String) {
        self.message.get_or_init(message);
    }

    pub fn is_set(&self) -> bool {
        self.message.get().is_some()
    }

    /// Returns the message to the first caller after it was set, and `None` to all others.
    pub fn take(&self) -> Option<String> {
        self.message.get().filter(|_| !self.was_taken.swap(true, Ordering::Relaxed)).cloned()
    }
}
