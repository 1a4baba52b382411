//! Splits a dataset at random, as a seed decides.

use std::collections::{BTreeSet, HashMap};

use feedline_core::{Cancel, ErrorKind, Result, spelt};
use feedline_order::{apportion, deal, deal_stratified};

use super::definition::Dataset;
use super::part::Part;
use super::selection::Selection;

/// What [`Dataset::split`] shares out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SplitBy {
    Sample,
    /// Whole shards, which keeps reads large. Every part with a share gets at least one.
    Shard,
    /// By sample, with each class shared out in the same proportions. The class is the content of
    /// this member or, with `None`, that of the first integer field, or else of `cls`.
    Class(Option<String>),
}

impl Dataset {
    /// Splits the dataset into parts that share no sample, each in storage order.
    ///
    /// `shares` are fractions that add up to 1, or counts that add up to the number of samples or shards.
    ///
    /// Of a mix or a resampled dataset, all the samples that any epoch may draw are split, and each part keeps the weights.
    pub fn split(&self, shares: &[f64], seed: u64, by: &SplitBy, cancel: &Cancel) -> Result<Vec<Self>> {
        if !self.is_plain() {
            return self.split_mix(shares, seed, by, cancel);
        }
        let (part, mut selections) = (&self.parts[0], vec![Selection::default(); shares.len()]);
        let targets = targets(part, shares, seed, by, cancel)?;
        part.selection.iter().zip(targets).for_each(|(stored, target)| selections[target].push(stored));
        Ok(selections
            .into_iter()
            .map(|selection| Self { parts: [part.with_selection(selection)].into() })
            .collect())
    }

    fn split_mix(&self, shares: &[f64], seed: u64, by: &SplitBy, cancel: &Cancel) -> Result<Vec<Self>> {
        // What each of the mix's datasets supplies to each part of the split.
        let mut left = sizes(shares, self.len(), "samples")?;
        let share_out = |part: &Part| {
            let quotas =
                if part.quota == 0 { vec![0; left.len()] } else { apportion(part.quota, &floats(&left)) };
            left.iter_mut().zip(&quotas).for_each(|(left, quota)| *left -= quota);
            quotas
        };
        let quotas: Vec<_> = self.parts.iter().map(share_out).collect();

        let mut splits = vec![Vec::new(); shares.len()];
        for (at, part) in self.parts.iter().enumerate() {
            // Datasets from the same shards are split as one, so that no sample is on two sides.
            let digest =
                |part: &Part| if part.packed.is_some() { part.shards.digest } else { part.opened.digest };
            let kin = || self.parts.iter().zip(&quotas).filter(|(other, _)| digest(other) == digest(part));
            let union: BTreeSet<_> = kin().flat_map(|(other, _)| other.selection.iter()).collect();
            let union =
                kin().next().map_or(part, |(first, _)| first).with_selection(union.into_iter().collect());
            let wanted: Vec<_> =
                (0..shares.len()).map(|to| kin().map(|(_, quotas)| quotas[to]).sum()).collect();
            let counts = counts_for(&wanted, union.len());
            let dealt = if *by == SplitBy::Shard {
                counts.iter().map(|count| count / union.len() as f64).collect()
            } else {
                counts
            };
            let targets: Vec<_> = if union.len() == 0 {
                Vec::new()
            } else {
                targets(&union, &dealt, seed, by, cancel)?.collect()
            };
            for (to, split) in splits.iter_mut().enumerate() {
                let is_in =
                    |&(_, stored): &(usize, u64)| targets[union.selection.count_below(stored) as usize] == to;
                let indices: Vec<_> =
                    part.selection.iter().enumerate().filter(is_in).map(|(index, _)| index).collect();
                let quota = if part.is_plain() { indices.len() as u64 } else { quotas[at][to] };
                split.push(part.restricted(indices.into_iter(), quota).ok_or_else(|| {
                    let problem = format!("dataset {at} of the mix has too few samples for part {to}. Split the others, and mix afterwards");
                    ErrorKind::Argument.at("split", problem)
                })?);
            }
        }
        Ok(splits.into_iter().map(|parts| Self { parts: parts.into() }).collect())
    }
}

fn floats(counts: &[u64]) -> Vec<f64> {
    counts.iter().map(|&count| count as f64).collect()
}

