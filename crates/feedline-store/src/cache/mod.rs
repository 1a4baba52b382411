//! Keeping fetched bytes on the local disk. `docs/formats.md` gives the layout.
//!
//! An object is cut into pages, each with a checksum. Whoever writes a page writes the same bytes, and a
//! page that a kill tears fails its checksum, so pages need neither locks nor syncs.

mod kept;
mod room;

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use feedline_core::{ErrorKind, Result};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::cache::room::Room;
use crate::location::Object;
use crate::remote::{Bucket, REQUEST_BYTES, copy_chunks};

pub(crate) use self::kept::KeptOpen;

const PAGE: u64 = 64 << 10;
/// What one file holds, and so what is evicted at a time.
const SEGMENT: u64 = 64 * PAGE;

/// `FEEDLINE_CACHE`, or `feedline` in the user's cache folder.
pub fn cache_folder() -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let users = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let folder = variable("FEEDLINE_CACHE")
        .unwrap_or_else(|| users().unwrap_or_else(std::env::temp_dir).join("feedline"));
    std::path::absolute(&folder).unwrap_or(folder)
}

/// A file with no name, which the system removes however the process ends. `/tmp` is often memory.
pub fn scratch_file() -> io::Result<File> {
    scratch_file_in(&cache_folder())
}

/// [`scratch_file`] for a cache folder that was looked up earlier. The I/O threads must not read the environment.
pub fn scratch_file_in(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).or_else(|_| tempfile::tempfile())
}

/// Where to keep what is fetched from a bucket or a web server, for later epochs and for other processes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CacheOptions {
    /// By default the folder that holds the indexes.
    pub folder: Option<PathBuf>,
    /// The most bytes. By default half the room that the disk has for it.
    pub size: Option<u64>,
}

pub(crate) struct Cache {
    room: Room,
    /// Why nothing more is written.
    trouble: std::sync::OnceLock<String>,
    reported: AtomicBool,
}

/// Whole pages of one version of an object.
struct Pages {
    name: u128,
    size: u64,
    start: u64,
    bytes: Vec<u8>,
    present: Vec<bool>,
}

impl Pages {
    /// For each segment that these touch: its place in the object, and which of these pages it holds.
    fn segments(&self) -> impl Iterator<Item = (Range<u64>, Range<usize>)> + use<> {
        let (start, end, size) = (self.start, self.start + self.bytes.len() as u64, self.size);
        (start / SEGMENT..end.div_ceil(SEGMENT)).map(move |number| {
            let segment = number * SEGMENT..size.min((number + 1) * SEGMENT);
            let [first, last] = [segment.start.max(start), segment.end.min(end)]
                .map(|at| (at - start).div_ceil(PAGE) as usize);
            (segment, first..last)
        })
    }

    fn span(&self, pages: Range<usize>) -> Range<usize> {
        pages.start * PAGE as usize..self.bytes.len().min(pages.end * PAGE as usize)
    }

    /// Where a page, and its checksum, lie in the file of `segment`.
    fn places(&self, segment: &Range<u64>, page: usize) -> (u64, u64) {
        let at = self.start + page as u64 * PAGE - segment.start;
        (at, segment.end - segment.start + 8 * (at / PAGE))
    }

    /// It covers the page's place too, so that no other sound page can pass for it.
    fn checksum(&self, page: usize) -> [u8; 8] {
        let seed = self.name as u64 ^ (self.start + page as u64 * PAGE);
        xxh3_64_with_seed(&self.bytes[self.span(page..page + 1)], seed).max(1).to_le_bytes()
    }
}

impl Cache {
    pub fn new(options: &CacheOptions) -> Arc<Self> {
        let folder = options.folder.clone().unwrap_or_else(cache_folder).join("data-v1");
        let cache = Self {
            room: Room::new(folder, options.size),
            trouble: Default::default(),
            reported: false.into(),
        };
        cache.note(cache.room.check());
        Arc::new(cache)
    }

