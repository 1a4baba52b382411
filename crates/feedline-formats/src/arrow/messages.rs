//! Collects the messages of an IPC file or stream: all but the bodies of its record batches.

use arrow_ipc::{MessageHeader, root_as_footer, root_as_message};
use feedline_core::leb128::{put, put_bytes, take, take_bytes};
use feedline_core::{Error, ErrorKind, Result, memory};
use feedline_store::Object;

use crate::context::Context;

pub(super) const FILE_MAGIC: &[u8] = b"ARROW1";
pub(super) const CONTINUATION: &[u8] = &[0xff; 4];
/// Most messages have fewer bytes than this before their body, and so take one request.
const FIRST_READ: u64 = 4096;

/// A message as the cache keeps it.
pub(super) struct Stored<'a> {
    pub flatbuffer: &'a [u8],
    /// Where its body starts in the file.
    pub body_at: u64,
    /// The body, if it is a dictionary's.
    pub body: &'a [u8],
}

pub(super) fn stored_messages(mut rest: &[u8]) -> impl Iterator<Item = Stored<'_>> {
    std::iter::from_fn(move || {
        Some(Stored {
            flatbuffer: take_bytes(&mut rest)?,
            body_at: take(&mut rest)?,
            body: take_bytes(&mut rest)?,
        })
    })
}

/// Gives whether the first of the messages is a file's footer rather than a stream's schema, and the messages.
pub(super) fn read_messages(context: &Context, object: &Object) -> Result<(bool, Vec<u8>)> {
    let mut reader = Reader { context, object, out: Vec::new() };
    let is_file = context.read_range(object, 0..object.size.min(6))? == FILE_MAGIC;
    if is_file {
        reader.read_file()?;
    } else {
        let mut offset = 0;
        while let Some(next) = reader.read_message(offset)? {
            offset = next;
        }
    }
    Ok((is_file, reader.out))
}

struct Reader<'a> {
    context: &'a Context<'a>,
    object: &'a Object,
    out: Vec<u8>,
}

impl Reader<'_> {
    fn damaged(&self, offset: u64) -> Error {
        let problem = format!("it is cut or damaged at byte {offset}, or is no Arrow file. Copy it again");
        ErrorKind::Data.at(&self.object.location, problem)
    }

    fn keep(&mut self, Stored { flatbuffer, body_at, body }: Stored) -> Result<()> {
        memory::reserve(&mut self.out, 30 + flatbuffer.len() + body.len())
            .map_err(|problem| ErrorKind::Data.at(&self.object.location, problem))?;
        put_bytes(&mut self.out, flatbuffer);
        put(&mut self.out, body_at);
        put_bytes(&mut self.out, body);
        Ok(())
    }

    fn read_file(&mut self) -> Result<()> {
        let end = self.object.size.saturating_sub(10);
        let tail = self.context.read_range(self.object, end..self.object.size)?;
        let len = tail.strip_suffix(FILE_MAGIC).and_then(|len| len.try_into().ok()).map(u32::from_le_bytes);
        let start = len.and_then(|len| end.checked_sub(len.into())).ok_or_else(|| self.damaged(end))?;
        let flatbuffer = self.context.read_range(self.object, start..end)?;
        let footer = root_as_footer(&flatbuffer).map_err(|_| self.damaged(start))?;
        self.keep(Stored { flatbuffer: &flatbuffer, body_at: 0, body: &[] })?;
        for block in [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten() {
            self.read_message(block.offset() as u64)?.ok_or_else(|| self.damaged(block.offset() as u64))?;
        }
        Ok(())
    }

    /// Returns where the next message starts, or `None` if this is the mark of the stream's end.
    fn read_message(&mut self, offset: u64) -> Result<Option<u64>> {
        let (size, read) = (self.object.size, |range| self.context.read_range(self.object, range));
        let start = read(offset.min(size)..size.min(offset.saturating_add(FIRST_READ)))?;
        // Early writers left the continuation mark out.
        let rest = start.strip_prefix(CONTINUATION).unwrap_or(&start);
        let (len, rest) = rest.split_first_chunk().ok_or_else(|| self.damaged(offset))?;
        let (at, len) = (offset + (start.len() - rest.len()) as u64, u64::from(u32::from_le_bytes(*len)));
        if len == 0 && offset > 0 {
            return Ok(None);
        } else if at + len > size {
            return Err(self.damaged(offset));
        }
        let flatbuffer =
            rest.get(..len as usize).map_or_else(|| read(at..at + len), |whole| Ok(whole.to_vec()))?;
        let message = root_as_message(&flatbuffer).map_err(|_| self.damaged(offset))?;
        let end = (at + len)
            .checked_add(message.bodyLength() as u64)
            .filter(|&end| end <= size)
            .ok_or_else(|| self.damaged(offset))?;
        let body = if message.header_type() == MessageHeader::DictionaryBatch {
            read(at + len..end)?
        } else {
            Vec::new()
        };
        self.keep(Stored { flatbuffer: &flatbuffer, body_at: at + len, body: &body }).map(|()| Some(end))
    }
}
