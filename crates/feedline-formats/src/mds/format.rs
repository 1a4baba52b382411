//! Recognises and opens MDS shards.

use feedline_core::path::{has_ending, split_ending};
use feedline_core::{ErrorKind, Limit, Result, memory};
use feedline_store::{Location, Object};

use super::layout::{Mds, scan};
use crate::context::Context;
use crate::format::{FileRole, Format};
use crate::read::{inflate, read_all};
use crate::rowwise::open_rows;
use crate::shard::Shard;
use crate::table::Stored;

/// A shard's endings. Of two copies of one shard, the earlier is read.
const ENDINGS: [&str; 6] = ["mds", "mds.zstd", "mds.gz", "mds.snappy", "mds.br", "mds.bz2"];

pub(crate) struct MdsFormat;

impl Format for MdsFormat {
    fn name(&self) -> &'static str {
        "mds"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        has_ending(path, &ENDINGS)
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        open_rows::<Mds>(context, object, self.name(), |stored| {
            decompress(context, object, stored)?;
            scan(&object.location, stored.data.size, |range| context.read_range(&stored.data, range))
        })
    }

    fn role(&self) -> FileRole {
        FileRole::Table
    }

    /// The shard's other copies. `streaming` unpacks a shard beside the compressed one, and may keep both.
    fn companions(&self, file: &Location) -> Vec<Location> {
        let mut later = ENDINGS.iter().skip_while(|ending| !has_ending(file.path(), &[ending]));
        let stem = file.truncated(file.path().len() - later.next().map_or(0, |own| own.len()));
        later.map(|ending| stem.with_suffix(ending)).collect()
    }
}

/// Goes by the name, since Brotli and Snappy have no magic number, and a plain shard may start like anything.
fn decompress(context: &Context, object: &Object, stored: &mut Stored) -> Result<()> {
    let unpack: fn(&[u8], u64) -> Result<Vec<u8>, String> = match split_ending(object.location.path()).1 {
        b"mds" => return Ok(()),
        b"br" => unpack_brotli,
        b"snappy" => unpack_snappy,
        _ => return stored.decompress(),
    };
    let packed = read_all(object, context.reader(object).stream())?;
    stored.replace_with(&unpack(&packed, Limit::INFLATED_BYTES.get()?).map_err(|problem| {
        ErrorKind::Data.at(&object.location, format!("it cannot be unpacked: {problem}. Copy it again"))
    })?)
}

fn unpack_brotli(packed: &[u8], limit: u64) -> Result<Vec<u8>, String> {
    let (stream, mut shard) = (brotli_decompressor::Decompressor::new(packed, 1 << 16), Vec::new());
    inflate(stream, limit, &mut shard).map(|()| shard).map_err(|error| error.to_string())
}

fn unpack_snappy(packed: &[u8], limit: u64) -> Result<Vec<u8>, String> {
    let len = snap::raw::decompress_len(packed).map_err(|error| error.to_string())?;
    if len as u64 > limit {
        return Err(format!("its size is {}", Limit::INFLATED_BYTES.exceeded(limit)));
    }
    memory::check(len)?;
    snap::raw::Decoder::new().decompress_vec(packed).map_err(|error| error.to_string())
}
