//! Scans a tar's headers to make its index.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use feedline_core::path::split_ending;
use feedline_core::{Cancel, Error, ErrorKind, Limit, Result, printable};
use feedline_store::{Location, Object, Store};
use tar::EntryType;

use super::entries::Entries;
use super::index::{Entry, Index, MAX_INLINE, header_check};
use super::pack_note::PackNote;
use crate::digest::TAR_BLOCK;
use crate::names::{split_name, trim_path};
use crate::read::BufferedReader;

const REMEDY: &str = "Copy or pack the shard again, or leave it out";
/// No tar program pads with more zeros than this, but an unfinished download can have them.
const SUSPECT_ZEROS: u64 = 1 << 20;

/// Indexes `object`. Errors call it `name`, which differs for an unpacked copy or a staged file.
pub fn scan_file(store: &Store, object: &Object, name: &Location, cancel: &Cancel) -> Result<Index> {
    scan(&mut BufferedReader::new(store, object, cancel), name)
}

pub(super) fn scan(reader: &mut BufferedReader, name: &Location) -> Result<Index> {
    reader.with_one_check(|reader| {
        let mut entries = Entries::default();
        let warning = read_headers(reader, name, 0..reader.object.size, &mut entries)?;
        into_index(reader, name, entries, warning)
    })
}

/// Makes each file a sample, whose key is its path. A tar of tars counts as a folder for each of those.
pub(super) fn scan_whole_paths(reader: &mut BufferedReader, name: &Location) -> Result<Index> {
    reader.with_one_check(|reader| {
        let (mut outer, mut inner) = (Entries::with_whole_paths(), Entries::with_whole_paths());
        // The bar would be full before the inner tars are begun.
        let progress = reader.progress.take();
        let mut warning = read_headers(reader, name, 0..reader.object.size, &mut outer)?;
        reader.progress = progress;
        let Some(tars) = outer.inner_tars() else { return into_index(reader, name, outer, warning) };
        for (path, span) in tars {
            inner.folder = Some([split_ending(path).0, b"/"].concat());
            let own = read_headers(reader, &name.child(path), span, &mut inner)?;
            warning = warning.or(own.map(|warning| format!("{}: {warning}", printable(path))));
        }
        into_index(reader, name, inner, warning)
    })
}

fn into_index(
    reader: &mut BufferedReader,
    name: &Location,
    entries: Entries,
    warning: Option<String>,
) -> Result<Index> {
    let mut index =
        entries.into_index(Vec::from_iter(warning)).map_err(|problem| ErrorKind::Data.at(name, problem))?;
    index.summary.probe_hash = reader.hash(index.probes(reader.object.size))?;
    index.tie_to(reader.object);
    Ok(index)
}

