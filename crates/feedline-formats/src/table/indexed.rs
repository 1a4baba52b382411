//! Indexes a file once, and keeps the index for as long as the file stays the same.

use std::io::Write;
use std::path::PathBuf;

use feedline_core::{Error, Result};
use feedline_store::{Location, Object, StagedFile};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::cache::{Entry, FileLock};
use crate::context::Context;
use crate::read::{Compression, unpack};

pub(crate) struct Indexed<H> {
    /// The file that the index's offsets refer to: the source, or its copy in the cache.
    pub data: Object,
    pub head: H,
    pub body: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Stamped<H> {
    size: u64,
    version: String,
    /// The size of the copy, if there is one.
    copy: Option<u64>,
    head: H,
}

/// A file that is being indexed. One that cannot be read by position as it is gets a copy in the cache.
pub(crate) struct Stored<'a> {
    pub data: Object,
    context: &'a Context<'a>,
    source: &'a Object,
    copy: PathBuf,
}

/// The index of `object` from the cache, or else from `build`. `variant` holds the options that the index depends on.
pub(crate) fn indexed<H: Serialize + DeserializeOwned>(
    context: &Context,
    object: &Object,
    (kind, variant): (&str, impl Serialize),
    build: impl FnOnce(&mut Stored) -> Result<(H, Vec<u8>)>,
) -> Result<Indexed<H>> {
    let (Context { store, cancel, .. }, Object { size, version, .. }) = (context, object);
    let entry = Entry::new(kind, &(store.full_name(&object.location)?, variant));
    let copy = entry
        .path()
        .with_extension("unpacked")
        .join(format!("{:016x}", xxh3_64(format!("{size} {version}").as_bytes())));
    let load = || {
        let (stamped, body) =
            entry.open::<Stamped<H>>().filter(|_| !context.afresh && !version.is_empty())?;
        ((stamped.size, &stamped.version) == (*size, version)).then_some(())?;
        let data = match stamped.copy {
            None => object.clone(),
            Some(size) => store.keep_open(
                store.stat(&Location::Local(copy.clone()), cancel).ok().filter(|copy| copy.size == size)?,
            ),
        };
        Some(Indexed { data, head: stamped.head, body: body.read()? })
    };
    if let Some(found) = load() {
        return Ok(found);
    }
    let _lock = FileLock::acquire(entry.path(), true, cancel)?;
    if let Some(found) = load() {
        return Ok(found);
    }
    let mut stored = Stored { data: object.clone(), context, source: object, copy };
    let (head, body) = build(&mut stored)?;
    let copy = (stored.data.location != object.location).then_some(stored.data.size);
    let stamped = Stamped { size: *size, version: version.clone(), copy, head };
    if let Err(error) = entry.save(&stamped, &[&body]) {
        context.warn_of_cache(&error);
    }
    Ok(Indexed { data: stored.data, head: stamped.head, body })
}

impl Stored<'_> {
    /// Unpacks the file, if it is compressed.
    pub fn decompress(&mut self) -> Result<()> {
        let (context, source) = (self.context, self.source);
        let mut reader = context.reader(source);
        let Some(compression) = Compression::detect(&mut reader)? else { return Ok(()) };
        self.write_copy(|staged| unpack(compression, &mut reader, staged))
    }

    pub fn replace_with(&mut self, content: &[u8]) -> Result<()> {
        self.write_copy(|staged| {
            staged.file().write_all(content).map_err(|error| Error::io(staged.target(), &error))
        })
    }

    fn write_copy(&mut self, write: impl FnOnce(&StagedFile) -> Result<()>) -> Result<()> {
        // The folder holds only the copies of this file's earlier versions.
        let _ = self.copy.parent().map(std::fs::remove_dir_all);
        let mut staged = StagedFile::new(Location::Local(self.copy.clone())).map_err(|error| {
            let problem = format!("it cannot be unpacked. Set FEEDLINE_CACHE to a writable folder ({error})");
            error.kind().at(&self.source.location, problem)
        })?;
        write(&staged)?;
        let Context { store, cancel, .. } = self.context;
        self.data = store.keep_open(store.publish(&mut staged, cancel)?);
        Ok(())
    }
}
