//! Finds out whether neighbouring samples tend to share a class: from the index, or failing that from the first batches.

use std::collections::{BTreeMap, HashSet};

use feedline_core::{Cancel, Column, Json, Result};
use feedline_formats::content::parse_json;
use feedline_formats::{LABEL, Record};
use feedline_order::{Rng, Sorted};
use xxhash_rust::xxh3::xxh3_64;

use crate::batch::Batch;
use crate::dataset::Part;

/// Pairs of neighbouring samples that are looked up in the index.
const PAIRS: usize = 2048;
/// With more shards and samples than these, the pairs come from a few evenly spaced places, so that few indexes are read.
const MANY_SHARDS: usize = 1024;
const HUGE_DATASET: u64 = 1 << 22;
const PLACES: u64 = 64;
const PLACE_LEN: u64 = 1024;
/// Rows that are watched where the index has no labels.
const WATCHED_ROWS: usize = 2048;
/// A longer value is no label.
const LONGEST_LABEL: usize = 1024;

/// Something that may tell a sample's class.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Clue<'a> {
    /// The content of the named member, if the index holds it or its checksum.
    Content(&'a str),
    /// The size of any other member, which helps because the names of classes differ in length.
    Size(&'a str),
    Folder,
}

/// A hash of one clue in some sample, and of the same in a neighbour. Successive pairs lie far apart.
type Pair = (u64, Option<u64>);

/// How often a clue differs between samples that lie far apart.
fn far_changes(pairs: &[Pair]) -> f64 {
    pairs.windows(2).filter(|two| two[0].0 != two[1].0).count() as f64
}

/// The samples count as sorted if the clue differs between neighbours a quarter less often than between samples far
/// apart, and that gap is at least four standard deviations.
fn judge(pairs: &[Pair]) -> Option<Sorted> {
    let near = pairs.iter().filter(|(value, neighbour)| Some(*value) != *neighbour).count() as f64;
    let far = far_changes(pairs);
    (far - near > (far / 4.0).max(4.0 * (far + near).sqrt())).then(|| Sorted {
        classes: pairs.iter().map(|(value, _)| value).collect::<HashSet<_>>().len() as u64,
        run: (pairs.len() as f64 / (near + 1.0)) as u64,
    })
}

/// What a random sample of a dataset's index shows.
pub(super) struct Survey {
    pub sorted: Option<Sorted>,
    pub has_labels: bool,
}

impl Survey {
    pub fn of(part: &Part, cancel: &Cancel) -> Result<Self> {
        let (samples, mut record, mut pairs) =
            (surveyed(part), Record::default(), BTreeMap::<_, Vec<_>>::new());
        let unloaded = samples.iter().filter_map(|&sample| part.shards.unloaded(part.stored(sample)));
        part.shards.prefetch_indexes(unloaded.collect(), cancel)?;
        for sample in samples {
            let next = clues(part, sample + 1, &mut record, cancel)?;
            for (clue, value) in clues(part, sample, &mut record, cancel)? {
                let neighbour = next.iter().find(|(theirs, _)| *theirs == clue).map(|&(_, value)| value);
                pairs.entry(clue).or_default().push((value, neighbour));
            }
        }
        // Folders and sizes can cluster for other reasons, so they count only where there are no labels to go by.
        let has_labels = pairs.get(&Clue::Content(LABEL)).is_some_and(|pairs| pairs.len() > PAIRS / 2);
        let telling = pairs.iter().filter(|(clue, pairs)| match clue {
            Clue::Content(_) => true,
            Clue::Folder => !has_labels,
            // A serial number's few lengths cluster in any data.
            Clue::Size(_) => !has_labels && 3.0 * far_changes(pairs) > 2.0 * pairs.len() as f64,
        });
        let worst =
            |a: Sorted, b: Sorted| Sorted { classes: a.classes.max(b.classes), run: a.run.min(b.run) };
        Ok(Self { sorted: telling.filter_map(|(_, pairs)| judge(pairs)).reduce(worst), has_labels })
    }
}

/// The first sample of each pair.
fn surveyed(part: &Part) -> Vec<u64> {
    let (mut rng, len) = (Rng::new(0), part.len().saturating_sub(1));
    let is_huge = part.shards.list.len() > MANY_SHARDS && len > HUGE_DATASET;
    let pick = |_| match is_huge {
        true => rng.below(PLACES) * (len / PLACES) + rng.below(PLACE_LEN),
        false => rng.below(len),
    };
    (0..PAIRS).filter(|_| len > 0).map(pick).collect()
}

/// The clues of `sample`, each with its value or a hash of that.
fn clues<'a>(
    part: &'a Part,
    sample: u64,
    record: &mut Record,
    cancel: &Cancel,
) -> Result<Vec<(Clue<'a>, u64)>> {
    let shard = &part.shards.list[part.locate(sample, record, cancel)?];
    let members = record.members.iter().map(|member| {
        let name = &shard.names[member.name].text[..];
        let content = shard.known(record, member).map(xxh3_64).or_else(|| shard.container.checksum(member));
        content.map_or((Clue::Size(name), member.size), |hash| (Clue::Content(name), hash))
    });
    let folder = record.key.iter().rposition(|&byte| byte == b'/').unwrap_or(0);
    Ok(members.chain([(Clue::Folder, xxh3_64(&record.key[..folder]))]).collect())
}

