//! Reading a tar's headers into an index.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom};

use feedline_core::{Cancel, Error, ErrorKind, Limit, Result, printable};
use feedline_store::{Location, Object, Store};
use indicatif::ProgressBar;
use tar::EntryType;

use super::format::{Entry, INLINE, Index, header_check};
use super::found::Found;
use super::note::Note;
use crate::digest::TAR_BLOCK;
use crate::names::{split_name, trim_path};
use crate::window::Window;

const REMEDY: &str = "Copy or pack the shard again, or leave it out";
/// More zeros than any tar program pads with. An unfinished download can look like this.
const SUSPECT_ZEROS: u64 = 1 << 20;

/// Indexes `object`. Errors call it `name`.
pub fn scan_file(store: &Store, object: &Object, name: &Location, cancel: &Cancel) -> Result<Index> {
    scan(&mut Window::new(store, object, cancel, &ProgressBar::hidden()), name)
}

pub(super) fn scan(reader: &mut Window, name: &Location) -> Result<Index> {
    reader.checked_once(|reader| read_headers(reader, name))
}

fn read_headers(reader: &mut Window, name: &Location) -> Result<Index> {
    let size = reader.object.size;
    let fault = |problem: String| ErrorKind::Data.at(name, format!("{problem}. {REMEDY}"));
    let full = |problem: String| ErrorKind::Data.at(name, problem);
    if size == 0 {
        return Err(fault("the file is empty".into()));
    }
    let member_limit = Limit::MEMBER_BYTES.get()?;
    let mut found = Found::default();
    let start = read_plain_headers(reader, name, member_limit, &mut found)?;
    let header_limit = Limit::HEADER_BYTES.get()?;
    let tape = RefCell::new(Tape { reader, start, at: start, header_bytes: 0, header_limit });
    let mut archive = tar::Archive::new(Head(&tape));
    // Otherwise everything after a block of zeros, as in two tars joined by `cat`, would be lost unnoticed.
    archive.set_ignore_zeros(true);

    let (mut end, mut longest_gap) = (start, 0);
    for entry in archive.entries_with_seek().map_err(|error| Error::io(name, &error))? {
        let mut entry = entry.map_err(|error| tape.borrow().explain(name, end, &error))?;
        let sparse = read_extensions(&mut entry, &mut found);
        let (path, offset, kind) =
            (entry.path_bytes(), start + entry.raw_file_position(), entry.header().entry_type());
        let (path, mut tape) = (trim_path(&path), tape.borrow_mut());
        let problem = |problem: &str| format!("{}: {problem}", printable(path));
        if sparse {
            return Err(ErrorKind::Data
                .at(name, problem("a sparse member cannot be read in place. Pack it without --sparse")));
        }
        longest_gap = longest_gap.max(offset.saturating_sub(end).saturating_sub(tape.header_bytes));
        tape.header_bytes = 0;
        end = offset.saturating_add(entry.size()).saturating_add(TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK;
        if end > size {
            let header = offset - TAR_BLOCK;
            return Err(fault(problem(&format!(
                "the shard is cut at byte {size}, inside this member (offset {header})"
            ))));
        }
        if entry.size() > member_limit {
            let over = Limit::MEMBER_BYTES.exceeded(member_limit);
            return Err(ErrorKind::Data.at(name, problem(&format!("its {} bytes are {over}", entry.size()))));
        }

        match kind {
            EntryType::Regular | EntryType::Continuous if !path.ends_with(b"/") => {
                let (mut header, mut inline) = ([0; TAR_BLOCK as usize], [0; INLINE]);
                tape.reader.fill(offset - TAR_BLOCK, &mut header)?;
                tape.reader.fill(offset, inline.get_mut(..entry.size() as usize).unwrap_or_default())?;
                found
                    .add(
                        path,
                        Entry { name: 0, offset, size: entry.size(), check: header_check(&header), inline },
                    )
                    .map_err(full)?;
            }
            EntryType::Link => {
                let target = entry.link_name_bytes().unwrap_or_default();
                let member = found.at(trim_path(&target)).map_err(full)?;
                let lost = || {
                    fault(problem(&format!(
                        "it links to {}, which is not before it in the shard",
                        printable(&target)
                    )))
                };
                found.add(path, member.ok_or_else(lost)?).map_err(full)?;
            }
            EntryType::Regular | EntryType::Directory | EntryType::XGlobalHeader => {}
            _ => {
                found.ignored.add(path);
                found.symlinks += u64::from(kind.is_symlink() && split_name(path).is_some());
            }
        }
    }

    let mut warnings = Vec::new();
    if end == size {
        warnings.push("it has no end marker, so it may be cut. Compare its size with the original's".into());
    } else if longest_gap.max(size - end) > SUSPECT_ZEROS {
        warnings.push(
            "it holds a long run of zeros, as an unfinished copy does. Compare it with the original".into(),
        );
    }
    let mut index = found.into_index(warnings).map_err(|problem| ErrorKind::Data.at(name, problem))?;
    let reader = &mut *tape.borrow_mut().reader;
    index.summary.probe_hash = reader.hash(index.probes(size))?;
    index.tie_to(reader.object);
    Ok(index)
}

/// Takes the files and folders that one sound header describes, for as long as they come, and gives their end.
///
/// Most tars have nothing else, and the `tar` crate's entries take twice as long.
fn read_plain_headers(
    reader: &mut Window,
    name: &Location,
    member_limit: u64,
    found: &mut Found,
) -> Result<u64> {
    let (mut start, mut block) = (0, [0; TAR_BLOCK as usize]);
    loop {
        reader.fill(start, &mut block)?;
        let (header, offset) = (tar::Header::from_byte_slice(&block), start + TAR_BLOCK);
        // The checksum's own eight bytes count as spaces.
        let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>();
        let is_sound = header.cksum().ok() == Some(sum(&block) - sum(&block[148..156]) + 8 * 32);
        let room = reader.object.size.checked_sub(offset).map(|room| room / TAR_BLOCK * TAR_BLOCK);
        let size =
            header.entry_size().ok().filter(|&size| is_sound && Some(size) <= room && size <= member_limit);
        let (Some(size), path) = (size, header.path_bytes()) else { return Ok(start) };
        match header.entry_type() {
            EntryType::Regular if !trim_path(&path).ends_with(b"/") => {
                let mut inline = [0; INLINE];
                reader.fill(offset, inline.get_mut(..size as usize).unwrap_or_default())?;
                found
                    .add(
                        trim_path(&path),
                        Entry { name: 0, offset, size, check: header_check(&block), inline },
                    )
                    .map_err(|problem| ErrorKind::Data.at(name, problem))?;
            }
            EntryType::Directory => {}
            _ => return Ok(start),
        }
        start = offset + size.next_multiple_of(TAR_BLOCK);
    }
}

/// Takes any note from the entry's pax records, and says whether it is a sparse file.
fn read_extensions(entry: &mut tar::Entry<impl Read>, found: &mut Found) -> bool {
    let kind = entry.header().entry_type();
    let mut records = entry.pax_extensions().ok().flatten().into_iter().flatten().map_while(Result::ok);
    if kind.is_pax_global_extensions() {
        found.note =
            found.note.take().or_else(|| records.find_map(|record| Note::from_comment(record.value_bytes())));
        return false;
    }
    kind.is_gnu_sparse() || records.any(|record| record.key_bytes().starts_with(b"GNU.sparse."))
}

/// The shard as the `tar` crate sees it: filled up to a whole block, with a bound on what it may gather.
struct Tape<'r, 'a> {
    reader: &'r mut Window<'a>,
    /// What the `tar` crate takes for the beginning.
    start: u64,
    at: u64,
    /// Bytes other than padding that were read since the last member.
    header_bytes: u64,
    header_limit: u64,
}

impl Tape<'_, '_> {
    /// `end` is where the last whole member ended.
    fn explain(&self, name: &Location, end: u64, error: &io::Error) -> Error {
        let size = self.reader.object.size;
        if error.get_ref().is_some_and(|inner| inner.is::<Error>()) {
            return Error::io(name, error);
        }
        let problem = if self.header_bytes > self.header_limit {
            format!("the header at offset {end} is {}", Limit::HEADER_BYTES.exceeded(self.header_limit))
        } else if end == 0 && self.at <= TAR_BLOCK {
            "it is not a tar file (plain, gzip or zstd), nor any other kind of source. Name shards, a zip, a folder, \
             a label list, or an IDX or CIFAR file"
                .into()
        } else if self.at >= size {
            format!("the shard is cut at byte {size}, inside the header at offset {end}. {REMEDY}")
        } else {
            format!("the header at offset {} is damaged. {REMEDY}", self.at.saturating_sub(TAR_BLOCK))
        };
        ErrorKind::Data.at(name, problem)
    }
}

/// Shares the tape between the `tar` crate and the scan, which reads between its steps.
struct Head<'t, 'r, 'a>(&'t RefCell<Tape<'r, 'a>>);

