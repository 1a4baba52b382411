//! The container for columns in memory: arrays, and files that are read whole.

use feedline_core::leb128::put_bytes;
use feedline_core::{DecodeError, ErrorKind, Result};
use feedline_store::Location;

use crate::container::Container;
use crate::content::{ArrayView, Content};
use crate::digest::Digest;
use crate::record::{Member, Record};
use crate::shard::{Name, Shard};
use crate::values::Values;

/// The number of evenly spaced rows whose content goes into the digest.
const HASHED_ROWS: u64 = 64;

struct Columns {
    /// A column for each of the shard's member names.
    columns: Vec<Values>,
    /// A sample's key is this, followed by its row number.
    key_prefix: Vec<u8>,
}

impl Container for Columns {
    fn samples(&self) -> u64 {
        self.columns.first().map_or(0, Values::rows)
    }

    fn locate(&self, row: u64, record: &mut Record) {
        record.start_numbered(&self.key_prefix, row);
        let member =
            |(name, values): (_, &Values)| Member::in_memory(name, values.size(row)).with_detail([row]);
        record.members.extend(self.columns.iter().enumerate().map(member));
    }

    fn content<'a>(
        &'a self,
        member: &Member,
        _stored: &'a [u8],
        scratch: &'a mut Vec<u8>,
        _limit: u64,
    ) -> Result<Content<'a>, DecodeError> {
        Ok(self.columns[member.name].read(member.detail[0], scratch)?)
    }

    fn is_in_memory(&self) -> bool {
        true
    }
}

/// A shard of the caller's own arrays.
pub fn from_arrays(columns: Vec<(String, Values)>) -> Result<Shard> {
    from_columns(&Location::Local("<arrays>".into()), "arrays", Vec::new(), columns)
}

/// A shard with no size or digest, which is enough for one item of a sequence.
pub(super) fn unmeasured_shard(
    location: &Location,
    kind: &'static str,
    key_prefix: Vec<u8>,
    columns: Vec<(String, Values)>,
) -> Result<Shard> {
    let wrong = |problem: String| Err(ErrorKind::Argument.at(location, problem));
    let samples = columns.first().map_or(0, |(_, values)| values.rows());
    let mut names: Vec<Name> = Vec::new();
    for (given, values) in &columns {
        let text = given.to_lowercase();
        if names.iter().any(|name| name.text == text) {
            return wrong(format!("it has two columns called {text:?}, since case is ignored. Rename one"));
        }
        if values.rows() != samples {
            let (first, rows) = (&columns[0].0, values.rows());
            return wrong(format!(
                "{first:?} has {samples} rows, but {given:?} has {rows}. Give each a row for every sample"
            ));
        }
        names.push(Name { is_image: text == "image" || values.are_images(), ..Name::new(text) });
    }
    let columns = columns.into_iter().map(|(_, values)| values).collect();
    Ok(Shard { names, ..Shard::unmeasured(location, kind, Columns { columns, key_prefix }) })
}

/// A shard of named `columns`. Its digest covers their names and some of their rows.
pub(crate) fn from_columns(
    location: &Location,
    kind: &'static str,
    key_prefix: Vec<u8>,
    columns: Vec<(String, Values)>,
) -> Result<Shard> {
    let shard = unmeasured_shard(location, kind, key_prefix, columns.clone())?;
    let (samples, mut identity, mut bytes) = (shard.samples, shard.samples.to_le_bytes().to_vec(), 0);
    let mut scratch = Vec::new();
    for (name, values) in &columns {
        bytes += values.total_size();
        put_bytes(&mut identity, name.as_bytes());
        for probe in 0..samples.min(HASHED_ROWS) {
            let row = values.stored(probe * samples / samples.min(HASHED_ROWS), &mut scratch);
            let bytes = match row.map_err(|problem| ErrorKind::Data.at(location, problem))? {
                Content::Array(ArrayView { bytes, .. }) => bytes,
                file => file.bytes().unwrap_or_default(),
            };
            identity.extend(Digest::hash(bytes).sum.to_le_bytes());
        }
    }
    Ok(Shard { bytes, digest: Digest::hash(&identity), ..shard })
}
