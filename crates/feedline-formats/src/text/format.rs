//! Opens a text file, whose documents have the member `text`.

use std::io::BufReader;

use feedline_core::path::has_ending;
use feedline_core::{DecodeError, Error, ErrorKind, Result, memory};
use feedline_store::Object;

use super::cuts::{long_documents, short_documents};
use crate::cache::Entry;
use crate::container::Container;
use crate::content::Content;
use crate::context::Context;
use crate::format::{FileRole, Format};
use crate::read::Compression;
use crate::record::{Member, Record};
use crate::shard::Shard;

/// The documents of a smaller file are found again sooner than they are worth keeping.
const SMALLEST_CACHED: u64 = 1 << 20;

/// What a document is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    File,
    Paragraph,
    Line,
}

/// A `.txt` file is otherwise a label list, so its name counts only if text is tokenised or the format is given.
pub(crate) struct TextFormat {
    pub unit: Unit,
    pub goes_by_name: bool,
}

struct TextFile {
    object: Object,
    /// The start and the end of each.
    documents: Vec<[u64; 2]>,
    unit: Unit,
}

impl TextFormat {
    fn scan(&self, context: &Context, object: &Object) -> Result<Vec<[u64; 2]>> {
        let name = (context.store.full_name(&object.location)?, object.size, &object.version, self.name());
        let entry =
            (object.size >= SMALLEST_CACHED && !object.version.is_empty()).then(|| Entry::new("text", &name));
        if let Some(bytes) =
            entry.as_ref().filter(|_| !context.afresh).and_then(|entry| entry.open::<()>()?.1.read())
        {
            return Ok(bytes.chunks_exact(16).map(bytemuck::pod_read_unaligned).collect());
        }
        let documents = context.stream(object, |stream| {
            let found =
                short_documents(BufReader::with_capacity(1 << 20, stream), self.unit == Unit::Paragraph);
            found.map_err(|error| Error::io(&object.location, &error))
        })?;
        if let Some(Err(error)) = entry.map(|entry| entry.save(&(), &[bytemuck::cast_slice(&documents)])) {
            context.warn_of_cache(&error);
        }
        Ok(documents)
    }
}

impl Format for TextFormat {
    fn name(&self) -> &'static str {
        match self.unit {
            Unit::File => "text",
            Unit::Paragraph => "paragraphs",
            Unit::Line => "lines",
        }
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        self.goes_by_name && has_ending(path, &["txt"])
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        let documents = if self.unit == Unit::File {
            long_documents(context, object)?
        } else {
            self.scan(context, object)?
        };
        let start = context.read_range(object, 0..object.size.min(2))?;
        let is_wide = matches!(start[..], [0xff, 0xfe] | [0xfe, 0xff]) && documents != [[0, object.size]];
        if is_wide || Compression::detect(&mut context.reader(object))?.is_some() {
            return Err(ErrorKind::Data
                .at(&object.location, "it is compressed, or is UTF-16. Save it as plain UTF-8"));
        }
        let file = TextFile { object: object.clone(), documents, unit: self.unit };
        Ok(Shard::new(&object.location, self.name(), &["text"], file))
    }

    /// Among many others, a text file is one sample of a folder, unless a format says that it has more.
    fn role(&self) -> FileRole {
        if self.unit == Unit::File { FileRole::Table } else { FileRole::Shard }
    }
}

impl Container for TextFile {
    fn samples(&self) -> u64 {
        self.documents.len() as u64
    }

    fn locate(&self, document: u64, record: &mut Record) {
        let [start, end] = self.documents[document as usize];
        record.start_numbered(b"", document);
        record.members.push(Member::at(0, end - start, start..end));
    }

    fn object(&self) -> Option<&Object> {
        Some(&self.object)
    }

    /// Windows' line breaks become plain ones, as when Python reads the file.
    fn content<'a>(
        &'a self,
        _: &Member,
        stored: &'a [u8],
        scratch: &'a mut Vec<u8>,
        _: u64,
    ) -> Result<Content<'a>, DecodeError> {
        let stored = stored.strip_suffix(b"\r").filter(|_| self.unit != Unit::File).unwrap_or(stored);
        let (mut breaks, mut done) = (memchr::memmem::find_iter(stored, b"\r\n").peekable(), 0);
        if breaks.peek().is_none() {
            return Ok(Content::Bytes(stored));
        }
        scratch.clear();
        memory::reserve(scratch, stored.len())?;
        for at in breaks.chain([stored.len()]) {
            scratch.extend_from_slice(&stored[std::mem::replace(&mut done, at + 1)..at]);
        }
        Ok(Content::Bytes(scratch))
    }

    fn has_exact_names(&self) -> bool {
        true
    }
}
