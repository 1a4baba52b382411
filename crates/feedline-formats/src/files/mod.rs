//! What folders, archives and label lists share: their files, and the table of samples that is made from them.

mod archive;
mod builder;
mod container;
mod left_out;
mod table;
mod tree;

pub(crate) use archive::Archive;
pub(crate) use builder::{Annotated, TableBuilder};
pub(crate) use container::SeparateFiles;
pub(crate) use left_out::LeftOut;
pub(crate) use table::{MemberData, Table};
pub(crate) use tree::{File, FileTree, Storage, TreeRules};
