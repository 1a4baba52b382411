//! The `.pages` format: rows of text, compressed a page at a time.
//!
//! A file is a series of pages. Each has its number of rows, the size of each row, and the size of the zlib stream
//! that follows and holds the rows end to end. All numbers are little-endian `u32`.

use std::io::{Read, Write};

use feedline::formats::{Container, Content, Context, Format, Member, Object, Record, Shard, Unit};
use feedline::{DecodeError, ErrorKind, Result};
use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;

/// Encodes one page. A file is any number of these, joined.
pub fn encode_page(rows: &[impl AsRef<str>]) -> std::io::Result<Vec<u8>> {
    let mut stream = ZlibEncoder::new(Vec::new(), Compression::default());
    rows.iter().try_for_each(|row| stream.write_all(row.as_ref().as_bytes()))?;
    let stream = stream.finish()?;
    let numbers =
        [rows.len()].into_iter().chain(rows.iter().map(|row| row.as_ref().len())).chain([stream.len()]);
    Ok(numbers.flat_map(|number| (number as u32).to_le_bytes()).chain(stream.iter().copied()).collect())
}

/// Gives each row as a sample with one member, `txt`.
pub struct PagesFormat;

impl Format for PagesFormat {
    fn name(&self) -> &'static str {
        "pages"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        path.ends_with(b".pages")
    }

    /// Reads only the pages' headers.
    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        let numbers = |start: u64, count: u64| -> Result<Vec<u64>> {
            let bytes = context.read_range(object, start..start + 4 * count)?;
            Ok(bytes.as_chunks().0.iter().map(|&number| u32::from_le_bytes(number).into()).collect())
        };
        let (mut rows, mut page) = (Vec::new(), 0);
        while page < object.size {
            let count = numbers(page, 1)?[0];
            let mut sizes = numbers(page + 4, count + 1)?;
            let start = page + 4 * (count + 2);
            let stream = start..start + sizes.pop().unwrap_or_default();
            if stream.end > object.size {
                let problem = format!("the page at offset {page} is cut short. Copy the file again");
                return Err(ErrorKind::Data.at(&object.location, problem));
            }
            let mut offset = 0;
            for size in sizes {
                // All rows of a page name the same range, which makes it a unit. The detail is the row's place in it.
                rows.push(Member::in_unit(0, size, stream.clone()).with_detail([offset]));
                offset += size;
            }
            page = stream.end;
        }
        Ok(Shard::new(&object.location, self.name(), &["txt"], Pages { object: object.clone(), rows }))
    }
}

struct Pages {
    object: Object,
    rows: Vec<Member>,
}

impl Container for Pages {
    fn samples(&self) -> u64 {
        self.rows.len() as u64
    }

    fn locate(&self, sample: u64, record: &mut Record) {
        record.start_numbered(b"row-", sample);
        record.members.push(self.rows[sample as usize]);
    }

    fn object(&self) -> Option<&Object> {
        Some(&self.object)
    }

    fn unpack(&self, _member: &Member, stored: &[u8], limit: u64) -> Result<Box<dyn Unit>, DecodeError> {
        let mut text = Vec::new();
        let read = ZlibDecoder::new(stored).take(limit.saturating_add(1)).read_to_end(&mut text);
        match read.map_err(|error| format!("its page is damaged ({error})"))? as u64 {
            size if size > limit => Err(format!("its page is over the limit of {limit} bytes").into()),
            _ => Ok(Box::new(Page(text))),
        }
    }
}

/// A decompressed page.
struct Page(Vec<u8>);

impl Unit for Page {
    fn bytes(&self) -> u64 {
        self.0.len() as u64
    }

    fn content<'a>(&'a self, member: &Member, _scratch: &'a mut Vec<u8>) -> Result<Content<'a>, DecodeError> {
        let start = member.detail[0] as usize;
        let row = self
            .0
            .get(start..start + member.size as usize)
            .ok_or("its page is shorter than the header says")?;
        Ok(Content::Bytes(row))
    }
}
