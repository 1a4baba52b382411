//! Guesses what a member holds from the ending of its name.

use feedline_formats::Name;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MemberKind {
    Image,
    Number,
    Text,
    Json,
    Array,
    Unknown,
}

impl MemberKind {
    pub fn of(name: &Name) -> Self {
        match name.text.strip_suffix(".gz").unwrap_or(&name.text).rsplit('.').next().unwrap_or_default() {
            "npy" => Self::Array,
            _ if name.is_image => Self::Image,
            "cls" | "cls2" | "index" | "inx" | "coarse" => Self::Number,
            "txt" | "text" | "transcript" => Self::Text,
            "json" | "jsn" => Self::Json,
            _ => Self::Unknown,
        }
    }
}
