//! Opens an IPC file or stream from its messages, which the cache keeps.

use std::sync::Arc;

use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::read_dictionary;
use arrow_ipc::{Endianness, root_as_footer, root_as_message};
use feedline_core::path::has_ending;
use feedline_core::{ErrorKind, Result, quietly};
use feedline_store::Object;

use super::decode::{Batch, BatchDecoder, ColumnParts, Dictionaries};
use super::messages::{CONTINUATION, FILE_MAGIC, Stored, read_messages, stored_messages};
use crate::columnar::{Columnar, Members, Source, Span};
use crate::context::Context;
use crate::format::{FileRole, Format};
use crate::shard::Shard;
use crate::table::{Indexed, indexed};

/// How much a compressed column is taken to grow. Only its own bytes would tell.
const COMPRESSION_RATIO: u64 = 3;
const DAMAGED: &str = "its description of its rows is damaged. Copy it again";

pub(crate) struct ArrowFormat;

impl Format for ArrowFormat {
    fn name(&self) -> &'static str {
        "arrow"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        has_ending(path, &["arrow", "arrows", "feather", "ipc"])
    }

    fn matches_start(&self, _path: &[u8], start: &[u8]) -> bool {
        start.starts_with(FILE_MAGIC) || start.starts_with(CONTINUATION)
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        let Indexed { head: is_file, body, .. } =
            indexed(context, object, (self.name(), ()), |_| read_messages(context, object))?;
        let opened =
            quietly(|| describe(context, object, is_file, &body)).unwrap_or_else(|| Err(DAMAGED.into()));
        opened.map_err(|problem| ErrorKind::Data.at(&object.location, problem))?.into_shard(context)
    }

    fn role(&self) -> FileRole {
        FileRole::Table
    }

    /// `datasets` writes the results of `map` and `shuffle` into the folder that it has loaded.
    fn remove_copies(&self, files: &mut Vec<Object>) {
        let is_result = |file: &Object| file.location.name().starts_with(b"cache-");
        if !files.iter().all(is_result) {
            files.retain(|file| !is_result(file));
        }
    }
}

fn describe(
    context: &Context,
    object: &Object,
    is_file: bool,
    messages: &[u8],
) -> Result<Columnar<BatchDecoder>, String> {
    let mut messages = stored_messages(messages);
    let first = messages.next().ok_or(DAMAGED)?.flatbuffer;
    let schema = match is_file {
        true => root_as_footer(first).ok().and_then(|footer| footer.schema()),
        false => root_as_message(first).ok().and_then(|message| message.header_as_schema()),
    };
    let schema = schema.filter(|schema| schema.endianness() == Endianness::Little).ok_or(DAMAGED)?;
    let schema = try_fb_to_schema(schema)
        .map_err(|error| format!("its schema cannot be read ({error}). Write it again with pyarrow"))?;

    let (mut columns, mut batches, mut rows) = (vec![Vec::new(); schema.fields().len()], Vec::new(), 0u64);
    let mut dictionaries = Dictionaries::default();
    for Stored { flatbuffer, body_at, body } in messages {
        let message = root_as_message(flatbuffer).map_err(|_| DAMAGED)?;
        if let Some(dictionary) = message.header_as_dictionary_batch() {
            read_dictionary(
                &body.into(),
                dictionary,
                &schema,
                Arc::make_mut(&mut dictionaries),
                &message.version(),
            )
            .map_err(|error| {
                format!("its dictionary at byte {body_at} is damaged ({error}). Copy it again")
            })?;
            continue;
        }
        let batch = message.header_as_record_batch().ok_or(DAMAGED)?;
        let len = u64::try_from(batch.length()).ok().filter(|len| rows + len < 1 << 40).ok_or(DAMAGED)?;
        let (parts, codec) =
            (ColumnParts::of(&batch, &schema).ok_or(DAMAGED)?, batch.compression().map(|how| how.codec()));
        for ((column, spans), parts) in (1..).zip(&mut columns).zip(&parts).filter(|_| len > 0) {
            // A column of nulls has no bytes, and is given one of the message's to be known by.
            let stored = parts.range().map_or(body_at - column..body_at - column + 1, |range| {
                body_at + range.start..body_at.saturating_add(range.end)
            });
            let memory = (stored.end - stored.start).min(1 << 48)
                * if codec.is_some() { COMPRESSION_RATIO } else { 1 };
            spans.push(Span { rows: rows..rows + len, stored, memory, group: batches.len() });
        }
        rows += len;
        batches.push(Batch {
            columns: parts,
            codec,
            version: message.version(),
            dictionaries: dictionaries.clone(),
        });
    }
    let members = Members::of(&schema, context.label, false, &mut |path| Source {
        column: path[0],
        path: path[1..].to_vec(),
        is_media: false,
    });
    let (stored_columns, decoder) = (columns.len(), BatchDecoder { schema, batches });
    Ok(Columnar {
        kind: ArrowFormat.name(),
        object: object.clone(),
        rows,
        columns,
        stored_columns,
        members,
        decoder,
    })
}
