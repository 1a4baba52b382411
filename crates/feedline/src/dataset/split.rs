//! Splits a dataset at random, as a seed decides.

use std::collections::HashMap;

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
    pub fn split(&self, shares: &[f64], seed: u64, by: &SplitBy, cancel: &Cancel) -> Result<Vec<Self>> {
        let part = self.single_part("split")?;
        // For each sample, the number of the part that it goes to.
        let targets: Box<dyn Iterator<Item = usize>> = match by {
            SplitBy::Sample => Box::new(deal(&sizes(shares, part.len(), "samples")?, seed)),
            SplitBy::Class(member) => {
                let sizes = sizes(shares, part.len(), "samples")?;
                Box::new(
                    deal_stratified(&sizes, &classes(part, member.as_deref(), cancel)?, seed).into_iter(),
                )
            }
            SplitBy::Shard => {
                let shards = || part.selection.iter().map(|stored| part.shards.shard_of(stored));
                let mut used = vec![false; part.shards.list.len()];
                shards().for_each(|shard| used[shard] = true);
                let mut dealt = deal(&shard_counts(shares, used.iter().filter(|&&used| used).count())?, seed);
                let targets: Vec<_> =
                    used.iter().map(|&used| if used { dealt.next() } else { None }).collect();
                Box::new(shards().filter_map(move |shard| targets[shard]))
            }
        };
        let mut selections = vec![Selection::default(); shares.len()];
        part.selection.iter().zip(targets).for_each(|(stored, target)| selections[target].push(stored));
        Ok(selections.into_iter().map(|selection| Self::subset(part, selection)).collect())
    }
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
    while let Some(empty) = (0..counts.len()).find(|&at| shares[at] > 0.0 && counts[at] == 0) {
        let largest = (0..counts.len()).max_by_key(|&at| counts[at]).unwrap_or(empty);
        counts[largest] -= 1;
        counts[empty] += 1;
    }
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
