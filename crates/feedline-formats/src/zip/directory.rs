//! Reads the central directory of a zip, and decodes the file names in it.

use std::cell::RefCell;
use std::io;

use feedline_core::{Error, ErrorKind, Limit, Result, memory, option, printable};
use feedline_store::{Location, Object};
use rawzip::extra_fields::ExtraFieldId;
use rawzip::{CompressionMethod, ZipFileHeaderRecord, ZipLocator};

use super::container::{LOCAL_HEADER, METHODS};
use crate::context::Context;
use crate::encoding::{self, CP437, Charset, DEFAULT_CHARSET};
use crate::files::{File, Storage};
use crate::names::{Ignored, is_junk, trim_path};
use crate::read::BufferedReader;

/// The size of a local header with the longest name and extra fields.
const MAX_HEADER: u64 = LOCAL_HEADER as u64 + 2 * 0xffff;
const ENCRYPTED: &str = "it is encrypted. Unpack it with its password, and use the folder or a plain zip";
const MULTI_PART: &str =
    "it is one part of a multi-part zip. Join the parts with `zip -s 0 FILE --out whole.zip`";

pub(super) struct Directory {
    /// The files, sorted by their decoded names.
    pub files: Vec<File>,
    /// The symbolic links, which are not followed.
    pub links: Ignored,
    /// The warning that the encoding of the names was guessed, if it was.
    pub encoding_warning: Option<String>,
}

/// A file or a folder as the directory lists it.
struct Entry {
    path: Vec<u8>,
    /// Whether the path is neither ASCII nor marked as UTF-8.
    needs_decoding: bool,
    size: u64,
    /// The offset of the local header.
    start: u64,
    compressed_size: u64,
    method: CompressionMethod,
    crc: u32,
}

/// Lets `rawzip`, which reads through a shared reference, use a [`BufferedReader`].
struct SharedReader<'r>(RefCell<BufferedReader<'r>>);

impl rawzip::ReaderAt for SharedReader<'_> {
    fn read_at(&self, out: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.borrow_mut().read_at(offset, out).map_err(io::Error::other)
    }
}

pub(super) fn read_directory(context: &Context, object: &Object) -> Result<Directory> {
    let (location, mut links) = (&object.location, Ignored::default());
    let (mut entries, mut end) = read_entries(context, object, &mut links)?;
    let encoding_warning = decode_names(&mut entries, context.charset, location)?;

    // An entry may reach no further than the next one's start. A zip bomb's overlapping entries thus lack room.
    entries.sort_by_key(|entry| entry.start);
    let (mut files, max_bytes) = (Vec::with_capacity(entries.len()), Limit::MEMBER_BYTES.get()?);
    for entry in entries.into_iter().rev() {
        let room = end.saturating_sub(entry.start);
        end = end.min(entry.start);
        if !entry.path.is_empty() && !entry.path.ends_with(b"/") {
            files.push(entry.into_file(room, max_bytes, location));
        }
    }
    files.reverse();
    files.sort_by(|a, b| a.path.cmp(&b.path));
    if let Some([first, second]) =
        files.windows(2).find(|pair| pair[0].path == pair[1].path && !is_junk(&pair[0].path))
    {
        let start =
            |file: &File| if let Storage::Embedded { range, .. } = &file.storage { range.start } else { 0 };
        let (name, first, second) = (printable(&first.path), start(first), start(second));
        let problem = format!("{name} is in it twice, at offsets {first} and {second}. Make the zip again");
        return Err(ErrorKind::Data.at(location, problem));
    }
    Ok(Directory { files, links, encoding_warning })
}

/// Returns the directory's entries, apart from its `links`, and the offset at which their data must end.
fn read_entries(context: &Context, object: &Object, links: &mut Ignored) -> Result<(Vec<Entry>, u64)> {
    let reader = SharedReader(RefCell::new(context.reader(object)));
    let bad = |problem: &str| ErrorKind::Data.at(&object.location, problem);
    let word_at = |offset: u64| {
        let mut bytes = [0; 4];
        reader.0.borrow_mut().fill(offset, &mut bytes).map(|()| bytes)
    };
    let failed = |error: rawzip::Error| match error.kind() {
        rawzip::ErrorKind::IO(error) if error.get_ref().is_some_and(|inner| inner.is::<Error>()) => {
            Error::io(&object.location, error)
        }
        _ if word_at(0).is_ok_and(|magic| magic == *b"PK\x07\x08") => bad(MULTI_PART),
        _ => bad(&format!(
            "it is cut, damaged or not a zip, or is one part of a multi-part zip ({error}). Copy it again, or join its parts"
        )),
    };
    let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
    let located = ZipLocator::new().locate_in_reader(&reader, &mut buffer, object.size);
    let archive = located.map_err(|(_, error)| failed(error))?;
    // These are the numbers of this disk and of the directory's first disk. Zip64 may set all their bits.
    if !matches!(word_at(archive.eocd_offset() + 4)?, [0, 0, 0, 0] | [0xff, 0xff, 0xff, 0xff]) {
        return Err(bad(MULTI_PART));
    }

    let (max_files, listed) = (Limit::FILES.get()?, archive.entries_hint());
    let too_many = || bad(&format!("the number of its files is {}", Limit::FILES.exceeded(max_files)));
    if listed > max_files {
        return Err(too_many());
    }
    // The directory is not compressed. Each entry has at least 46 bytes there, and takes about five times that in memory.
    let directory_bytes = object.size.saturating_sub(archive.directory_offset()) as usize;
    memory::check(directory_bytes.saturating_mul(6)).map_err(|problem| bad(&problem))?;
    let (mut records, mut entries, mut count) = (archive.entries(&mut buffer), Vec::new(), 0u64);
    while let Some(record) = records.next_entry().map_err(failed)? {
        count += 1;
        if count > max_files {
            return Err(too_many());
        } else if record.flags().is_encrypted() {
            return Err(bad(ENCRYPTED));
        }
        let entry = Entry::new(&record);
        if record.mode().is_symlink() { links.add(&entry.path) } else { entries.push(entry) }
    }
    // Some programs let the count wrap round instead of using Zip64.
    if count as u16 != listed as u16 {
        return Err(bad(&format!(
            "its directory is damaged: it has {count} of {listed} entries. Copy it again"
        )));
    }
    Ok((entries, archive.directory_offset().min(object.size)))
}

