//! Makes the shard of a table.

use std::collections::HashSet;

use feedline_core::path::{folder_of, parts};
use feedline_core::{ErrorKind, Result};
use feedline_store::Location;

use crate::container::Container;
use crate::context::Context;
use crate::digest::Digest;
use crate::shard::{Name, Shard};

pub(crate) struct TableFacts<'a> {
    pub location: &'a Location,
    pub kind: &'static str,
    pub names: Vec<Name>,
    /// The stored size of the rows.
    pub bytes: u64,
    /// What tells this table from others, such as its rows' sizes.
    pub identity: &'a [u8],
}

impl TableFacts<'_> {
    pub fn into_shard(self, context: &Context, container: impl Container) -> Result<Shard> {
        let (Self { location, kind, names, bytes, identity }, mut seen) = (self, HashSet::new());
        let is_read = |name: &Name| context.selectors.iter().any(|selector| selector.reads(&name.text));
        if let Some(name) = names.iter().find(|name| !seen.insert(&name.text) && is_read(name)) {
            let problem =
                format!("it has two columns called {:?}, since case is ignored. Rename one", name.text);
            return Err(ErrorKind::Data.at(location, problem));
        }
        let headings =
            names.iter().filter(|name| !name.hidden).map(|name| Digest::hash(name.text.as_bytes()));
        let digest = headings.fold(Digest::hash(identity), Digest::then);
        Ok(Shard { names, bytes, digest, ..Shard::unmeasured(location, kind, container) })
    }
}

/// The folders such as `year=2024` that lie directly above the file at `location`, outermost first.
pub(crate) fn partition_folders(location: &Location) -> Vec<&[u8]> {
    let mut folders: Vec<_> = parts(folder_of(location.path())).filter(|folder| !folder.is_empty()).collect();
    folders.split_off(folders.iter().rposition(|folder| !folder.contains(&b'=')).map_or(0, |at| at + 1))
}

/// What the keys of a table's rows start with: any Hive partitions, the file's name up to its first dot, and a slash.
pub(crate) fn key_prefix(location: &Location) -> Vec<u8> {
    let stem = location.name().split(|&byte| byte == b'.').next().unwrap_or_default();
    partition_folders(location).into_iter().chain([stem, b""]).collect::<Vec<_>>().join(&b'/')
}
