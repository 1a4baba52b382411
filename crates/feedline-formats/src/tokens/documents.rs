//! Where the documents of one token file begin.
//!
//! An index may have gigabytes, so it is read from the local disk a page at a time, and only some pages are kept.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use feedline_core::{DecodeError, ErrorKind, PerProcess, Result, lock};
use feedline_store::{LocalFile, Location, Object};

use super::megatron::{Header, ReadAt};

/// The documents in a page.
const PAGE: u64 = 1024;
/// The pages that a process keeps, of all indexes together. They take 64 MiB.
const KEPT_PAGES: u64 = 8192;
const UNKNOWN: u64 = u64::MAX;

/// The first token of each of its documents, and then the end of the last.
type Page = Arc<Vec<u64>>;
type Slot = Mutex<Option<([u64; 2], Page)>>;

pub(crate) enum Documents {
    /// All have one length. A file with no index is one document.
    Even {
        count: u64,
        length: u64,
    },
    Indexed(Box<Index>),
}

pub(crate) struct Index {
    header: Header,
    /// The index as the user knows it, and its local copy.
    location: Location,
    file: Object,
    /// The first token of each page, once it has been looked up.
    page_starts: Vec<AtomicU64>,
    /// Where its pages begin among those of all indexes.
    first_slot: u64,
}

fn reading<T>(
    location: &Location,
    file: &Object,
    work: impl FnOnce(ReadAt) -> Result<T, DecodeError>,
) -> Result<T> {
    let file = LocalFile::open(file)?;
    // A damaged index is no fault of one sample, and must not be skipped.
    work(&|offset, out| file.read(offset, out)).map_err(|error| match error {
        DecodeError::BadSample(problem) => ErrorKind::Storage.at(location, problem),
        DecodeError::Other(error) => error,
    })
}

impl Index {
    /// Opens the local `file`, which is or copies the index at `location`, for a `.bin` of `data_bytes`.
    pub fn open(location: &Location, file: Object, data_bytes: u64) -> Result<(Self, Header)> {
        static PAGES: AtomicU64 = AtomicU64::new(0);
        let header = reading(location, &file, |read| Header::read(read, file.size, data_bytes))
            .map_err(|error| ErrorKind::Data.error(error.to_string()))?;
        let pages = header.documents.div_ceil(PAGE);
        let (page_starts, first_slot) =
            ((0..pages).map(|_| UNKNOWN.into()).collect(), PAGES.fetch_add(pages, Ordering::Relaxed));
        Ok((Self { header, location: location.clone(), file, page_starts, first_slot }, header))
    }

    fn page(&self, number: u64) -> Result<Page> {
        static SLOTS: PerProcess<Vec<Slot>> = PerProcess::new();
        let slots = SLOTS.get_or(|| (0..KEPT_PAGES).map(|_| Slot::default()).collect());
        let (key, mut slot) =
            ([self.first_slot, number], lock(&slots[((self.first_slot + number) % KEPT_PAGES) as usize]));
        if let Some((_, page)) = slot.as_ref().filter(|(kept, _)| *kept == key) {
            return Ok(page.clone());
        }
        let documents = number * PAGE..self.header.documents.min((number + 1) * PAGE);
        let page = Arc::new(reading(&self.location, &self.file, |read| self.header.starts(read, documents))?);
        self.page_starts[number as usize].store(page[0], Ordering::Relaxed);
        Ok(slot.insert((key, page)).1.clone())
    }

    fn page_start(&self, number: u64) -> Result<u64> {
        let known = &self.page_starts[number as usize];
        if known.load(Ordering::Relaxed) == UNKNOWN {
            let start = reading(&self.location, &self.file, |read| self.header.start(read, number * PAGE))?;
            known.store(start, Ordering::Relaxed);
        }
        Ok(known.load(Ordering::Relaxed))
    }

    /// The page with the document that holds `token`.
    fn page_of(&self, token: u64) -> Result<u64> {
        let mut pages = 0..self.page_starts.len() as u64;
        while pages.end - pages.start > 1 {
            let middle = pages.start.midpoint(pages.end);
            *(if self.page_start(middle)? <= token { &mut pages.start } else { &mut pages.end }) = middle;
        }
        Ok(pages.start)
    }
}

impl Documents {
    pub fn count(&self) -> u64 {
        match self {
            Self::Even { count, .. } => *count,
            Self::Indexed(index) => index.header.documents,
        }
    }

    /// The tokens of `document`.
    pub fn tokens_of(&self, document: u64) -> Result<Range<u64>> {
        match self {
            Self::Even { length, .. } => Ok(document * length..(document + 1) * length),
            Self::Indexed(index) => {
                let (page, at) = (index.page(document / PAGE)?, (document % PAGE) as usize);
                Ok(page[at]..page[at + 1])
            }
        }
    }

    /// Calls `visit` with all the tokens of each document that has any of `tokens`, which must not be empty.
    pub fn each_within(&self, tokens: Range<u64>, mut visit: impl FnMut(Range<u64>)) -> Result<()> {
        let index = match self {
            Self::Indexed(index) => index,
            Self::Even { length, .. } => {
                (tokens.start / length..tokens.end.div_ceil(*length))
                    .for_each(|at| visit(at * length..(at + 1) * length));
                return Ok(());
            }
        };
        for number in index.page_of(tokens.start)?..index.page_starts.len() as u64 {
            let page = index.page(number)?;
            let first = page.partition_point(|&start| start <= tokens.start).saturating_sub(1);
            let documents = page[first..].windows(2).take_while(|pair| pair[0] < tokens.end);
            documents.filter(|pair| pair[0] < pair[1]).for_each(|pair| visit(pair[0]..pair[1]));
            if page[page.len() - 1] >= tokens.end {
                break;
            }
        }
        Ok(())
    }
}
