//! Gets a tar's index: from the cache folder, from beside the shard, or by a scan.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use feedline_core::{Cancel, Error, ErrorKind, Limit, Result, memory};
use feedline_store::{Location, Object, OpenFiles, StagedFile, Store};
use indicatif::ProgressBar;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::container::Tar;
use super::index::{Index, VERSION};
use super::scan::{scan, scan_file, scan_whole_paths};
use crate::cache::{Budget, FileLock, is_on_local_disk};
use crate::context::Context;
use crate::names::SIDECAR_SUFFIX;
use crate::read::{BufferedReader, Compression, unpack};
use crate::shard::Shard;

/// The indexes of one dataset are read into memory up to this size in all. The rest are mapped, and so shared by ranks.
pub(super) const MAX_READ_BYTES: u64 = 64 << 20;
/// A smaller index is always read, since a process may hold only some 65,000 mappings.
const MIN_MAPPED_BYTES: u64 = 32 << 10;
const MAX_MAPPINGS: usize = 16_000;
/// The total size of the buffers of all scans of remote shards.
const SCAN_BYTES: u64 = 64 << 20;

/// Writes `index` beside `shard`, so that other machines need not scan it.
pub fn write_sidecar(store: &Store, shard: &Location, index: &Index, cancel: &Cancel) -> Result<()> {
    let mut staged = StagedFile::new(shard.with_suffix(SIDECAR_SUFFIX))?;
    staged.file().write_all(&index.to_bytes()).map_err(|error| Error::io(staged.target(), &error))?;
    store.publish(&mut staged, cancel).map(drop)
}

/// What the environment says about indexes. It is read at opening, since the engine's threads must not read it.
#[derive(Clone)]
pub(super) struct Settings {
    budget: Budget,
    member_limit: u64,
}

impl Settings {
    pub fn new() -> Result<Self> {
        Ok(Self { budget: Budget::new()?, member_limit: Limit::MEMBER_BYTES.get()? })
    }
}

/// Opens the tars of one dataset.
pub(super) struct Indexer<'a> {
    context: &'a Context<'a>,
    settings: Settings,
    /// The file beside the one shard that is to be opened, if a manifest has told its size and version.
    pub sidecar: Option<Object>,
    /// The total size of the indexes that have been loaded.
    pub loaded_bytes: AtomicU64,
    /// The number of indexes that have qualified for mapping.
    mappings: AtomicUsize,
    pub progress: ProgressBar,
    pub parallel_scans: usize,
}

impl<'a> Indexer<'a> {
    pub fn new(context: &'a Context, settings: Settings) -> Self {
        let ((loaded_bytes, mappings), progress) = (Default::default(), ProgressBar::hidden());
        Self { context, settings, sidecar: None, loaded_bytes, mappings, progress, parallel_scans: 1 }
    }

    /// Opens the tar if the cache has its index and, for a compressed one, its unpacked copy.
    pub fn open_cached(&self, object: &Object) -> Result<Option<Shard>> {
        let (Context { store, cancel, afresh, .. }, index_path) = (self.context, self.index_path(object)?);
        let open = |data: Object| {
            let index = self.load(&index_path).filter(|index| index.is_tied_to(&data))?;
            Some(Tar::shard(&object.location, data, index, index_path.clone()))
        };
        let unpacked = || {
            let copy = store.stat(&unpacked_location(&index_path, object), cancel).ok()?;
            Some(store.keep_open(copy))
        };
        Ok(if *afresh { None } else { open(object.clone()).or_else(|| open(unpacked()?)) })
    }

    /// Indexes and opens the tar. If another process is indexing it, this either waits or returns `None`.
    pub fn open(&self, object: &Object, wait: bool) -> Result<Option<Shard>> {
        let index_path = self.index_path(object)?;
        let Some(_lock) = FileLock::acquire(&index_path, wait, self.context.cancel)? else { return Ok(None) };
        let mut reader = self.context.reader(object);
        reader.progress = Some(&self.progress);
        let shard = match self.open_cached(object)? {
            Some(shard) => shard,
            None => self.open_uncached(&mut reader, index_path)?,
        };
        self.progress.inc(object.size - reader.reported);
        Ok(Some(shard))
    }

    /// An index with a sample for each of the files of `tar`, whose key is its whole path. It is kept in the cache alone.
    pub fn list_files(&mut self, tar: &Tar) -> Result<Index> {
        let path = tar.index_path.with_extension(format!("files{SIDECAR_SUFFIX}"));
        let _lock = FileLock::acquire(&path, true, self.context.cancel)?;
        if let Some(index) =
            self.load(&path).filter(|index| index.is_tied_to(&tar.data) && !self.context.afresh)
        {
            return Ok(index);
        }
        self.progress = self.context.progress_bar("indexing", tar.data.size);
        let mut reader = self.context.reader(&tar.data);
        reader.progress = Some(&self.progress);
        Ok(self.save(scan_whole_paths(&mut reader, &tar.location)?, &path))
    }