/// Adds the files of the tar that fills `span` to `entries`. Returns a warning if it may be incomplete.
fn read_headers(
    reader: &mut BufferedReader,
    name: &Location,
    span: Range<u64>,
    entries: &mut Entries,
) -> Result<Option<String>> {
    let size = span.end;
    let damaged = |problem: String| ErrorKind::Data.at(name, format!("{problem}. {REMEDY}"));
    let no_memory = |problem: String| ErrorKind::Data.at(name, problem);
    if span.is_empty() {
        return Err(damaged("the file is empty".into()));
    }
    let member_limit = Limit::MEMBER_BYTES.get()?;
    let start = read_plain_headers(reader, name, span, member_limit, entries)?;
    let header_limit = Limit::HEADER_BYTES.get()?;
    let cursor = RefCell::new(Cursor { reader, start, size, position: start, header_bytes: 0, header_limit });
    let mut archive = tar::Archive::new(SharedCursor(&cursor));
    // Otherwise everything after a block of zeros, as in two tars joined by `cat`, would be lost unnoticed.
    archive.set_ignore_zeros(true);

    // `end` is where the last member ended. A gap is the zeros between two members.
    let (mut end, mut longest_gap) = (start, 0);
    for entry in archive.entries_with_seek().map_err(|error| Error::io(name, &error))? {
        let mut entry = entry.map_err(|error| cursor.borrow().explain(name, end, &error))?;
        let sparse = read_extensions(&mut entry, entries);
        let (path, offset, kind) =
            (entry.path_bytes(), start + entry.raw_file_position(), entry.header().entry_type());
        let (path, mut cursor) = (trim_path(&path), cursor.borrow_mut());
        let problem = |problem: &str| format!("{}: {problem}", printable(path));
        if sparse {
            return Err(ErrorKind::Data
                .at(name, problem("a sparse member cannot be read in place. Pack it without --sparse")));
        }
        longest_gap = longest_gap.max(offset.saturating_sub(end).saturating_sub(cursor.header_bytes));
        cursor.header_bytes = 0;
        end = offset.saturating_add(entry.size()).saturating_add(TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK;
        if end > size {
            let header = offset - TAR_BLOCK;
            return Err(damaged(problem(&format!(
                "the shard is cut at byte {size}, inside this member (offset {header})"
            ))));
        }
        if entry.size() > member_limit {
            let over = Limit::MEMBER_BYTES.exceeded(member_limit);
            return Err(ErrorKind::Data.at(name, problem(&format!("its {} bytes are {over}", entry.size()))));
        }

        match kind {
            EntryType::Regular | EntryType::Continuous if !path.ends_with(b"/") => {
                let mut header = [0; TAR_BLOCK as usize];
                cursor.reader.fill(offset - TAR_BLOCK, &mut header)?;
                let file = read_entry(cursor.reader, &header, offset, entry.size())?;
                entries.add(path, file).map_err(no_memory)?;
            }
            EntryType::Link => {
                let target = entry.link_name_bytes().unwrap_or_default();
                let Some(file) = entries.link_target(trim_path(&target)).map_err(no_memory)? else {
                    let lost =
                        format!("it links to {}, which is not before it in the shard", printable(&target));
                    return Err(damaged(problem(&lost)));
                };
                entries.add(path, file).map_err(no_memory)?;
            }
            EntryType::Regular | EntryType::Directory | EntryType::XGlobalHeader => {}
            _ => {
                entries.ignored.add(path);
                entries.symlinks += u64::from(kind.is_symlink() && split_name(path).is_some());
            }
        }
    }

    Ok(if end == size {
        Some("it has no end marker, so it may be cut. Compare its size with the original's".into())
    } else if longest_gap.max(size - end) > SUSPECT_ZEROS {
        Some("it holds a long run of zeros, as an unfinished copy does. Compare it with the original".into())
    } else {
        None
    })
}

/// The entry for the file of `size` bytes at `offset`. [`Entries::add`] fills in its name.
fn read_entry(reader: &mut BufferedReader, header: &[u8], offset: u64, size: u64) -> Result<Entry> {
    let mut inline = [0; MAX_INLINE];
    reader.fill(offset, inline.get_mut(..size as usize).unwrap_or_default())?;
    Ok(Entry { name: 0, offset, size, check: header_check(header), inline })
}

/// Reads files and folders for as long as each has a single, valid header, and returns the offset where they end.
///
/// Most tars have nothing else, and the `tar` crate, which reads the rest, takes twice as long.
fn read_plain_headers(
    reader: &mut BufferedReader,
    name: &Location,
    span: Range<u64>,
    member_limit: u64,
    entries: &mut Entries,
) -> Result<u64> {
    let (mut start, mut block) = (span.start, [0; TAR_BLOCK as usize]);
    loop {
        reader.fill(start, &mut block)?;
        let (header, offset) = (tar::Header::from_byte_slice(&block), start + TAR_BLOCK);
        // The checksum's own eight bytes count as spaces.
        let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>();
        let is_valid = header.cksum().ok() == Some(sum(&block) - sum(&block[148..156]) + 8 * 32);
        let room = span.end.checked_sub(offset).map(|room| room / TAR_BLOCK * TAR_BLOCK);
        let size =
            header.entry_size().ok().filter(|&size| is_valid && Some(size) <= room && size <= member_limit);
        let (Some(size), path) = (size, header.path_bytes()) else { return Ok(start) };
        match header.entry_type() {
            EntryType::Regular if !trim_path(&path).ends_with(b"/") => {
                let entry = read_entry(reader, &block, offset, size)?;
                entries.add(trim_path(&path), entry).map_err(|problem| ErrorKind::Data.at(name, problem))?;
            }
            EntryType::Directory => {}
            _ => return Ok(start),
        }
        start = offset + size.next_multiple_of(TAR_BLOCK);
    }
}

/// Keeps any pack note in the entry's pax records, and returns whether the entry is a sparse file.
fn read_extensions(entry: &mut tar::Entry<impl Read>, entries: &mut Entries) -> bool {
    let kind = entry.header().entry_type();
    let mut records = entry.pax_extensions().ok().flatten().into_iter().flatten().map_while(Result::ok);
    if kind.is_pax_global_extensions() {
        entries.note = entries
            .note
            .take()
            .or_else(|| records.find_map(|record| PackNote::from_comment(record.value_bytes())));
        return false;
    }
    kind.is_gnu_sparse() || records.any(|record| record.key_bytes().starts_with(b"GNU.sparse."))
}

/// The shard as the `tar` crate sees it: padded to a whole block, and with a limit on the size of a member's headers.
struct Cursor<'r, 'a> {
    reader: &'r mut BufferedReader<'a>,
    /// The offset that the `tar` crate takes for the start of the archive.
    start: u64,
    /// The offset at which the tar ends.
    size: u64,
    position: u64,
    /// The bytes that have been read since the last member, apart from padding.
    header_bytes: u64,
    header_limit: u64,
}

impl Cursor<'_, '_> {
    /// Words an `error` of the `tar` crate for the user. `end` is where the last whole member ended.
    fn explain(&self, name: &Location, end: u64, error: &io::Error) -> Error {
        let size = self.size;
        if error.get_ref().is_some_and(|inner| inner.is::<Error>()) {
            return Error::io(name, error);
        }
        let problem = if self.header_bytes > self.header_limit {
            format!("the header at offset {end} is {}", Limit::HEADER_BYTES.exceeded(self.header_limit))
        } else if end == 0 && self.position <= TAR_BLOCK {
            "it is not a tar file (plain, gzip, zstd, bzip2 or xz), nor any other kind of source. Name shards, a zip, a folder, \
             a label list, or an IDX or CIFAR file"
                .into()
        } else if self.position >= size {
            format!("the shard is cut at byte {size}, inside the header at offset {end}. {REMEDY}")
        } else {
            format!("the header at offset {} is damaged. {REMEDY}", self.position.saturating_sub(TAR_BLOCK))
        };
        ErrorKind::Data.at(name, problem)
    }
}

/// Shares the cursor between the `tar` crate and the scan, which reads between its steps.
struct SharedCursor<'t, 'r, 'a>(&'t RefCell<Cursor<'r, 'a>>);

