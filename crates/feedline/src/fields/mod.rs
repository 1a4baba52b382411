//! Fields turn a sample's members into a row of a batch. Implement [`FieldCodec`] to add one.

mod annotation;
pub(crate) mod array;
pub(crate) mod audio;
mod bytes;
pub(crate) mod catalogue;
mod codec;
pub(crate) mod image;
mod input;
mod json;
mod key;
mod mask;
mod number;
pub(crate) mod objects;
pub(crate) mod output;
pub(crate) mod packed;
mod raw;
pub(crate) mod set;
pub(crate) mod stack;
mod tags;
mod text;
pub(crate) mod tokens;
mod valid;
pub(crate) mod video;
mod workspace;

pub use codec::FieldCodec;
pub use feedline_formats::{ReadAs, Selector};
pub use input::Input;
pub use output::{Output, Value};
pub use workspace::Workspace;
