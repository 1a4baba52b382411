//! Finding a shard's index: in the cache folder, beside the shard, or by a scan.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use feedline_core::{Cancel, Error, ErrorKind, Limit, Result, memory};
use feedline_store::{Draft, Location, Object, OpenFiles, Store, cache_folder};
use indicatif::ProgressBar;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::container::Tar;
use super::format::{Index, SIDECAR_SUFFIX, VERSION};
use super::scan::scan;
use super::unpack::Compression;
use crate::shard::Shard;
use crate::window::Window;

/// The indexes of one dataset are read into memory up to this size in all. The rest are mapped, and so shared by ranks.
const MOST_READ: u64 = 64 << 20;
/// A smaller index is always read, since a process may hold only some 65,000 mappings.
const MAP_FROM: u64 = 32 << 10;
const MOST_MAPPED: usize = 16_000;
/// Bytes that all scans of remote shards hold between them.
const SCAN_BYTES: u64 = 64 << 20;

pub fn write_sidecar(store: &Store, shard: &Location, index: &Index, cancel: &Cancel) -> Result<()> {
    let mut draft = Draft::new(shard.with_suffix(SIDECAR_SUFFIX))?;
    draft.file().write_all(&index.to_bytes()).map_err(|error| Error::io(draft.target(), &error))?;
    store.publish(&mut draft, cancel).map(drop)
}

pub struct Indexer<'a> {
    store: &'a Store,
    cancel: &'a Cancel,
    folder: PathBuf,
    /// The bytes of the indexes that have been loaded, and how many were to be mapped.
    loaded: AtomicU64,
    mappings: AtomicUsize,
    pub progress: ProgressBar,
    /// Scans that run at once.
    pub scans: usize,
    /// Scan whatever indexes exist already.
    pub afresh: bool,
    /// Set if an index could not be kept.
    pub warning: OnceLock<String>,
}

impl<'a> Indexer<'a> {
    pub fn new(store: &'a Store, cancel: &'a Cancel) -> Self {
        Self {
            store,
            cancel,
            folder: cache_folder(),
            loaded: AtomicU64::new(0),
            mappings: AtomicUsize::new(0),
            progress: ProgressBar::hidden(),
            scans: 1,
            afresh: false,
            warning: OnceLock::new(),
        }
    }

    /// The shard, if the cache has all that it needs.
    pub fn cached(&self, object: &Object) -> Result<Option<Shard>> {
        let entry = self.entry(object)?;
        let found = |data: Object| {
            let index = self.load(&entry).filter(|index| index.is_tied_to(&data))?;
            Some(Tar::shard(&object.location, data, index, entry.clone()))
        };
        let unpacked = || {
            let copy = self.store.stat(&unpacked_location(&entry, object), self.cancel).ok()?;
            Some(self.store.keep_open(copy))
        };
        Ok(if self.afresh { None } else { found(object.clone()).or_else(|| found(unpacked()?)) })
    }

    pub fn window<'w>(&'w self, object: &'w Object) -> Window<'w> {
        Window::new(self.store, object, self.cancel, &self.progress)
    }

    /// Indexes the shard. If another process is doing that, this either waits for it or gives `None`.
    pub fn open(&self, object: &Object, wait: bool) -> Result<Option<Shard>> {
        let entry = self.entry(object)?;
        let turn = Turn::at(entry.with_extension("lock"));
        while turn.as_ref().is_some_and(|turn| !turn.take()) {
            if !wait {
                return Ok(None);
            }
            self.cancel.check()?;
            std::thread::sleep(Duration::from_millis(20));
        }
        let mut reader = self.window(object);
        let shard = match self.cached(object)? {
            Some(shard) => shard,
            None => self.make(&mut reader, entry)?,
        };
        self.progress.inc(object.size - reader.reported);
        Ok(Some(shard))
    }

    fn make(&self, reader: &mut Window, entry: PathBuf) -> Result<Shard> {
        let object = reader.object;
        if !object.is_local() {
            reader.largest_window = (SCAN_BYTES / self.scans as u64).min(32 << 20);
        }
        let mut data = object.clone();
        let index = if let Some(index) = self.sidecar(reader)? {
            index
        } else if let Some(compression) = Compression::detect(reader)? {
            // The folder holds only what earlier versions of this shard unpacked to.
            let _ = fs::remove_dir_all(entry.with_extension("unpacked"));
            let mut draft = Draft::new(unpacked_location(&entry, object)).map_err(|error| {
                error.kind().at(
                    &object.location,
                    format!("it cannot be unpacked. Set FEEDLINE_CACHE to a writable folder ({error})"),
                )
            })?;
            compression.unpack(reader, &draft)?;
            data = self.store.keep_open(self.store.publish(&mut draft, self.cancel)?);
            super::scan_file(self.store, &data, &object.location, self.cancel)?
        } else {
            scan(reader, &object.location)?
        };
        Ok(Tar::shard(&object.location, data, self.keep(index, &entry), entry))
    }

