//! Indexes a MindRecord file, by going from the length of each map and blob to that of the next.

use std::collections::HashMap;
use std::ops::Range;

use feedline_core::{ErrorKind, Result, memory};
use feedline_store::Location;

use super::header::{Header, MAX_BYTES, Page, PageType};
use super::layout::{Group, Head, LENGTH_BYTES};
use crate::table::OffsetsBuilder;

/// Fills a buffer from an offset of the file.
pub(crate) type Fill<'a> = &'a mut dyn FnMut(u64, &mut [u8]) -> Result<()>;

struct Scan<'a> {
    location: &'a Location,
    size: u64,
    fill: Fill<'a>,
}

/// The offsets that the maps, or the blobs, would have if there were nothing between the groups.
#[derive(Default)]
struct Run {
    offsets: OffsetsBuilder,
    end: u64,
}

/// The index of the file at `location`, which has `size` bytes.
pub(crate) fn scan<'a>(location: &'a Location, size: u64, fill: Fill<'a>) -> Result<(Head, Vec<u8>)> {
    let mut scan = Scan { location, size, fill };
    let header = scan.header()?;
    let packs_integers = header.packs_integers().map_err(|problem| scan.bad(problem))?;
    let (mut blob_pages, mut maps) = (Vec::new(), HashMap::new());
    for page in header.page.iter().flatten() {
        let range = scan.page_range(&header, page)?;
        match page.page_type {
            PageType::Blob => blob_pages.push((page, range)),
            PageType::Raw => maps.extend(
                (page.row_group_ids.iter().flatten())
                    .map(|group| (group.id, range.start.saturating_add(group.offset)..range.end)),
            ),
        }
    }
    blob_pages.sort_by_key(|(page, _)| (page.start_row_id, page.end_row_id));

    let (mut runs, mut groups, mut rows) = (<[Run; 2]>::default(), Vec::new(), 0);
    runs.iter_mut().try_for_each(|run| run.offsets.push(0)).map_err(|problem| scan.bad(problem))?;
    for (page, blobs) in blob_pages {
        let count = page.end_row_id.checked_sub(rows).filter(|_| page.start_row_id == rows);
        let (Some(count), Some(maps)) = (count, maps.remove(&page.page_type_id)) else {
            return Err(scan.bad(format!("its header lacks the page of row {rows}")));
        };
        let shifts = [maps.start.wrapping_sub(runs[0].end), blobs.start.wrapping_sub(runs[1].end)];
        groups.push(Group { first_row: rows, shifts });
        scan.walk(maps, count, &mut runs[0])?;
        let end = scan.walk(blobs.clone(), count, &mut runs[1])?;
        // Pages that overlap could otherwise make a small file stand for any number of rows.
        if end != blobs.end || runs[1].end > size {
            return Err(scan.bad(format!("the rows of its page at byte {} do not fit it", blobs.start)));
        }
        rows = page.end_row_id;
    }
    let [maps, blobs] = runs.map(|run| run.offsets.steps);
    let written_with =
        (header.shard_addresses.first().cloned().unwrap_or_default(), header.shard_addresses.len());
    let head =
        Head { fields: header.fields(), packs_integers, groups, map_offsets_len: maps.len(), written_with };
    Ok((head, [maps, blobs].concat()))
}

impl Scan<'_> {
    fn bad(&self, problem: String) -> feedline_core::Error {
        ErrorKind::Data.at(self.location, format!("{problem}. Copy it again, or leave it out"))
    }

    fn length_at(&mut self, offset: u64) -> Result<u64> {
        let mut bytes = [0; LENGTH_BYTES as usize];
        (self.fill)(offset, &mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    fn header(&mut self) -> Result<Header> {
        let len = self.length_at(0)?;
        if len == 0 || len > MAX_BYTES.min(self.size.saturating_sub(LENGTH_BYTES)) {
            let problem = "it has no MindRecord header: it is cut or encrypted, or was never committed";
            return Err(self.bad(problem.into()));
        }
        let mut json = Vec::new();
        memory::first_bytes(&mut json, len as usize).map_err(|problem| self.bad(problem))?;
        (self.fill)(LENGTH_BYTES, &mut json)?;
        serde_json::from_slice(&json).map_err(|error| self.bad(format!("its header is damaged ({error})")))
    }

    /// The part of the file that `page` uses.
    fn page_range(&self, header: &Header, page: &Page) -> Result<Range<u64>> {
        let start = page.page_id.saturating_mul(header.page_size).saturating_add(header.header_size);
        match start.saturating_add(page.page_size) {
            end if end <= self.size || page.page_size == 0 => Ok(start..end),
            end => Err(self.bad(format!(
                "it is cut at byte {}, before its page {} ends at byte {end}",
                self.size, page.page_id
            ))),
        }
    }

    /// Adds the `count` maps or blobs at the start of `range` to `run`, and returns where they end.
    fn walk(&mut self, range: Range<u64>, count: u64, run: &mut Run) -> Result<u64> {
        (0..count).try_fold(range.start, |at, _| {
            let len = self.length_at(at)?.saturating_add(LENGTH_BYTES);
            if len > range.end.saturating_sub(at) {
                return Err(self.bad(format!("the length of its record at byte {at} is damaged")));
            }
            run.end += len;
            run.offsets.push(run.end).map_err(|problem| self.bad(problem))?;
            Ok(at + len)
        })
    }
}
