//! The content of members, and its parsers. Their errors are plain text, to which the caller adds the place.

mod array;
mod cast;
pub(crate) mod csv;
mod json;
mod json_path;
pub mod npy;
mod number;
mod number_style;
#[doc(hidden)]
pub mod objects;
mod tags;
mod text;
mod view;

pub use array::{ArrayView, Shape};
pub use json::parse_json;
pub use json_path::extract_json;
pub use number::{Number, parse_numbers};
pub use number_style::{NumberStyle, is_no_value};
pub use tags::split_tags;
pub(crate) use text::excerpt;
pub use text::{parse_label, parse_text};
pub use view::{Content, to_plain};
