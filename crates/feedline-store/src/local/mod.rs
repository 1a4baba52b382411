//! Reads and writes files on a local file system.

mod file;
mod folder;
mod open_files;
mod pinned;
mod staged;

pub use self::file::LocalFile;
pub(crate) use self::file::to_object;
pub use self::open_files::OpenFiles;
pub(crate) use self::pinned::PinnedFile;
pub use self::staged::StagedFile;
pub(crate) use folder::OpenFolder;