    fn note(&self, outcome: io::Result<()>) {
        // A folder that is deleted during a write is made again by the next.
        let was_deleted =
            |error: &io::Error| error.kind() == io::ErrorKind::NotFound && self.room.check().is_ok();
        if let Some(error) = outcome.err().filter(|error| !was_deleted(error)) {
            self.trouble.get_or_init(|| {
                let folder = self.room.folder.display();
                format!("{folder}: no more can be cached here ({error}), so the rest is streamed. Give cache= a folder that can be written and has room")
            });
        }
    }

    pub fn take_warning(&self) -> Option<String> {
        self.trouble.get().filter(|_| !self.reported.swap(true, Ordering::Relaxed)).cloned()
    }

    fn path(&self, name: u128, segment: &Range<u64>) -> PathBuf {
        let number = segment.start / SEGMENT;
        self.room.folder.join(format!("{:02x}/{name:032x}-{number}", (name as u8).wrapping_add(number as u8)))
    }

    fn load(&self, pages: &mut Pages) {
        for (segment, within) in pages.segments() {
            let Ok(file) = File::open(self.path(pages.name, &segment)) else { continue };
            for page in within {
                let ((at, sum_at), span, mut sum) =
                    (pages.places(&segment, page), pages.span(page..page + 1), [0; 8]);
                pages.present[page] = file.read_exact_at(&mut sum, sum_at).is_ok()
                    && sum != [0; 8]
                    && file.read_exact_at(&mut pages.bytes[span], at).is_ok()
                    && sum == pages.checksum(page);
            }
            let _ = file.set_modified(SystemTime::now());
        }
    }

    /// Writes the pages that were not present.
    fn save(&self, pages: &Pages) -> io::Result<()> {
        for (segment, within) in pages.segments() {
            let (len, mut fresh) =
                (segment.end - segment.start, within.filter(|&page| !pages.present[page]).peekable());
            if fresh.peek().is_some()
                && let Some(file) =
                    self.room.open(&self.path(pages.name, &segment), len + 8 * len.div_ceil(PAGE))?
            {
                for page in fresh {
                    let (at, sum_at) = pages.places(&segment, page);
                    file.write_all_at(&pages.bytes[pages.span(page..page + 1)], at)?;
                    file.write_all_at(&pages.checksum(page), sum_at)?;
                }
            }
        }
        Ok(())
    }

    async fn on_disk(self: &Arc<Self>, mut pages: Pages, work: fn(&Self, &mut Pages)) -> Result<Pages> {
        let cache = self.clone();
        let done = tokio::task::spawn_blocking(move || {
            work(&cache, &mut pages);
            pages
        });
        done.await.map_err(|error| {
            ErrorKind::Internal.error(format!("the cache failed ({error}). Please report it"))
        })
    }

    /// Fills `out` from `offset` on, and gives the bytes that had to be fetched. `full_name` is the object's.
    pub async fn read(
        self: &Arc<Self>,
        bucket: &Bucket,
        object: &Object,
        full_name: &str,
        offset: u64,
        out: &mut [u8],
    ) -> Result<u64> {
        let (name, mut fetched) =
            (xxh3_128(format!("{full_name} {} {}", object.size, object.version).as_bytes()), 0);
        for (from, out) in (offset..).step_by(REQUEST_BYTES).zip(out.chunks_mut(REQUEST_BYTES)) {
            let (start, end) =
                (from / PAGE * PAGE, (from + out.len() as u64).next_multiple_of(PAGE).min(object.size));
            let (bytes, present) =
                (vec![0; (end - start) as usize], vec![false; (end - start).div_ceil(PAGE) as usize]);
            let mut pages =
                self.on_disk(Pages { name, size: object.size, start, bytes, present }, Self::load).await?;
            let absent = |present: &bool| !present;
            if let Some((first, last)) =
                pages.present.iter().position(absent).zip(pages.present.iter().rposition(absent))
            {
                let span = pages.span(first..last + 1);
                let chunks = bucket.get(object, start + span.start as u64..start + span.end as u64).await?;
                fetched += span.len() as u64;
                copy_chunks(&chunks, &mut pages.bytes[span]);
                if self.trouble.get().is_none() {
                    pages = self.on_disk(pages, |cache, pages| cache.note(cache.save(pages))).await?;
                }
            }
            out.copy_from_slice(&pages.bytes[(from - start) as usize..][..out.len()]);
        }
        Ok(fetched)
    }
}
