//! A toy format and a toy field, which use nothing but feedline's public API.

mod excerpt;
mod pages;

pub use excerpt::{Excerpt, ExcerptStart};
pub use pages::{PagesFormat, encode_page};

/// Runs the manual's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/extending.md")]
struct Manual;
