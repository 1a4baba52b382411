//! Takes a folder's MDS shards from its `index.json`, which gives their order and shows whether all are there.

use std::collections::{HashMap, HashSet};

use feedline_core::{Cancel, ErrorKind, Result, printable};
use feedline_store::{Listing, Location, Object, Store};
use serde::Deserialize;

use super::format::MdsFormat;
use crate::format::Format;
use crate::read::{BufferedReader, read_all};

pub(crate) const MANIFEST: &[u8] = b"index.json";

#[derive(Deserialize)]
struct Manifest {
    shards: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    format: String,
    raw_data: File,
    zip_data: Option<File>,
}

#[derive(Deserialize)]
struct File {
    /// In an index that merges those of subfolders, it starts with the subfolder.
    basename: String,
}

impl Listed {
    /// The name of the plain copy, and that of any compressed one.
    fn names(&self) -> impl Iterator<Item = &str> {
        [&self.raw_data].into_iter().chain(&self.zip_data).map(|file| &file.basename[..])
    }
}

/// The shards that the index in `folder` lists, and a warning if it leaves some out.
///
/// `chosen` are the files that would be read without an index. The result is `None` if they are of another format, or
/// if there is no index of MDS shards.
pub(crate) fn listed_shards(
    store: &Store,
    (folder, listing): (&Location, &Listing),
    chosen: &[Object],
    cancel: &Cancel,
) -> Result<Option<(Vec<Object>, Option<String>)>> {
    let has_shards = listing.files.iter().any(|entry| MdsFormat.matches_name(&entry.path));
    let applies = chosen.first().map_or(!has_shards, |file| MdsFormat.matches_name(file.location.path()));
    let Some(index) = listing.files.iter().find(|entry| applies && entry.path == MANIFEST) else {
        return Ok(None);
    };
    let index = index.object(folder)?;
    let Some(listed) = read(store, &index, has_shards, cancel)? else { return Ok(None) };

    let copies = |shard: &Listed| Vec::from_iter(shard.names().map(|name| folder.child(name.as_bytes())));
    let copies: Vec<_> = listed.iter().map(copies).collect();
    let mut present: HashMap<_, _> =
        chosen.iter().map(|file| (file.location.clone(), file.clone())).collect();
    let unseen = copies.iter().filter(|copies| !copies.iter().any(|copy| present.contains_key(copy)));
    let found = store.find_all(&unseen.flatten().cloned().collect::<Vec<_>>(), cancel)?;
    present.extend(found.into_iter().flatten().map(|file| (file.location.clone(), file)));

    let shards = copies.iter().map(|copies| {
        copies.iter().find_map(|copy| present.get(copy).cloned()).ok_or_else(|| {
            let problem = format!(
                "it lists {}, which is missing. Copy that too or, to read the shards that are there, \
                 name them with a glob such as *.mds*",
                copies[copies.len() - 1]
            );
            ErrorKind::NotFound.at(&index.location, problem)
        })
    });
    let known: HashSet<_> = copies.iter().flatten().collect();
    let warning = chosen.iter().find(|file| !known.contains(&file.location)).map(|file| {
        let name = printable(file.location.name());
        format!(
            "{}: it does not list {name}, which is left out. To read that too, use a glob",
            index.location
        )
    });
    Ok(Some((shards.collect::<Result<_>>()?, warning)))
}

/// With no shards beside it, a file that is no index of them may be anything, and is no error.
fn read(store: &Store, index: &Object, has_shards: bool, cancel: &Cancel) -> Result<Option<Vec<Listed>>> {
    let (mut reader, mut start) = (BufferedReader::new(store, index, cancel), [0; 64]);
    reader.fill(0, &mut start)?;
    if !has_shards && memchr::memmem::find(&start, b"\"shards\"").is_none() {
        return Ok(None);
    }
    let bad = |problem: String| {
        ErrorKind::Data
            .at(&index.location, format!("{problem}. Copy it again, or name the shards with a glob"))
    };
    let shards = match serde_json::from_slice(&read_all(index, reader.stream())?) {
        Ok(Manifest { shards }) => shards,
        Err(error) if has_shards => return Err(bad(format!("it is no index of MDS shards ({error})"))),
        Err(_) => return Ok(None),
    };
    let is_outside = |name: &&str| name.split('/').any(|part| matches!(part, "" | ".."));
    if let Some(name) = shards.iter().flat_map(Listed::names).find(is_outside) {
        return Err(bad(format!("it lists {name:?}, which is not within its folder")));
    }
    Ok((!shards.is_empty() && shards.iter().all(|shard| shard.format == "mds")).then_some(shards))
}
