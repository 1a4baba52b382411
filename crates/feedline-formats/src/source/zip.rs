//! Zips, read in place.

use std::cell::RefCell;
use std::io::{self, Read};

use feedline_core::{DecodeError, Error, ErrorKind, Limit, Result, memory, printable};
use feedline_store::Object;
use rawzip::extra_fields::ExtraFieldId;
use rawzip::{CompressionMethod as Method, ZipFileHeaderRecord, ZipLocator};

use super::Context;
use super::table::{File, Stored, Table, Zipped};
use crate::container::Container;
use crate::content::{Content, inflate};
use crate::encoding::{self, CP437, Charset, UNNAMED};
use crate::names::{Ignored, is_junk, trim_path};
use crate::record::{Member, Record};
use crate::window::Window;

const LOCAL_HEADER: usize = 30;
/// With the longest name and extra fields.
const LONGEST_HEADER: u64 = LOCAL_HEADER as u64 + 2 * 0xffff;
const ENCRYPTED: &str = "it is encrypted. Unpack it with its password, and use the folder or a plain zip";
const MULTI_PART: &str =
    "it is one part of a multi-part zip. Join the parts with `zip -s 0 FILE --out whole.zip`";

/// A member's detail is its compressed size, its compression method and its CRC.
pub(super) struct Zip {
    pub data: Object,
    pub table: Table,
}

impl Container for Zip {
    fn samples(&self) -> u64 {
        self.table.samples()
    }

    fn locate(&self, sample: u64, record: &mut Record) {
        self.table.read(sample, record);
    }

    fn object(&self) -> Option<&Object> {
        Some(&self.data)
    }

    fn content<'a>(
        &'a self,
        member: &Member,
        stored: &'a [u8],
        scratch: &'a mut Vec<u8>,
        limit: u64,
    ) -> Result<Content<'a>, DecodeError> {
        let ([packed, method, crc, _], start) = (member.detail, member.range().unwrap_or_default().start);
        let zipped =
            Zipped { start, len: stored.len() as u64, packed, method: method as u16, crc: crc as u32 };
        Ok(Content::Bytes(unpack(stored, &zipped, member.size, limit, scratch)?))
    }

    fn checksum(&self, member: &Member) -> Option<u64> {
        Some(member.detail[2])
    }
}

struct Shared<'w>(RefCell<Window<'w>>);

impl rawzip::ReaderAt for Shared<'_> {
    fn read_at(&self, out: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut window = self.0.borrow_mut();
        let bytes = window.some(offset, out.len()).map_err(io::Error::other)?;
        out[..bytes.len()].copy_from_slice(bytes);
        Ok(bytes.len())
    }
}

pub(super) struct Directory {
    /// Under their decoded names.
    pub files: Vec<File>,
    /// Its symbolic links.
    pub links: Ignored,
    /// Set if the encoding of the names had to be guessed.
    pub warning: Option<String>,
}

/// The encoding of `names`, which have no UTF-8 flag, and a warning if that is a guess.
fn charset<'a>(names: impl Iterator<Item = &'a [u8]> + Clone) -> (Charset, Option<String>) {
    if names.clone().all(|name| str::from_utf8(name).is_ok()) {
        return (UNNAMED, None);
    }
    // Zips hold DOS code pages, of which the detector knows only the Russian one. The format's default is CP437.
    let guess =
        Some(encoding::guess(names)).filter(|guess| !guess.is_single_byte() || guess.name() == "IBM866");
    let charset = guess.unwrap_or(CP437);
    (charset, Some(charset.guessed("the names in it are")))
}

