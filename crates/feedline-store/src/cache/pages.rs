//! Lays out an object's bytes as checksummed pages in segment files. `docs/formats.md` gives the format.
//!
//! Every writer of a page writes the same bytes, and a page that a kill has torn fails its checksum. So pages need
//! neither locks nor syncs.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::quota::Quota;
use crate::location::Object;

const PAGE: u64 = 64 << 10;
/// The bytes of an object that one file holds. A segment is also the unit of eviction.
const SEGMENT: u64 = 64 * PAGE;
const CHECKSUM_BYTES: u64 = 8;

/// A run of whole pages of one version of an object, in memory.
pub(super) struct Pages {
    /// A hash of the object's full name, size and version.
    id: u128,
    object_size: u64,
    /// The offset of the first page in the object.
    pub start: u64,
    pub bytes: Vec<u8>,
    /// For each page, whether it was found on disk.
    present: Vec<bool>,
}

impl Pages {
    /// The pages that cover `range` of `object`, zeroed.
    pub fn covering(id: u128, object: &Object, range: Range<u64>) -> Self {
        let start = range.start / PAGE * PAGE;
        let len = range.end.next_multiple_of(PAGE).min(object.size) - start;
        let present = vec![false; len.div_ceil(PAGE) as usize];
        Self { id, object_size: object.size, start, bytes: vec![0; len as usize], present }
    }

    /// The part of `bytes` from the first page that is not present to the last.
    pub fn missing(&self) -> Option<Range<usize>> {
        let first = self.present.iter().position(|present| !present)?;
        let last = self.present.iter().rposition(|present| !present)?;
        Some(self.span(first..last + 1))
    }

    /// Reads the pages that are on disk and intact, and marks their files as used.
    pub fn load(&mut self, folder: &Path) {
        for (segment, pages) in self.segments() {
            let Ok(file) = File::open(self.path(folder, &segment)) else { continue };
            for page in pages {
                let (page_at, checksum_at) = self.offsets(&segment, page);
                let (span, mut checksum) = (self.span(page..page + 1), [0; 8]);
                self.present[page] = file.read_exact_at(&mut checksum, checksum_at).is_ok()
                    && checksum != [0; 8]
                    && file.read_exact_at(&mut self.bytes[span], page_at).is_ok()
                    && checksum == self.checksum(page);
            }
            let _ = file.set_modified(SystemTime::now());
        }
    }

    /// Writes the pages that were not present, as far as `quota` allows.
    pub fn save(&self, quota: &Quota) -> io::Result<()> {
        for (segment, pages) in self.segments() {
            let mut new_pages = pages.filter(|&page| !self.present[page]).peekable();
            let len = segment.end - segment.start;
            let file_len = len + CHECKSUM_BYTES * len.div_ceil(PAGE);
            if new_pages.peek().is_some()
                && let Some(file) = quota.open(&self.path(&quota.folder, &segment), file_len)?
            {
                for page in new_pages {
                    let (page_at, checksum_at) = self.offsets(&segment, page);
                    file.write_all_at(&self.bytes[self.span(page..page + 1)], page_at)?;
                    file.write_all_at(&self.checksum(page), checksum_at)?;
                }
            }
        }
        Ok(())
    }

    /// Yields each segment that these pages touch: its byte range in the object, and its pages' indexes in this run.
    fn segments(&self) -> impl Iterator<Item = (Range<u64>, Range<usize>)> + use<> {
        let (start, end, size) = (self.start, self.start + self.bytes.len() as u64, self.object_size);
        (start / SEGMENT..end.div_ceil(SEGMENT)).map(move |number| {
            let segment = number * SEGMENT..size.min((number + 1) * SEGMENT);
            let index = |offset: u64| (offset - start).div_ceil(PAGE) as usize;
            let pages = index(segment.start.max(start))..index(segment.end.min(end));
            (segment, pages)
        })
    }

    fn path(&self, folder: &Path, segment: &Range<u64>) -> PathBuf {
        let (id, number) = (self.id, segment.start / SEGMENT);
        folder.join(format!("{:02x}/{id:032x}-{number}", (id as u8).wrapping_add(number as u8)))
    }

    /// The part of `bytes` that `pages` take.
    fn span(&self, pages: Range<usize>) -> Range<usize> {
        pages.start * PAGE as usize..self.bytes.len().min(pages.end * PAGE as usize)
    }

    /// The offsets of a page and of its checksum in the file of `segment`.
    fn offsets(&self, segment: &Range<u64>, page: usize) -> (u64, u64) {
        let page_at = self.start + page as u64 * PAGE - segment.start;
        (page_at, segment.end - segment.start + CHECKSUM_BYTES * (page_at / PAGE))
    }

    /// A page's checksum. The seed ties it to its object and offset, so that no other intact page can pass for it.
    fn checksum(&self, page: usize) -> [u8; 8] {
        let seed = self.id as u64 ^ (self.start + page as u64 * PAGE);
        xxh3_64_with_seed(&self.bytes[self.span(page..page + 1)], seed).max(1).to_le_bytes()
    }
}
