//! The `preview` command, which draws a contact sheet of samples as a model would receive them.

mod media;
mod overlay;
mod sheet;
mod tiles;

pub use self::tiles::{Preview, PreviewOptions, Tile};
