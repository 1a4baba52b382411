//! MindSpore's MindRecord files.
//!
//! A JSON header is followed by pages of one size. A row's numbers and strings lie in a *raw* page, as a MessagePack
//! map, and its bytes and arrays in a *blob* page. The SQLite file beside it only repeats what the pages say.

mod format;
mod header;
pub(crate) mod layout;
mod packed;
pub(crate) mod scan;

pub(crate) use format::MindRecordFormat;
