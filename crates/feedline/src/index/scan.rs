//! Reading a tar's headers into an index.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};

use feedline_store::{Cancel, Error, ErrorKind, Limit, Location, Object, Result, Store, printable};
use indicatif::ProgressBar;
use tar::EntryType;

use super::format::{INLINE, Index, Member, Record, TAR_BLOCK, header_check};
use super::names::{split_name, trim_path};
use super::reader::Reader;

const REMEDY: &str = "Copy or pack the shard again, or leave it out";
/// More zeros than any tar program pads with. An unfinished download can look like this.
const SUSPECT_ZEROS: u64 = 1 << 20;

/// Indexes `object`. Errors call it `name`.
pub(crate) fn scan_file(store: &Store, object: &Object, name: &Location, cancel: &Cancel) -> Result<Index> {
    scan(&mut Reader::new(store, object, cancel, &ProgressBar::hidden()), name)
}

pub(super) fn scan(reader: &mut Reader, name: &Location) -> Result<Index> {
    let size = reader.object.size;
    let fault = |problem: String| ErrorKind::Data.at(name, format!("{problem}. {REMEDY}"));
    if size == 0 {
        return Err(fault("the file is empty".into()));
    }
    let member_limit = Limit::MEMBER_BYTES.get()?;
    let tape =
        RefCell::new(Tape { reader, at: 0, header_bytes: 0, header_limit: Limit::HEADER_BYTES.get()? });
    let mut archive = tar::Archive::new(Head(&tape));
    // Otherwise everything after a block of zeros, as in two tars joined by `cat`, would be lost unnoticed.
    archive.set_ignore_zeros(true);

    let mut found = Found::default();
    let (mut end, mut longest_gap) = (0, 0);
    for entry in archive.entries_with_seek().map_err(|error| Error::io(name, &error))? {
        let mut entry = entry.map_err(|error| tape.borrow().explain(name, end, &error))?;
        let sparse = is_sparse(&mut entry);
        let (path, offset, kind) =
            (entry.path_bytes(), entry.raw_file_position(), entry.header().entry_type());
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
            let start = offset - TAR_BLOCK;
            return Err(fault(problem(&format!(
                "the shard is cut at byte {size}, inside this member (offset {start})"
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
                found.add(
                    path,
                    Member { name: 0, offset, size: entry.size(), check: header_check(&header), inline },
                );
            }
            EntryType::Link => {
                let target = entry.link_name_bytes().unwrap_or_default();
                let member = found.files.get(trim_path(&target)).copied();
                let lost = || {
                    fault(problem(&format!(
                        "it links to {}, which is not before it in the shard",
                        printable(&target)
                    )))
                };
                found.add(path, member.ok_or_else(lost)?);
            }
            EntryType::Regular | EntryType::Directory | EntryType::XGlobalHeader => {}
            _ => {
                found.ignored += 1;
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

fn is_sparse(entry: &mut tar::Entry<impl Read>) -> bool {
    let kind = entry.header().entry_type();
    if kind.is_pax_global_extensions() {
        return false;
    }
    let mut records = entry.pax_extensions().ok().flatten().into_iter().flatten().flatten();
    kind.is_gnu_sparse() || records.any(|record| record.key_bytes().starts_with(b"GNU.sparse."))
}

/// The members met so far, grouped by key in the order that the keys first came.
#[derive(Default)]
struct Found {
    records: Vec<Record>,
    by_key: HashMap<Vec<u8>, usize>,
    names: HashMap<String, usize>,
    /// By path, for hard links.
    files: HashMap<Vec<u8>, Member>,
    ignored: u64,
    symlinks: u64,
}

impl Found {
    fn add(&mut self, path: &[u8], member: Member) {
        self.files.insert(path.to_vec(), member);
        let Some((key, name)) = split_name(path) else {
            self.ignored += 1;
            return;
        };
        let count = self.names.len();
        let name = *self.names.entry(name).or_insert(count);
        let count = self.records.len();
        let at = match self.records.last() {
            Some(last) if last.key == key => count - 1,
            _ => *self.by_key.entry(key.to_vec()).or_insert(count),
        };
        if at == count {
            self.records.push(Record { key: key.to_vec(), members: Vec::new() });
        }
        self.records[at].members.push(Member { name, ..member });
    }

    fn into_index(mut self, mut warnings: Vec<String>) -> Result<Index, String> {
        let mut names = vec![String::new(); self.names.len()];
        self.names.into_iter().for_each(|(name, at)| names[at] = name);
        for Record { key, members } in &mut self.records {
            members.sort_by_key(|member| &names[member.name]);
            if let Some([first, second]) = members.windows(2).find(|pair| pair[0].name == pair[1].name) {
                return Err(format!(
                    "{}.{} is in it twice, at offsets {} and {}. Give each sample its own key, and pack the shard again",
                    printable(key),
                    printable(&names[first.name]),
                    first.span().start,
                    second.span().start
                ));
            }
        }
        if self.symlinks > 0 {
            warnings.push(format!(
                "{} symbolic links in it are ignored. Pack it with tar --dereference",
                self.symlinks
            ));
        }
        Ok(Index::build(&self.records, names, self.ignored, warnings))
    }
}

/// The shard as the `tar` crate sees it: filled up to a whole block, with a bound on what it may gather.
struct Tape<'r, 'a> {
    reader: &'r mut Reader<'a>,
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
            "it is not a tar file. Name WebDataset shards: .tar, .tar.gz, .tgz or .tar.zst".into()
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
            SeekFrom::Start(at) => Some(at),
            SeekFrom::Current(by) => tape.at.checked_add_signed(by),
            SeekFrom::End(by) => tape.reader.object.size.checked_add_signed(by),
        }
        .ok_or(io::ErrorKind::InvalidInput)?;
        Ok(tape.at)
    }
}
