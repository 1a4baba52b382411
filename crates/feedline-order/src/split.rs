//! Divides samples between the parts of a split or a mix.

use std::ops::Range;

use crate::hash::{Purpose, hash};
use crate::permutation::Permutation;

/// Whole numbers that add up to `total`, as near to the proportions of `weights` as they can be.
///
/// The weights must be finite, not negative and not all zero. A tie goes to the earlier weight.
pub fn apportion(total: u64, weights: &[f64]) -> Vec<u64> {
    // Rounding to 15 digits gives weights such as 0.1 and 0.3 the exact ratio that the user meant.
    let most = weights.iter().copied().fold(0.0, f64::max);
    let sum: f64 = weights.iter().map(|weight| weight / most).sum();
    let parts: Vec<u128> =
        weights.iter().map(|weight| (weight / most / sum * 1e15).round() as u128).collect();
    let whole: u128 = parts.iter().sum();

    let mut counts: Vec<u64> = parts.iter().map(|part| (part * u128::from(total) / whole) as u64).collect();
    let mut by_remainder: Vec<usize> = (0..parts.len()).collect();
    by_remainder.sort_by_key(|&at| std::cmp::Reverse(parts[at] * u128::from(total) % whole));
    let left = total - counts.iter().sum::<u64>();
    for &at in &by_remainder[..left as usize] {
        counts[at] += 1;
    }
    counts
}

/// Randomly assigns `sizes.sum()` elements to parts of the given sizes. Yields each element's part.
pub fn deal(sizes: &[u64], seed: u64) -> impl Iterator<Item = usize> + use<> {
    let ends: Vec<u64> = sizes
        .iter()
        .scan(0, |end, size| {
            *end += size;
            Some(*end)
        })
        .collect();
    let total = ends.last().copied().unwrap_or(0);
    let shuffle = shuffle_of(total, seed);
    (0..total).map(move |element| {
        let place = shuffle.get(element);
        ends.partition_point(|&end| end <= place)
    })
}

/// Some of the elements that [`deal`] gives to one part, which has a run of the `places` from 0 to `total`.
pub fn dealt_at(places: Range<u64>, total: u64, seed: u64) -> Vec<u64> {
    let mut elements: Vec<_> = places.collect();
    shuffle_of(total, seed).invert(&mut elements);
    elements
}

fn shuffle_of(total: u64, seed: u64) -> Permutation {
    Permutation::new(total, hash(&[Purpose::Split as u64, seed]))
}

/// Like [`deal`], but also divides each class between the parts in proportion to their sizes.
///
/// `classes` gives each element's class, numbered from 0.
pub fn deal_stratified(sizes: &[u64], classes: &[u32], seed: u64) -> Vec<usize> {
    let mut class_sizes = vec![0; classes.iter().max().map_or(0, |&last| last as usize + 1)];
    classes.iter().for_each(|&class| class_sizes[class as usize] += 1);

    let table = round_table(&class_sizes, sizes, seed);
    let mut dealers: Vec<_> = (0..).zip(&table).map(|(class, row)| deal(row, hash(&[seed, class]))).collect();
    classes.iter().filter_map(|&class| dealers[class as usize].next()).collect()
}

/// How many of each class (row) go to each part (column). The sums are exact, and each cell is near its share.
fn round_table(class_sizes: &[u64], sizes: &[u64], seed: u64) -> Vec<Vec<u64>> {
    let total: u128 = sizes.iter().map(|&size| u128::from(size)).sum();
    let mut table = vec![Vec::new(); class_sizes.len()];
    let mut given = vec![0u64; sizes.len()];
    let mut seen = 0;
    // The order of the classes decides which of them round up, so it depends on the seed.
    let visit = Permutation::new(class_sizes.len() as u64, hash(&[Purpose::Split as u64, seed, 1]));
    for class in (0..class_sizes.len() as u64).map(|at| visit.get(at) as usize) {
        let size = u128::from(class_sizes[class]);
        seen += size;
        let exact = |part: usize| size * u128::from(sizes[part]);
        let mut row: Vec<u64> = (0..sizes.len())
            .map(|part| ((exact(part) / total) as u64).min(sizes[part] - given[part]))
            .collect();
        // The elements left over by rounding down go to the parts that are furthest behind their share.
        for _ in row.iter().sum::<u64>()..class_sizes[class] {
            let has = |part: usize| given[part] + row[part];
            let unrounded = |part: usize| u128::from(row[part]) * total < exact(part);
            let behind = |part: usize| {
                (seen * u128::from(sizes[part])) as i128 - (u128::from(has(part)) * total) as i128
            };
            let open = (0..sizes.len()).rev().filter(|&part| has(part) < sizes[part]);
            let part = open.max_by_key(|&part| (unrounded(part), behind(part)));
            row[part.expect("the parts have room for every sample")] += 1;
        }
        given.iter_mut().zip(&row).for_each(|(given, cell)| *given += cell);
        table[class] = row;
    }
    table
}
