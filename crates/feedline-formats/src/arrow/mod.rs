//! Arrow's IPC files and streams, such as `datasets` saves. Each column of a record batch is fetched and decoded alone.

mod decode;
mod format;
mod messages;

pub(crate) use format::ArrowFormat;