impl Read for Head<'_, '_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let tape = &mut *self.0.borrow_mut();
        let left = tape.reader.object.size.next_multiple_of(TAR_BLOCK).saturating_sub(tape.at);
        let len = out.len().min(left.min(TAR_BLOCK) as usize);
        tape.reader.fill(tape.at, &mut out[..len]).map_err(io::Error::other)?;
        // Zeros count too unless they are a whole block where a header could start.
        let padding = out.len() as u64 == TAR_BLOCK && out[..len].iter().all(|&byte| byte == 0);
        tape.header_bytes += if padding { 0 } else { len as u64 };
        tape.at += len as u64;
        if tape.header_bytes > tape.header_limit { Err(io::ErrorKind::InvalidData.into()) } else { Ok(len) }
    }
}

impl Seek for Head<'_, '_, '_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let mut tape = self.0.borrow_mut();
        tape.at = match to {
            SeekFrom::Start(at) => tape.start.checked_add(at),
            SeekFrom::Current(by) => tape.at.checked_add_signed(by),
            SeekFrom::End(by) => tape.reader.object.size.checked_add_signed(by),
        }
        .filter(|&at| at >= tape.start)
        .ok_or(io::ErrorKind::InvalidInput)?;
        Ok(tape.at - tape.start)
    }
}