    /// The index beside the shard, if there is one and it is this shard's or a copy's.
    fn sidecar(&self, reader: &mut Window) -> Result<Option<Index>> {
        if self.afresh {
            return Ok(None);
        }
        let object = reader.object;
        let read = || {
            let file = self.store.stat(&object.location.with_suffix(SIDECAR_SUFFIX), self.cancel)?;
            // No true index is much longer than its shard.
            let len = file.size.min(object.size + (1 << 20)) as usize;
            // It is copied once more when it is kept. If that much is not free, the scan will say so.
            memory::check(2 * len).map_err(|problem| ErrorKind::Data.error(problem))?;
            let mut bytes = vec![0; len];
            self.store.read(&file, 0, &mut bytes, &OpenFiles::default(), self.cancel)?;
            Ok::<_, Error>(bytes)
        };
        let bytes = match read() {
            Ok(bytes) => bytes,
            Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Closed) => {
                return Err(error);
            }
            Err(_) => return Ok(None),
        };
        let limit = Limit::MEMBER_BYTES.get()?;
        let fits = |index: &Index| index.summary.shard_size == object.size && index.is_sound(limit);
        let Some(mut index) = Index::parse(bytes).filter(fits) else {
            return Ok(None);
        };
        if !index.is_tied_to(object) && reader.hash(index.probes(object.size))? != index.summary.probe_hash {
            return Ok(None);
        }
        index.tie_to(object);
        Ok(Some(index))
    }

    /// One file for each URL, so that a replaced shard leaves nothing behind.
    fn entry(&self, object: &Object) -> Result<PathBuf> {
        let name = xxh3_128(self.store.full_name(&object.location)?.as_bytes());
        Ok(self.folder.join(format!("index-v{VERSION}/{name:032x}{SIDECAR_SUFFIX}")))
    }

    fn load(&self, path: &Path) -> Option<Index> {
        let mut file = File::open(path).ok()?;
        let len = file.metadata().ok()?.len();
        if self.loaded.fetch_add(len, Relaxed) + len > MOST_READ
            && len >= MAP_FROM
            && is_on_local_disk(&file)
            && self.mappings.fetch_add(1, Relaxed) < MOST_MAPPED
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
    fn keep(&self, index: Index, path: &Path) -> Index {
        // No sync: a file that a crash tears fails its checksum and is made again.
        let save = || {
            let folder = path.parent().unwrap_or(path);
            fs::create_dir_all(folder)?;
            let read_only = |path: &Path| File::options().write(true).create_new(true).mode(0o444).open(path);
            let mut file = tempfile::Builder::new().make_in(folder, read_only)?;
            file.write_all(&index.to_bytes())?;
            file.persist(path).map_err(|error| error.error)
        };
        // The first try fails if the folder is deleted just then.
        if let Err(error) = save().or_else(|_| save()) {
            let folder = self.folder.display();
            self.warning.get_or_init(|| {
                format!(
                    "{folder}: indexes cannot be kept here ({error}), so every run will scan the shards \
                     again. Set FEEDLINE_CACHE to a writable folder"
                )
            });
            return index;
        }
        let same = |kept: &Index| {
            kept.summary.shard_version == index.summary.shard_version
                && kept.summary.digest == index.summary.digest
        };
        self.load(path).filter(same).unwrap_or(index)
    }
}

/// On a network or FUSE file system, a mapped file that another machine replaces or deletes kills the process.
fn is_on_local_disk(file: &File) -> bool {
    // Linux's numbers for ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and overlayfs.
    const LOCAL: [u32; 7] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0xf2f5_2010, 0x0102_1994, 0x794c_7630];
    cfg!(target_os = "linux")
        && rustix::fs::fstatfs(file).is_ok_and(|system| LOCAL.contains(&(system.f_type as u32)))
}

fn unpacked_location(entry: &Path, object: &Object) -> Location {
    let version = xxh3_64(format!("{} {}", object.size, object.version).as_bytes());
    Location::Local(entry.with_extension("unpacked").join(format!("{version:016x}.tar")))
}

/// The right to index one shard. The system ends it if its holder dies.
struct Turn(File);

impl Turn {
    /// `None` where no lock can be had, at the cost of no more than a scan made twice.
    fn at(path: PathBuf) -> Option<Self> {
        fs::create_dir_all(path.parent()?).ok()?;
        File::create(path).ok().map(Self)
    }

    fn take(&self) -> bool {
        !matches!(self.0.try_lock(), Err(TryLockError::WouldBlock))
    }
}

impl Drop for Turn {
    /// Closing is not enough: a forked child would keep the lock alive.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
