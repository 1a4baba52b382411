//! The second try at a file that our decoders refuse: mending it, or handing it over to Pillow.

mod choice;
mod pillow;
mod png_end;

pub use choice::size_of;
pub(crate) use choice::{describe, with_fallback};
pub use pillow::set_pillow_command;