pub(super) fn files(context: &Context, object: &Object) -> Result<Directory> {
    let (place, shared) = (&object.location, Shared(RefCell::new(context.window(object))));
    let bad = |problem: &str| ErrorKind::Data.at(place, problem);
    let word = |offset: u64| {
        let mut bytes = [0; 4];
        shared.0.borrow_mut().fill(offset, &mut bytes).map(|()| bytes)
    };
    let failed = |error: rawzip::Error| match error.kind() {
        rawzip::ErrorKind::IO(error) if error.get_ref().is_some_and(|inner| inner.is::<Error>()) => {
            Error::io(place, error)
        }
        _ if word(0).is_ok_and(|magic| magic == *b"PK\x07\x08") => bad(MULTI_PART),
        _ => bad(&format!(
            "it is cut, damaged or not a zip, or is one part of a multi-part zip ({error}). Copy it again, or join its parts"
        )),
    };
    let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
    let located = ZipLocator::new().locate_in_reader(&shared, &mut buffer, object.size);
    let archive = located.map_err(|(_, error)| failed(error))?;
    // The numbers of this disk, and of the one where the directory starts. Zip64 may set all their bits.
    if !matches!(word(archive.eocd_offset() + 4)?, [0, 0, 0, 0] | [0xff, 0xff, 0xff, 0xff]) {
        return Err(bad(MULTI_PART));
    }

    let (most_files, most_bytes) = (Limit::FILES.get()?, Limit::MEMBER_BYTES.get()?);
    let too_many = || bad(&format!("the number of its files is {}", Limit::FILES.exceeded(most_files)));
    if archive.entries_hint() > most_files {
        return Err(too_many());
    }
    // The directory is not compressed. Each of its entries has at least 46 bytes, and takes about five times that here.
    let directory = object.size.saturating_sub(archive.directory_offset()) as usize;
    memory::check(directory.saturating_mul(6)).map_err(|problem| bad(&problem))?;
    let (mut entries, mut files, mut links) = (archive.entries(&mut buffer), Vec::new(), Ignored::default());
    let (mut unflagged, mut count) = (Vec::new(), 0u64);
    while let Some(entry) = entries.next_entry().map_err(failed)? {
        count += 1;
        let unicode = unicode_name(&entry);
        let path = unicode.unwrap_or(entry.file_path().as_ref()).to_vec();
        if count > most_files {
            return Err(too_many());
        } else if entry.flags().is_encrypted() {
            return Err(bad(ENCRYPTED));
        } else if entry.mode().is_symlink() {
            links.add(&path);
            continue;
        } else if unicode.is_none() && !entry.flags().is_utf8() && !path.is_ascii() {
            unflagged.push(files.len());
        }
        let zipped = Zipped {
            start: entry.local_header_offset(),
            len: 0,
            packed: entry.compressed_size_hint(),
            method: entry.compression_method().as_u16(),
            crc: entry.crc32(),
        };
        files.push(File { path, size: entry.uncompressed_size_hint(), stored: Stored::Zip(zipped) });
    }
    // Some programs let the count wrap round instead of using Zip64.
    if count as u16 != archive.entries_hint() as u16 {
        let listed = archive.entries_hint();
        return Err(bad(&format!(
            "its directory is damaged: it has {count} of {listed} entries. Copy it again"
        )));
    }

    let names = unflagged.iter().map(|&at| &files[at].path[..]);
    let (charset, warning) = context.charset.map_or_else(|| charset(names), |named| (named, None));
    for at in unflagged {
        let name = &mut files[at].path;
        let wrong = || {
            ErrorKind::Argument.at(
                place,
                format!(
                    "the name {} is not in that encoding, {}. Give the right encoding=",
                    printable(&*name),
                    charset.name()
                ),
            )
        };
        *name = charset.decode(name).ok_or_else(wrong)?.into_owned().into_bytes();
    }
    // Only now, since a backslash's byte can be half of a character in GBK and Shift-JIS.
    for file in &mut files {
        file.path.iter_mut().filter(|byte| **byte == b'\\').for_each(|byte| *byte = b'/');
        let lead = file.path.iter().take_while(|&&byte| byte == b'/').count();
        file.path.drain(..file.path.len() - trim_path(&file.path[lead..]).len());
    }

    let start = |file: &File| if let Stored::Zip(zipped) = file.stored { zipped.start } else { 0 };
    files.sort_by_key(start);
    let mut end = archive.directory_offset().min(object.size);
    for file in files.iter_mut().rev() {
        let Stored::Zip(zipped) = &mut file.stored else { continue };
        // Members that overlap, as a zip bomb's do, are left too little room.
        zipped.len = end.saturating_sub(zipped.start).min(zipped.packed.saturating_add(LONGEST_HEADER));
        end = end.min(zipped.start);
        if let Some(problem) = fault(zipped, file.size, most_bytes) {
            file.stored = Stored::Faulty(Box::new(bad(&format!("{}: {problem}", printable(&file.path)))));
        }
    }
    files.retain(|file| !file.path.is_empty() && !file.path.ends_with(b"/"));
    files.sort_by(|a, b| a.path.cmp(&b.path));
    if let Some([first, second]) =
        files.windows(2).find(|pair| pair[0].path == pair[1].path && !is_junk(&pair[0].path))
    {
        let (name, first, second) = (printable(&first.path), start(first), start(second));
        return Err(bad(&format!(
            "{name} is in it twice, at offsets {first} and {second}. Make the zip again"
        )));
    }
    Ok(Directory { files, links, warning })
}