    fn open_uncached(&self, reader: &mut BufferedReader, index_path: PathBuf) -> Result<Shard> {
        let (Context { store, cancel, .. }, object) = (self.context, reader.object);
        if !object.is_local() {
            reader.max_buffer = (SCAN_BYTES / self.parallel_scans as u64).min(32 << 20);
        }
        let mut data = object.clone();
        let index = if let Some(index) = self.read_sidecar(reader)? {
            index
        } else if let Some(compression) = Compression::detect(reader)? {
            // The folder holds only what earlier versions of this shard unpacked to.
            let _ = fs::remove_dir_all(index_path.with_extension("unpacked"));
            let mut staged = StagedFile::new(unpacked_location(&index_path, object)).map_err(|error| {
                error.kind().at(
                    &object.location,
                    format!("it cannot be unpacked. Set FEEDLINE_CACHE to a writable folder ({error})"),
                )
            })?;
            unpack(compression, reader, &staged)?;
            data = store.keep_open(store.publish(&mut staged, cancel)?);
            scan_file(store, &data, &object.location, cancel)?
        } else {
            scan(reader, &object.location)?
        };
        Ok(Tar::shard(&object.location, data, self.save(index, &index_path), index_path))
    }

    /// Reads the index beside the shard, if there is one and it describes this shard or a copy of it.
    fn read_sidecar(&self, reader: &mut BufferedReader) -> Result<Option<Index>> {
        let (Context { store, cancel, afresh, .. }, object) = (self.context, reader.object);
        if *afresh {
            return Ok(None);
        }
        let read = |file: &Object| {
            // No valid index is much longer than its shard.
            let len = file.size.min(object.size + (1 << 20)) as usize;
            // Saving the index copies it once more. If the memory is short, the scan will report that.
            memory::check(2 * len).map_err(|problem| ErrorKind::Data.error(problem))?;
            let mut bytes = vec![0; len];
            store.read(file, 0, &mut bytes, &OpenFiles::default(), cancel)?;
            Ok::<_, Error>(bytes)
        };
        let look_up = || read(&store.stat(&object.location.with_suffix(SIDECAR_SUFFIX), cancel)?);
        let bytes = match self.sidecar.as_ref().and_then(|file| read(file).ok()).map_or_else(look_up, Ok) {
            Ok(bytes) => bytes,
            Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Closed) => {
                return Err(error);
            }
            Err(_) => return Ok(None),
        };
        let limit = self.settings.member_limit;
        let fits = |index: &Index| index.summary.shard_size == object.size && index.is_valid(limit);
        let Some(mut index) = Index::parse(bytes).filter(fits) else {
            return Ok(None);
        };
        if !index.is_tied_to(object) && reader.hash(index.probes(object.size))? != index.summary.probe_hash {
            return Ok(None);
        }
        index.tie_to(object);
        Ok(Some(index))
    }

    /// The index's place in the cache. It depends only on the URL, so a replaced shard leaves nothing behind.
    fn index_path(&self, object: &Object) -> Result<PathBuf> {
        let name = xxh3_128(self.context.store.full_name(&object.location)?.as_bytes());
        Ok(self.settings.budget.folder.join(format!("index-v{VERSION}/{name:032x}{SIDECAR_SUFFIX}")))
    }

    fn load(&self, path: &Path) -> Option<Index> {
        let mut file = File::open(path).ok()?;
        let len = file.metadata().ok()?.len();
        Budget::touch(&file);
        if self.loaded_bytes.fetch_add(len, Relaxed) + len > MAX_READ_BYTES
            && len >= MIN_MAPPED_BYTES
            && is_on_local_disk(&file)
            && self.mappings.fetch_add(1, Relaxed) < MAX_MAPPINGS
        {
            // SAFETY: the file's content must not change while it is mapped. Feedline only ever deletes an index or
            // renames another over it, and on a local file system a mapping outlives both. It creates the file
            // read-only, so another program could write to it or truncate it only by overriding that.
            return Index::parse(unsafe { memmap2::Mmap::map(&file) }.ok()?);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        Index::parse(bytes)
    }

    /// Saves `index` and loads it again, so that the ranks on a machine share one copy if it is large.
    fn save(&self, index: Index, path: &Path) -> Index {
        // The file is not synced: if a crash tears it, it fails its checksum and is made again.
        let write = || {
            let folder = path.parent().unwrap_or(path);
            fs::create_dir_all(folder)?;
            let read_only = |path: &Path| File::options().write(true).create_new(true).mode(0o444).open(path);
            let bytes = index.to_bytes();
            self.settings.budget.reserve(bytes.len() as u64);
            let mut file = tempfile::Builder::new().make_in(folder, read_only)?;
            file.write_all(&bytes)?;
            file.persist(path).map_err(|error| error.error)
        };
        // The first try fails if the folder is deleted just then.
        if let Err(error) = write().or_else(|_| write()) {
            self.context.warn_of_cache(&error);
            return index;
        }
        let same = |saved: &Index| {
            saved.summary.shard_version == index.summary.shard_version
                && saved.summary.digest == index.summary.digest
        };
        self.load(path).filter(same).unwrap_or(index)
    }
}

fn unpacked_location(index_path: &Path, object: &Object) -> Location {
    let version = xxh3_64(format!("{} {}", object.size, object.version).as_bytes());
    Location::Local(index_path.with_extension("unpacked").join(format!("{version:016x}.tar")))
}