impl Entry {
    fn new(record: &ZipFileHeaderRecord) -> Self {
        let unicode = unicode_name(record);
        let path = unicode.unwrap_or(record.file_path().as_ref()).to_vec();
        Self {
            needs_decoding: unicode.is_none() && !record.flags().is_utf8() && !path.is_ascii(),
            path,
            size: record.uncompressed_size_hint(),
            start: record.local_header_offset(),
            compressed_size: record.compressed_size_hint(),
            method: record.compression_method(),
            crc: record.crc32(),
        }
    }

    /// The file for this entry, whose header and data must fit in `room` bytes of the zip at `location`.
    fn into_file(self, room: u64, max_bytes: u64, location: &Location) -> File {
        let Self { path, size, start, compressed_size, method, crc, .. } = self;
        let unreadable = |problem: String| {
            Storage::Unreadable(Box::new(
                ErrorKind::Data.at(location, format!("{}: {problem}", printable(&path))),
            ))
        };
        let largest = size.max(compressed_size);
        let storage = if largest > max_bytes {
            unreadable(format!("its {largest} bytes are {}", Limit::MEMBER_BYTES.exceeded(max_bytes)))
        } else if room.checked_sub(LOCAL_HEADER as u64) < Some(compressed_size) {
            unreadable(format!(
                "at offset {start}, it overlaps the next member or the end. Copy the zip again"
            ))
        } else if !METHODS.contains(&method) {
            unreadable(format!(
                "its compression, {method}, cannot be read. Make the zip again, stored or with deflate"
            ))
        } else {
            let range = start..start + room.min(compressed_size.saturating_add(MAX_HEADER));
            Storage::Embedded { range, detail: [compressed_size, method.as_u16().into(), crc.into()] }
        };
        File { path, size, storage }
    }
}

/// Info-ZIP's Unicode path, unless a program that did not know that field has renamed the member since.
fn unicode_name<'a>(record: &'a ZipFileHeaderRecord) -> Option<&'a [u8]> {
    let (_, field) = record.extra_fields().find(|(id, _)| *id == ExtraFieldId::INFO_ZIP_UNICODE_PATH)?;
    let name = field
        .strip_prefix(&[1])?
        .strip_prefix(&crc32fast::hash(record.file_path().as_ref()).to_le_bytes())?;
    Some(name).filter(|name| !name.is_empty() && str::from_utf8(name).is_ok())
}

/// Turns the entries' names into relative paths in UTF-8. Returns a warning if no charset is `given` and one is guessed.
fn decode_names(
    entries: &mut [Entry],
    given: Option<Charset>,
    location: &Location,
) -> Result<Option<String>> {
    let encoded = entries.iter().filter(|entry| entry.needs_decoding).map(|entry| &entry.path[..]);
    let (charset, warning) = given.map_or_else(|| guess_charset(encoded), |given| (given, None));
    for Entry { path, needs_decoding, .. } in entries {
        if *needs_decoding {
            let Some(decoded) = charset.decode(path) else {
                let (name, charset, option) = (printable(&*path), charset.name(), option("encoding"));
                let problem =
                    format!("the name {name} is not in that encoding, {charset}. Give the right {option}");
                return Err(ErrorKind::Argument.at(location, problem));
            };
            *path = decoded.into_owned().into_bytes();
        }
        // This must follow the decoding, since a backslash's byte can be half of a character in GBK and Shift-JIS.
        path.iter_mut().filter(|byte| **byte == b'\\').for_each(|byte| *byte = b'/');
        let slashes = path.iter().take_while(|&&byte| byte == b'/').count();
        path.drain(..path.len() - trim_path(&path[slashes..]).len());
    }
    Ok(warning)
}

/// The encoding of `names`, with a warning unless it is UTF-8.
fn guess_charset<'a>(names: impl Iterator<Item = &'a [u8]> + Clone) -> (Charset, Option<String>) {
    if names.clone().all(|name| str::from_utf8(name).is_ok()) {
        return (DEFAULT_CHARSET, None);
    }
    // Zips hold DOS code pages, of which the detector knows only the Russian one. The format's default is CP437.
    let guess = encoding::guess(names);
    let charset = if !guess.is_single_byte() || guess.name() == "IBM866" { guess } else { CP437 };
    (charset, Some(charset.guess_warning("the names in it are")))
}