/// Shares `samples` out among parts that are each `wanted` so often in an epoch.
fn counts_for(wanted: &[u64], samples: u64) -> Vec<f64> {
    let shares =
        if wanted.iter().all(|&count| count == 0) { vec![1.0; wanted.len()] } else { floats(wanted) };
    let mut counts = apportion(samples, &shares);
    give_each_one(&mut counts, &shares);
    floats(&counts)
}

/// Moves one from the largest count to each that has none despite its share, as far as they go.
fn give_each_one(counts: &mut [u64], shares: &[f64]) {
    while let Some(empty) = (0..counts.len()).find(|&at| shares[at] > 0.0 && counts[at] == 0)
        && let Some(largest) = (0..counts.len()).max_by_key(|&at| counts[at]).filter(|&at| counts[at] > 1)
    {
        counts[largest] -= 1;
        counts[empty] += 1;
    }
}

/// For each sample of `part`, the number of the share that it goes to.
fn targets<'a>(
    part: &'a Part,
    shares: &[f64],
    seed: u64,
    by: &SplitBy,
    cancel: &Cancel,
) -> Result<Box<dyn Iterator<Item = usize> + 'a>> {
    Ok(match by {
        SplitBy::Sample => Box::new(deal(&sizes(shares, part.len(), "samples")?, seed)),
        SplitBy::Class(member) => {
            let sizes = sizes(shares, part.len(), "samples")?;
            Box::new(deal_stratified(&sizes, &classes(part, member.as_deref(), cancel)?, seed).into_iter())
        }
        SplitBy::Shard => {
            let shards = || part.selection.iter().map(|stored| part.shards.shard_of(stored));
            let mut used = vec![false; part.shards.list.len()];
            shards().for_each(|shard| used[shard] = true);
            let mut dealt = deal(&shard_counts(shares, used.iter().filter(|&&used| used).count())?, seed);
            let targets: Vec<_> = used.iter().map(|&used| if used { dealt.next() } else { None }).collect();
            Box::new(shards().filter_map(move |shard| targets[shard]))
        }
    })
}

/// Turns `shares` into counts of the `total` samples or shards.
fn sizes(shares: &[f64], total: u64, things: &str) -> Result<Vec<u64>> {
    let sum: f64 = shares.iter().sum();
    let counts = sum == total as f64 && total > 0 && shares.iter().all(|share| share.fract() == 0.0);
    if shares.iter().all(|&share| share >= 0.0) && (counts || (sum - 1.0).abs() < 1e-6) {
        return Ok(if counts {
            shares.iter().map(|&count| count as u64).collect()
        } else {
            apportion(total, shares)
        });
    }
    Err(ErrorKind::Argument.at(
        "split",
        format!(
            "{shares:?} must be fractions that add up to 1, or counts that add up to the {total} {things}"
        ),
    ))
}

/// The number of shards for each part. A part with a share gets at least one.
fn shard_counts(shares: &[f64], shards: usize) -> Result<Vec<u64>> {
    let mut counts = sizes(shares, shards as u64, "shards")?;
    let parts = shares.iter().filter(|&&share| share > 0.0).count();
    if shards < parts {
        return Err(ErrorKind::Argument.at(
            "split",
            format!(
                "{shards} shards cannot make {parts} parts. Split {} instead",
                spelt("by `SplitBy::Sample`", "by=\"sample\"")
            ),
        ));
    }
    give_each_one(&mut counts, shares);
    Ok(counts)
}

/// Each sample's class, numbered as they first come.
fn classes(part: &Part, member: Option<&str>, cancel: &Cancel) -> Result<Vec<u32>> {
    let (mut numbers, mut classes) = (HashMap::new(), Vec::new());
    let read = part.labels(member.unwrap_or(part.fields.label_member()), cancel, |label| {
        let next = numbers.len() as u32;
        classes.push(*numbers.entry(label).or_insert(next));
        true
    });
    read.map(|()| classes).map_err(|error| match error.kind() {
        ErrorKind::MissingField => {
            error.reworded(format!("{error}, or {}", spelt("in `SplitBy::Class`", "as stratify=\"name\"")))
        }
        _ => error,
    })
}
