//! A file that packs a tree of files, such as a zip.

use feedline_core::Result;
use feedline_store::Location;

use super::builder::TableBuilder;
use super::tree::{File, TreeRules};
use crate::shard::Shard;

/// Reads one of an archive's files whole. Errors place it in the folder that is given.
type Read<'a> = dyn Fn(&Location, &File) -> Result<Vec<u8>> + Sync + 'a;
/// Makes a shard of this kind, from samples whose members are an archive's files.
type IntoShard<'a> = dyn FnOnce(TableBuilder, &'static str) -> Shard + 'a;

/// An opened archive.
pub struct Archive<'a> {
    /// The format's name.
    pub(crate) kind: &'static str,
    pub(crate) files: Vec<File>,
    pub(crate) rules: TreeRules,
    /// The warning that the encoding of the files' names was guessed.
    pub(crate) encoding_warning: Option<String>,
    pub(crate) read: Box<Read<'a>>,
    pub(crate) into_shard: Box<IntoShard<'a>>,
}