/// Watches the small values that one source of a mix supplies to the first batches of a pass.
pub(super) struct Watch {
    pub source: usize,
    rows: usize,
    /// By column and path into its JSON: each sample's number and a hash of its value, as they came.
    seen: BTreeMap<(usize, String), Vec<(u64, u64)>>,
}

impl Watch {
    pub fn new(source: usize) -> Self {
        Self { source, rows: 0, seen: BTreeMap::new() }
    }

    /// Takes in a batch, and returns whether enough rows have been seen.
    pub fn add(&mut self, batch: &Batch) -> bool {
        let rows = batch.origins.iter().enumerate().filter(|(_, origin)| origin.draw.source == self.source);
        for (row, origin) in rows {
            self.rows += 1;
            for (at, column) in batch.columns.iter().enumerate() {
                labels_in(column, row, batch.rows(), &mut |path, value| {
                    self.seen.entry((at, path.into())).or_default().push((origin.draw.sample, value));
                });
            }
        }
        self.rows >= WATCHED_ROWS
    }

    /// The most classes of any value by which the samples are sorted. Samples less than `block` apart count as neighbours.
    pub fn sorted_classes(&self, block: u64) -> Option<u64> {
        let sorted = self.seen.values().filter_map(|seen| {
            let stored: BTreeMap<_, _> = seen.iter().copied().collect();
            let pair = |&(sample, value): &(u64, u64)| {
                stored.range(sample + 1..sample + block).next().map(|(_, &next)| (value, Some(next)))
            };
            judge(&seen.iter().filter_map(pair).collect::<Vec<_>>())
        });
        sorted.map(|sorted| sorted.classes).max()
    }
}

/// Calls `note` with the JSON path and a hash of each value in a row that could be a label.
fn labels_in(column: &Column, row: usize, batch_rows: usize, note: &mut dyn FnMut(&str, u64)) {
    let bytes = match column {
        Column::Json(values) => {
            return values.get(row).into_iter().for_each(|json| labels_in_json(json, "", note));
        }
        Column::Array(array) => {
            let len = array.bytes().len() / batch_rows;
            &array.bytes()[row * len..][..len]
        }
        Column::Bytes(values) => values.get(row).map_or(&[][..], Vec::as_slice),
        Column::Text(values) => values.get(row).map_or(&[][..], String::as_bytes),
        _ => return,
    };
    if bytes.len() <= LONGEST_LABEL {
        match bytes.starts_with(b"{").then(|| parse_json(bytes)) {
            Some(Ok(json)) => labels_in_json(&json, "", note),
            _ => note("", xxh3_64(bytes)),
        }
    }
}

fn labels_in_json(json: &Json, path: &str, note: &mut dyn FnMut(&str, u64)) {
    match json {
        Json::Int(number) => note(path, *number as u64),
        Json::Text(text) => note(path, xxh3_64(text.as_bytes())),
        Json::Object(pairs) => {
            pairs.iter().for_each(|(key, value)| labels_in_json(value, &format!("{path}/{key}"), note));
        }
        _ => {}
    }
}
