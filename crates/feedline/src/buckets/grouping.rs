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
        let Some(Buckets::Aspect(buckets)) = buckets else {
            let all = 0..data.parts.len();
            return Ok((data, Self { buckets: vec![all], origins: None }));
        };
        let mut by_bucket = vec![Vec::new(); buckets.sizes.len()];
        for (origin, part) in data.parts.iter().enumerate().filter(|(_, part)| part.quota > 0) {
            for (bucket, piece) in
                cut(part, &buckets.assign(part, cancel)?, by_bucket.len()).into_iter().enumerate()
            {
                if let Some(mut piece) = piece {
                    buckets.fit(&mut piece, bucket)?;
                    by_bucket[bucket].push((origin, piece));
                }
            }
        }
        by_bucket.retain(|pieces| !pieces.is_empty());
        let range =
            |end: &mut usize, pieces: &Vec<_>| Some(std::mem::replace(end, *end + pieces.len())..*end);
        let ranges = by_bucket.iter().scan(0, range).collect();
        let (origins, parts): (Vec<_>, Vec<_>) = by_bucket.into_iter().flatten().unzip();
        Ok((Dataset { parts: parts.into() }, Self { buckets: ranges, origins: Some(origins.into()) }))
    }

    /// The number of samples that each bucket supplies to an epoch.
    pub fn quotas(&self, data: &Dataset) -> Vec<u64> {
        self.buckets
            .iter()
            .map(|parts| data.parts[parts.clone()].iter().map(|part| part.quota).sum())
            .collect()
    }

    /// With buckets, a hash of which samples each has.
    pub fn digest(&self, data: &Dataset) -> Option<String> {
        let parts = data.parts.iter().flat_map(|part| [part.selection.digest(), part.quota]);
        let words: Vec<_> = self.buckets.iter().map(|parts| parts.end as u64).chain(parts).collect();
        self.origins.as_ref().map(|_| format!("{:016x}", hash(&words)))
    }
}
