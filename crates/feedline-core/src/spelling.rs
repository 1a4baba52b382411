//! Words a message's advice in the caller's language: Rust by default, or Python once the bindings have loaded.
//!
//! The choice holds for the whole process, because messages are made on many threads and kept as plain text.

use std::sync::atomic::{AtomicBool, Ordering};

static IS_PYTHON: AtomicBool = AtomicBool::new(false);

/// Makes all later messages advise Python's keyword arguments.
pub fn spell_for_python() {
    IS_PYTHON.store(true, Ordering::Relaxed);
}

/// Picks the text for the caller's language.
pub fn spelt<T>(rust: T, python: T) -> T {
    if IS_PYTHON.load(Ordering::Relaxed) { python } else { rust }
}

/// An option's name: `classes=` in Python, and the name in backticks in Rust.
pub fn option(name: &str) -> String {
    spelt(format!("`{name}`"), format!("{name}="))
}
