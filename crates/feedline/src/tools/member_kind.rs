//! Guesses what a member holds from the ending of its name.

use feedline_formats::{Name, SOUND_ENDINGS, VIDEO_ENDINGS};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MemberKind {
    Image,
    Sound,
    Video,
    Number,
    Text,
    Json,
    Array,
    /// A cell of a table, whose content tells its type.
    Cell,
    Unknown,
}

impl MemberKind {
    pub fn of(name: &Name) -> Self {
        match name.text.strip_suffix(".gz").unwrap_or(&name.text).rsplit('.').next().unwrap_or_default() {
            // Hugging Face's columns of these names have the bytes of a file, and its path.
            "audio" if name.is_composite => Self::Sound,
            "video" if name.is_composite => Self::Video,
            _ if name.heading.is_some() && !name.is_image => Self::Cell,
            "npy" => Self::Array,
            _ if name.is_image => Self::Image,
            "cls" | "cls2" | "index" | "inx" | "coarse" => Self::Number,
            "txt" | "text" | "transcript" => Self::Text,
            "json" | "jsn" => Self::Json,
            ending if SOUND_ENDINGS.contains(&ending) => Self::Sound,
            ending if VIDEO_ENDINGS.contains(&ending) => Self::Video,
            _ => Self::Unknown,
        }
    }
}
