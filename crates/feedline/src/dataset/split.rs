//! Splits a dataset at random, as a seed decides.

use std::collections::HashMap;

use feedline_core::{Cancel, ErrorKind, Result, spelt};
use feedline_order::{apportion, deal, deal_stratified};

use super::definition::Dataset;
use super::part::Part;
use super::selection::{Builder, MANY_SAMPLES, Selection};
use super::split_masks::split_masks;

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
        let part = &self.parts[0];
        Ok(divide(part, shares, seed, by, cancel)?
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
            let is_alone = kin().count() == 1 && !part.selection.has_repeats();
            let union = match is_alone {
                true => Selection::clone(&part.selection),
                false => Selection::union(kin().map(|(other, _)| &*other.selection)),
            };
            let union = kin().next().map_or(part, |(first, _)| first).with_selection(union);
            let wanted: Vec<_> =
                (0..shares.len()).map(|to| kin().map(|(_, quotas)| quotas[to]).sum()).collect();
            let counts = counts_for(&wanted, union.len());
            let dealt = if *by == SplitBy::Shard {
                counts.iter().map(|count| count / union.len() as f64).collect()
            } else {
                counts
            };
            let divided = match union.len() {
                0 => vec![Selection::default(); shares.len()],
                _ => divide(&union, &dealt, seed, by, cancel)?,
            };
            for (to, (split, share)) in splits.iter_mut().zip(divided).enumerate() {
                let own = if is_alone && part.resampled.is_none() {
                    let quota = if part.is_plain() { share.len() } else { quotas[at][to] };
                    (quota == 0 || share.len() > 0).then(|| Part { quota, ..part.with_selection(share) })
                } else {
                    let is_in = |&(_, stored): &(usize, u64)| {
                        share.count_below(stored) < share.count_below(stored + 1)
                    };
                    let indices = part.selection.iter().enumerate().filter(is_in).map(|(index, _)| index);
                    let quota = if part.is_plain() { indices.clone().count() as u64 } else { quotas[at][to] };
                    part.restricted(indices, quota)
                };
                split.push(own.ok_or_else(|| {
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

/// The samples of `part` that each share gets.
fn divide(part: &Part, shares: &[f64], seed: u64, by: &SplitBy, cancel: &Cancel) -> Result<Vec<Selection>> {
    let (selection, mut builders) = (&part.selection, vec![Builder::default(); shares.len()]);
    let assign = |(stored, target): (u64, usize)| builders[target].push(stored..stored + 1);
    match by {
        SplitBy::Sample if part.len() >= MANY_SAMPLES => {
            let masks = split_masks(&sizes(shares, part.len(), "samples")?, seed, cancel)?;
            return Ok(masks.iter().map(|mask| selection.masked(mask)).collect());
        }
        SplitBy::Sample => {
            selection.iter().zip(deal(&sizes(shares, part.len(), "samples")?, seed)).for_each(assign)
        }
        SplitBy::Class(member) => {
            let sizes = sizes(shares, part.len(), "samples")?;
            selection
                .iter()
                .zip(deal_stratified(&sizes, &classes(part, member.as_deref(), cancel)?, seed))
                .for_each(assign);
        }
        SplitBy::Shard => {
            let shards = (0..part.shards.list.len()).map(|shard| part.shards.samples_of(shard));
            let indices =
                shards.map(|stored| selection.count_below(stored.start)..selection.count_below(stored.end));
            let used: Vec<_> = indices.filter(|indices| !indices.is_empty()).collect();
            let targets: Vec<_> = deal(&shard_counts(shares, used.len())?, seed).collect();
            let of = |share| {
                used.iter()
                    .zip(&targets)
                    .filter(move |(_, to)| **to == share)
                    .map(|(indices, _)| indices.clone())
            };
            return Ok((0..shares.len()).map(|share| selection.sliced(of(share))).collect());
        }
    }
    Ok(builders.into_iter().map(Builder::finish).collect())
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
