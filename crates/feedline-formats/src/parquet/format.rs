//! Opens a Parquet file from its footer, which the cache keeps along with the places of its pages.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use feedline_core::path::has_ending;
use feedline_core::{ErrorKind, Result, quietly};
use feedline_store::Object;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::Type;

use super::decode::PageDecoder;
use super::footer::{MAGIC, parse_footer, read_footer};
use super::pages::{Cut, find_cuts, stored_range};
use crate::columnar::{Columnar, Members, Source, Span};
use crate::context::Context;
use crate::format::{FileRole, Format};
use crate::shard::Shard;
use crate::table::{Indexed, indexed};

/// What a decoded value takes at most, beside any bytes of its own.
const VALUE_BYTES: u64 = 16;

pub(crate) struct ParquetFormat;

impl Format for ParquetFormat {
    fn name(&self) -> &'static str {
        "parquet"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        has_ending(path, &["parquet", "parq", "pq"])
    }

    fn matches_start(&self, _path: &[u8], start: &[u8]) -> bool {
        start.starts_with(MAGIC) && start.get(4) == Some(&0x15)
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        let Indexed { head: cuts, body: footer, .. } = indexed(context, object, (self.name(), ()), |_| {
            let footer = read_footer(context, object)?;
            Ok((find_cuts(context, object, &parse_footer(object, &footer)?)?, footer))
        })?;
        let metadata = parse_footer(object, &footer)?;
        let opened = quietly(|| describe(context, object, &metadata, &cuts))
            .unwrap_or_else(|| Err("its footer is damaged. Copy it again".into()));
        opened.map_err(|problem| ErrorKind::Data.at(&object.location, problem))?.into_shard(context)
    }

    fn role(&self) -> FileRole {
        FileRole::Table
    }
}

fn describe(
    context: &Context,
    object: &Object,
    metadata: &ParquetMetaData,
    cuts: &[Vec<Cut>],
) -> Result<Columnar<PageDecoder>, String> {
    let (file, descriptor) = (metadata.file_metadata(), metadata.file_metadata().schema_descr());
    let schema = parquet_to_arrow_schema(descriptor, file.key_value_metadata())
        .map_err(|error| format!("its schema cannot be read ({error}). Write it again with pyarrow"))?;
    let (mut columns, rows) = leaf_spans(metadata, cuts)?;
    let chunks: Vec<Vec<_>> = metadata
        .row_groups()
        .iter()
        .map(|group| group.columns().iter().map(|chunk| (stored_range(chunk), chunk.compression())).collect())
        .collect();

    let stored_columns = columns.len();
    let mut leaves: Vec<_> = (0..stored_columns).map(|leaf| leaf..leaf + 1).collect();
    let members = Members::of(&schema, context.label, true, &mut |path| {
        let wanted = leaves_at(descriptor.root_schema(), path);
        let column = leaves.iter().position(|known| *known == wanted).unwrap_or_else(|| {
            columns.push(joined_spans(&columns[wanted.clone()]));
            leaves.push(wanted);
            leaves.len() - 1
        });
        // A struct is decoded with only the child that is wanted.
        Source { column, path: vec![0; path.len() - 1], is_media: false }
    });
    let is_sparks = schema.metadata().contains_key("org.apache.spark.version");
    let fields = schema.fields().iter().map(|field| decoded_as(field, is_sparks)).collect();
    let decoder =
        PageDecoder { metadata: ParquetMetaData::new(file.clone(), Vec::new()), fields, leaves, chunks };
    Ok(Columnar {
        kind: ParquetFormat.name(),
        object: object.clone(),
        rows,
        columns,
        stored_columns,
        members,
        decoder,
    })
}

/// The spans of each leaf of the schema, and the number of rows.
fn leaf_spans(metadata: &ParquetMetaData, cuts: &[Vec<Cut>]) -> Result<(Vec<Vec<Span>>, u64), String> {
    let leaves = metadata.file_metadata().schema_descr().num_columns();
    let (mut columns, mut first, mut cuts) = (vec![Vec::new(); leaves], 0u64, cuts.iter());
    for (group, described) in metadata.row_groups().iter().enumerate() {
        let rows = u64::try_from(described.num_rows())
            .ok()
            .filter(|rows| first + rows < 1 << 40)
            .ok_or("its footer gives a wrong number of rows. Copy it again")?;
        for ((spans, chunk), cuts) in
            columns.iter_mut().zip(described.columns()).zip(&mut cuts).filter(|_| rows > 0)
        {
            if chunk.file_path().is_some_and(|path| !path.is_empty()) {
                return Err("it only describes other files. Name those".into());
            }
            let whole = stored_range(chunk);
            let edges: Vec<_> =
                [(0, whole.start)].iter().chain(cuts).chain(&[(rows, whole.end)]).copied().collect();
            spans.extend(edges.windows(2).map(|pair| {
                let (rows_in, stored) = (first + pair[0].0..first + pair[1].0, pair[0].1..pair[1].1);
                let share = |total: i64, part: u64, of: u64| {
                    (total.max(0) as u128 * u128::from(part) / u128::from(of.max(1))) as u64
                };
                let values = share(chunk.num_values(), rows_in.end - rows_in.start, rows)
                    .max(rows_in.end - rows_in.start);
                let width = VALUE_BYTES / if chunk.column_descr().max_rep_level() > 0 { 4 } else { 1 };
                let bytes =
                    share(chunk.uncompressed_size(), stored.end - stored.start, whole.end - whole.start);
                Span {
                    rows: rows_in,
                    stored,
                    memory: bytes.saturating_add(values.saturating_mul(width)).min(1 << 48),
                    group,
                }
            }));
        }
        first += rows;
    }
    Ok((columns, if leaves == 0 { 0 } else { first }))
}

/// A span for each row group that holds all of several `leaves`, whose pages need not end at the same rows.
fn joined_spans(leaves: &[Vec<Span>]) -> Vec<Span> {
    let mut spans: Vec<_> = leaves.concat();
    let cover = |a: &Range<u64>, b: &Range<u64>| a.start.min(b.start)..a.end.max(b.end);
    spans.sort_by_key(|span| span.group);
    spans.dedup_by(|next, all| {
        let joins = next.group == all.group;
        if joins {
            (all.rows, all.stored) = (cover(&all.rows, &next.rows), cover(&all.stored, &next.stored));
            all.memory += next.memory;
        }
        joins
    });
    spans
}

/// The leaves below the field that `path` leads to from `parent`.
fn leaves_at(parent: &Type, path: &[usize]) -> Range<usize> {
    let Some((&child, rest)) = path.split_first() else {
        return 0..if parent.is_primitive() {
            1
        } else {
            parent.get_fields().iter().map(|field| leaves_at(field, &[]).end).sum()
        };
    };
    let before: usize = parent.get_fields()[..child].iter().map(|field| leaves_at(field, &[]).end).sum();
    let within = leaves_at(&parent.get_fields()[child], rest);
    before + within.start..before + within.end
}

/// `field` with its text and bytes as views, which point into the pages and their dictionary rather than copy them.
///
/// Spark's times have only microseconds. As nanoseconds, its usual 9999-12-31 would wrap round to 1816.
fn decoded_as(field: &FieldRef, is_sparks: bool) -> FieldRef {
    let inner = |field| decoded_as(field, is_sparks);
    let plain =
        if let DataType::Dictionary(_, values) = field.data_type() { values } else { field.data_type() };
    let kind = match plain {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect::<Fields>()),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
        DataType::Timestamp(TimeUnit::Nanosecond, None) if is_sparks => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        other => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(kind))
}