impl Read for SharedCursor<'_, '_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let cursor = &mut *self.0.borrow_mut();
        let left = cursor.size.next_multiple_of(TAR_BLOCK).saturating_sub(cursor.position);
        let len = out.len().min(left.min(TAR_BLOCK) as usize);
        cursor.reader.fill(cursor.position, &mut out[..len]).map_err(io::Error::other)?;
        // Zeros count too unless they are a whole block where a header could start.
        let padding = out.len() as u64 == TAR_BLOCK && out[..len].iter().all(|&byte| byte == 0);
        cursor.header_bytes += if padding { 0 } else { len as u64 };
        cursor.position += len as u64;
        if cursor.header_bytes > cursor.header_limit {
            Err(io::ErrorKind::InvalidData.into())
        } else {
            Ok(len)
        }
    }
}

impl Seek for SharedCursor<'_, '_, '_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let mut cursor = self.0.borrow_mut();
        cursor.position = match to {
            SeekFrom::Start(at) => cursor.start.checked_add(at),
            SeekFrom::Current(by) => cursor.position.checked_add_signed(by),
            SeekFrom::End(by) => cursor.size.checked_add_signed(by),
        }
        .filter(|&at| at >= cursor.start)
        .ok_or(io::ErrorKind::InvalidInput)?;
        Ok(cursor.position - cursor.start)
    }
}
