//! Cuts a dataset into parts that each lie in one bucket.
//!
//! A bucket is then read like a dataset of its own. Each dataset of a mix gives it a fixed quota, so every epoch has the
//! same number of steps.

use std::ops::Range;
use std::sync::Arc;

use feedline_core::{Cancel, Result};
use feedline_order::{apportion, hash};

use super::options::Buckets;
use crate::dataset::{Dataset, Part};

/// Which of a dataset's parts make up each bucket.
#[derive(Clone)]
pub(crate) struct Grouping {
    /// The parts of each bucket that has any samples. Without buckets, all parts are one.
    pub buckets: Vec<Range<usize>>,
    /// With buckets, the dataset of the mix that each part was cut from.
    pub origins: Option<Arc<[usize]>>,
    /// The budget of a rank's batch, if there is one, and the rows of each bucket that it holds.
    pub budget: Option<(f64, Vec<u64>)>,
}

/// The bucket of each sample of each part.
struct Assigned {
    buckets: Vec<Vec<usize>>,
    count: usize,
    /// With a budget, the rows of a rank's batch of each bucket.
    rows: Option<Vec<u64>>,
}

fn assign(buckets: &Buckets, parts: &[(usize, &Part)], cancel: &Cancel) -> Result<Assigned> {
    let parts = parts.iter().map(|(_, part)| part);
    Ok(match buckets {
        Buckets::Aspect(aspect) => {
            let buckets = parts.map(|part| aspect.assign(part, cancel)).collect::<Result<_>>()?;
            Assigned { buckets, count: aspect.sizes.len(), rows: None }
        }
        Buckets::Length(length) => {
            let lengths =
                parts.clone().map(|part| length.lengths(part, cancel)).collect::<Result<Vec<_>>>()?;
            let (ends, rows) =
                length.choose(&lengths, parts.clone().next_back().expect("a loader has samples"))?;
            let bucket = |length: u64| ends.partition_point(|&end| end < length);
            let buckets =
                lengths.into_iter().map(|lengths| lengths.into_iter().map(bucket).collect()).collect();
            Assigned { buckets, count: ends.len(), rows }
        }
    })
}

/// For each of `count` buckets, the samples of `part` that are `assigned` to it, if they have a share of its quota.
fn cut(part: &Part, assigned: &[usize], count: usize) -> Vec<Option<Part>> {
    let mut members = vec![Vec::new(); count];
    assigned.iter().enumerate().for_each(|(sample, &bucket)| members[bucket].push(sample));
    let (pieces, weights): (Vec<_>, Vec<_>) = members.iter().map(|samples| part.portion(samples)).unzip();
    let quotas = match part.is_plain() {
        true => pieces.iter().map(Part::len).collect(),
        false => apportion(part.quota, &weights),
    };
    pieces
        .into_iter()
        .zip(quotas)
        .map(|(piece, quota)| (quota > 0).then_some(Part { quota, ..piece }))
        .collect()
}

impl Grouping {
    /// `data`, with its parts cut by any `buckets`, and how they are grouped.
    pub fn of(data: Dataset, buckets: Option<&Buckets>, cancel: &Cancel) -> Result<(Dataset, Self)> {
        let Some(buckets) = buckets else {
            let all = 0..data.parts.len();
            return Ok((data, Self { buckets: vec![all], origins: None, budget: None }));
        };
        let used: Vec<_> = data.parts.iter().enumerate().filter(|(_, part)| part.quota > 0).collect();
        let Assigned { buckets: assigned, count, mut rows } = assign(buckets, &used, cancel)?;
        let mut by_bucket = vec![Vec::new(); count];
        for ((origin, part), assigned) in used.into_iter().zip(assigned) {
            for (bucket, piece) in cut(part, &assigned, count).into_iter().enumerate() {
                let Some(mut piece) = piece else { continue };
                if let Buckets::Aspect(aspect) = buckets {
                    aspect.fit(&mut piece, bucket)?;
                }
                by_bucket[bucket].push((origin, piece));
            }
        }
        let mut is_used = by_bucket.iter().map(|pieces| !pieces.is_empty());
        rows.iter_mut().for_each(|rows| rows.retain(|_| is_used.next() == Some(true)));
        by_bucket.retain(|pieces| !pieces.is_empty());
        let range =
            |end: &mut usize, pieces: &Vec<_>| Some(std::mem::replace(end, *end + pieces.len())..*end);
        let ranges = by_bucket.iter().scan(0, range).collect();
        let (origins, parts): (Vec<_>, Vec<_>) = by_bucket.into_iter().flatten().unzip();
        let budget = if let Buckets::Length(length) = buckets { length.budget.zip(rows) } else { None };
        Ok((Dataset { parts: parts.into() }, Self { buckets: ranges, origins: Some(origins.into()), budget }))
    }

    /// The number of samples that each bucket supplies to an epoch.
    pub fn quotas(&self, data: &Dataset) -> Vec<u64> {
        self.buckets
            .iter()
            .map(|parts| data.parts[parts.clone()].iter().map(|part| part.quota).sum())
            .collect()
    }

    /// For each part, the value of its bucket among `values`.
    pub fn by_part<'a>(&'a self, values: &'a [u64]) -> impl Iterator<Item = u64> + 'a {
        self.buckets.iter().zip(values).flat_map(|(parts, &value)| parts.clone().map(move |_| value))
    }

    /// With buckets, a hash of which samples each has.
    pub fn digest(&self, data: &Dataset) -> Option<String> {
        self.origins.as_ref()?;
        let parts = data.parts.iter().flat_map(|part| [part.selection.digest(), part.quota]);
        let words: Vec<_> = self.buckets.iter().map(|parts| parts.end as u64).chain(parts).collect();
        Some(format!("{:016x}", hash(&words)))
    }
}
