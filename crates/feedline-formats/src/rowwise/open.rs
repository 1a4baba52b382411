//! Opens a file that has a [`Layout`] as a table, and names its pictures and its label.

use std::collections::hash_map::{Entry, HashMap};

use feedline_core::{ErrorKind, Result};
use feedline_store::{Location, Object};
use xxhash_rust::xxh3::xxh3_64;

use super::container::Rows;
use super::layout::Layout;
use crate::context::Context;
use crate::names::LABEL;
use crate::read::without_compression;
use crate::shard::{Name, Shard};
use crate::table::{Indexed, Stored, TableFacts, indexed, key_prefix};

/// The columns that also answer to `cls`. The earliest wins.
const LABEL_COLUMNS: [&str; 2] = ["label", "image/class/label"];
/// The rows in which pictures are looked for. With only one, a damaged picture would hide its column.
const FIRST_ROWS: u64 = 3;

/// Opens `object` in the format called `kind`. `scan` makes its index, unless the cache has that.
pub(crate) fn open_rows<L: Layout>(
    context: &Context,
    object: &Object,
    kind: &'static str,
    scan: impl FnOnce(&mut Stored) -> Result<(L::Head, Vec<u8>)>,
) -> Result<Shard> {
    let location = &object.location;
    let layout = |head, body| L::new(head, body).map_err(|problem| ErrorKind::Data.at(location, problem));
    let Indexed { data, head: (head, images), body } = indexed(context, object, (kind, ()), |stored| {
        let (head, body) = scan(stored)?;
        let images = find_images(context, &stored.data, &layout(head.clone(), body.clone())?)?;
        Ok(((head, images), body))
    })?;
    let identity = xxh3_64(&body).to_le_bytes();
    let layout = layout(head, body)?;
    let described = layout.columns();
    let mut columns: Vec<_> = (0..described.len()).collect();
    let mut names: Vec<_> = described
        .iter()
        .zip(images)
        .map(|(column, is_image)| Name { is_image, ..Name::of_column(&column.heading) })
        .collect();
    let position = |text: &str| names.iter().position(|name| name.text == text);
    let label = LABEL_COLUMNS.into_iter().filter_map(position).find(|&at| described[at].is_integer);
    if let (Some(label), None, None) = (label, position(LABEL), context.label) {
        names.push(Name { hidden: true, ..Name::new(LABEL.into()) });
        columns.push(label);
    }
    TableFacts { location, kind, names, bytes: layout.bytes(), identity: &identity }
        .into_shard(context, Rows { layout, data, columns, key_prefix: numbered_prefix(location) })
}

/// For each column, whether it holds pictures.
fn find_images(context: &Context, data: &Object, layout: &impl Layout) -> Result<Vec<bool>> {
    let mut images: Vec<_> = layout.columns().iter().map(|column| column.is_image).collect();
    for row in 0..layout.rows().min(FIRST_ROWS) {
        let (range_of, mut read) = (layout.ranges(row), HashMap::new());
        for (column, is_image) in images.iter_mut().enumerate().filter(|(_, is_image)| !**is_image) {
            let stored = match read.entry(range_of(column).0) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let stored = context.read_range(data, entry.key().clone())?;
                    entry.insert(stored)
                }
            };
            *is_image = layout.cell(column, stored).is_ok_and(|cell| cell.is_image());
        }
    }
    Ok(images)
}

/// [`key_prefix`], but with a shard's number, which these formats put after a dot: `shard.00001.mds`, `a.mindrecord1`.
fn numbered_prefix(location: &Location) -> Vec<u8> {
    let mut parts: Vec<_> =
        without_compression(location.name()).split(|&byte| byte == b'.').skip(1).collect();
    parts.retain(|part| part.iter().any(u8::is_ascii_digit));
    let mut prefix = key_prefix(location);
    prefix.pop();
    parts.iter().for_each(|part| prefix.extend([b".", *part].concat()));
    prefix.push(b'/');
    prefix
}