fn fault(zipped: &Zipped, size: u64, most_bytes: u64) -> Option<String> {
    let method = Method::new(zipped.method);
    Some(if size.max(zipped.packed) > most_bytes {
        format!("its {} bytes are {}", size.max(zipped.packed), Limit::MEMBER_BYTES.exceeded(most_bytes))
    } else if zipped.len.saturating_sub(LOCAL_HEADER as u64) < zipped.packed
        || zipped.len < LOCAL_HEADER as u64
    {
        format!("at offset {}, it overlaps the next member or the end. Copy the zip again", zipped.start)
    } else if ![Method::STORE, Method::DEFLATE, Method::DEFLATE64, Method::ZSTD].contains(&method) {
        format!("its compression, {method}, cannot be read. Make the zip again, stored or with deflate")
    } else {
        return None;
    })
}

/// Info-ZIP's Unicode path, unless a program that did not know it has renamed the member since.
fn unicode_name<'a>(entry: &'a ZipFileHeaderRecord) -> Option<&'a [u8]> {
    let (_, field) = entry.extra_fields().find(|(id, _)| *id == ExtraFieldId::INFO_ZIP_UNICODE_PATH)?;
    let name =
        field.strip_prefix(&[1])?.strip_prefix(&crc32fast::hash(entry.file_path().as_ref()).to_le_bytes())?;
    Some(name).filter(|name| !name.is_empty() && std::str::from_utf8(name).is_ok())
}

/// The content of a member of `size`, from the bytes of its span. `limit` bounds what is inflated.
pub fn unpack<'a>(
    span: &'a [u8],
    zipped: &Zipped,
    size: u64,
    limit: u64,
    out: &'a mut Vec<u8>,
) -> Result<&'a [u8], String> {
    let header = span.first_chunk::<LOCAL_HEADER>().filter(|header| header.starts_with(b"PK\x03\x04"));
    let start = header.map(|[.., a, b, c, d]| {
        LOCAL_HEADER + usize::from(u16::from_le_bytes([*a, *b])) + usize::from(u16::from_le_bytes([*c, *d]))
    });
    let packed = start.and_then(|start| span.get(start..)?.get(..zipped.packed as usize));
    let packed =
        packed.ok_or_else(|| format!("its header in the zip, at offset {}, is damaged", zipped.start))?;
    let stream: Option<Box<dyn Read>> = match Method::new(zipped.method) {
        Method::STORE => None,
        _ if size > limit => {
            return Err(format!("its {size} bytes are {}", Limit::INFLATED_BYTES.exceeded(limit)));
        }
        Method::DEFLATE => Some(Box::new(flate2::bufread::DeflateDecoder::new(packed))),
        Method::DEFLATE64 => Some(Box::new(deflate64::Deflate64Decoder::with_buffer(packed))),
        _ => Some(Box::new(zstd::Decoder::with_buffer(packed).map_err(|error| error.to_string())?)),
    };
    let content = match stream {
        None => packed,
        Some(stream) => {
            inflate(stream.take(size + 1), u64::MAX, out).map_err(|error| match error.kind() {
                io::ErrorKind::OutOfMemory => format!("out of memory for its {size} bytes"),
                _ => format!("it is damaged in the zip ({error})"),
            })?;
            out
        }
    };
    match content.len() as u64 == size && crc32fast::hash(content) == zipped.crc {
        true => Ok(content),
        false => Err("it is damaged: its size or CRC is not what the zip lists".into()),
    }
}
