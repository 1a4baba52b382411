//! Recognises and opens TFRecord files.

use feedline_core::path::has_ending;
use feedline_core::{ErrorKind, Result};
use feedline_store::Object;

use super::frame::{HEADER_BYTES, data_len};
use super::layout::TfRecord;
use super::scan::Scan;
use crate::context::Context;
use crate::format::{FileRole, Format};
use crate::read::without_compression;
use crate::rowwise::open_rows;
use crate::shard::Shard;
use crate::table::each_window;

pub(crate) struct TfRecordFormat;

impl Format for TfRecordFormat {
    fn name(&self) -> &'static str {
        "tfrecord"
    }

    /// A shard's number may come before `.gz` or after it.
    fn matches_name(&self, path: &[u8]) -> bool {
        let path = without_compression(without_number(without_compression(path)));
        has_ending(path, &["tfrecord", "tfrecords", "tfrec"])
    }

    fn matches_start(&self, _path: &[u8], start: &[u8]) -> bool {
        data_len(start).is_some()
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        open_rows::<TfRecord>(context, object, self.name(), |stored| {
            // The length of a plain file's first record may look like gzip's magic number.
            if data_len(&context.read_range(object, 0..object.size.min(HEADER_BYTES as u64))?).is_none() {
                stored.decompress()?;
            }
            let mut scan = Scan::new(stored.data.size);
            each_window(context, (&stored.data, &object.location), |window, at, _| scan.add(window, at))?;
            scan.finish().map_err(|problem| ErrorKind::Data.at(&object.location, problem))
        })
    }

    fn role(&self) -> FileRole {
        FileRole::Table
    }
}

/// `path` without an ending such as `-00003-of-00010` or `-3`.
fn without_number(path: &[u8]) -> &[u8] {
    fn strip(path: &[u8]) -> Option<&[u8]> {
        let digits = path.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        path[..path.len() - digits].strip_suffix(b"-").filter(|_| digits > 0)
    }
    strip(path).map_or(path, |rest| rest.strip_suffix(b"-of").and_then(strip).unwrap_or(rest))
}
