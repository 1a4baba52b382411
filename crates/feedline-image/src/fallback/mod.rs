//! The second try at a file that our decoders refuse: mending it, or handing it over to Pillow.

mod choice;
mod helper;
mod pillow;
mod png_end;

pub use choice::size_of;
pub(crate) use choice::{describe, with_fallback};
pub use helper::set_pillow_command;
