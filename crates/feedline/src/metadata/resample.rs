//! Makes a dataset whose epochs draw its samples by weight.

use std::collections::HashMap;
use std::hash::Hash;

use feedline_core::{Cancel, ErrorKind, Result, option};
use feedline_formats::Record;
use feedline_formats::cache::share;
use feedline_formats::content::{Content, to_plain};
use feedline_order::{Resampling, apportion};

use super::scan::read_column;
use crate::dataset::{Dataset, Part, check_epoch_size};

/// How [`Dataset::resample`] weighs the samples.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Weights {
    /// Every class gets the same share. The class is the content of this member or, with `None`, that of the first
    /// integer field, or else of `cls`.
    Balanced(Option<String>),
    /// A weight for each index of [`Dataset::get`].
    PerSample(Vec<f64>),
}

/// The group of each sample of a part, and each group's share.
type Groups = (Vec<u32>, Vec<f64>);

impl Dataset {
    /// A dataset that draws `epoch_size` samples in each epoch, by default as many as this one has.
    ///
    /// Each sample comes as often as its weight asks, rounded up or down, and the rounding changes from epoch to epoch.
    pub fn resample(
        &self,
        weights: &Weights,
        epoch_size: Option<u64>,
        seed: u64,
        cancel: &Cancel,
    ) -> Result<Self> {
        let total = epoch_size.unwrap_or(self.len());
        check_epoch_size(total).map_err(|problem| ErrorKind::Argument.at("resample", problem))?;
        let groups = match weights {
            Weights::Balanced(member) => self.by_class(member.as_deref(), cancel)?,
            Weights::PerSample(weights) => self.by_weight(weights)?,
        };
        let sums: Vec<f64> = groups.iter().map(|(_, shares)| shares.iter().sum()).collect();
        if !sums.iter().any(|&sum| sum > 0.0) {
            return Err(
                ErrorKind::Argument.at("resample", "no sample has any weight. Give at least one some")
            );
        }
        let resample = |((part, (groups, shares)), quota): ((&Part, Groups), u64)| {
            part.resampled(Resampling::new(
                share(groups),
                &shares,
                matches!(weights, Weights::Balanced(_)),
                seed,
            ))
            .with_quota(quota)
        };
        Ok(Self {
            parts: self
                .parts
                .iter()
                .zip(groups)
                .zip(apportion(total, &sums))
                .map(resample)
                .collect::<Result<_>>()?,
        })
    }

    fn by_weight(&self, weights: &[f64]) -> Result<Vec<Groups>> {
        let wrong = |problem: String| Err(ErrorKind::Argument.at("resample", problem));
        if weights.len() as u64 != self.len() {
            return wrong(format!(
                "there are {} weights for {} samples. Give one for each",
                weights.len(),
                self.len()
            ));
        } else if let Some(at) = weights.iter().position(|weight| !weight.is_finite() || *weight < 0.0) {
            return wrong(format!("weight {at} is {}. Make each finite and not negative", weights[at]));
        }
        let most = weights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let mut by_part: Vec<_> = self.parts.iter().map(|part| vec![0.0; part.len() as usize]).collect();
        self.draws()
            .zip(weights)
            .for_each(|((source, sample), weight)| by_part[source][sample as usize] += weight / most);
        let group = |weights: Vec<f64>| {
            let (groups, found) = number(weights.into_iter().map(f64::to_bits));
            (groups, found.into_iter().map(|(weight, count)| f64::from_bits(weight) * count).collect())
        };
        Ok(by_part.into_iter().map(group).collect())
    }

    fn by_class(&self, member: Option<&str>, cancel: &Cancel) -> Result<Vec<Groups>> {
        let (mut by_part, mut sizes) = (Vec::new(), HashMap::<_, f64>::new());
        for part in self.parts.iter() {
            let member = member.unwrap_or(part.fields.label_member());
            let cells = read_column(part, member, cancel)?;
            if let Some(at) = cells.iter().position(|cell| matches!(cell, Content::Null)) {
                let mut record = Record::default();
                let place = &part.shards.list[part.locate(at as u64, &mut record, cancel)?].location;
                let key = feedline_core::printable(&record.key);
                let problem = format!(
                    "{key} has no class in {member:?}. Name the member that holds it in {}",
                    option("by")
                );
                return Err(ErrorKind::MissingField.at(place, problem));
            }
            let (groups, found) =
                number(cells.iter().map(|cell| to_plain(cell).unwrap_or_default().trim_ascii().to_vec()));
            // A dataset of a mix that supplies nothing stays out.
            let found: Vec<_> = found
                .into_iter()
                .map(|(class, count)| (class, if part.quota > 0 { count } else { 0.0 }))
                .collect();
            found.iter().for_each(|(class, count)| *sizes.entry(class.clone()).or_default() += count);
            by_part.push((groups, found));
        }
        let share = |(class, count): (Vec<u8>, f64)| count / sizes[&class].max(1.0);
        Ok(by_part
            .into_iter()
            .map(|(groups, found)| (groups, found.into_iter().map(share).collect()))
            .collect())
    }
}

/// Numbers the distinct `values` as they first come. Gives each one's number, and each distinct one with its count.
fn number<T: Clone + Eq + Hash>(values: impl Iterator<Item = T>) -> (Vec<u32>, Vec<(T, f64)>) {
    let (mut numbers, mut found) = (HashMap::new(), Vec::new());
    let groups = values.map(|value| {
        let group = *numbers.entry(value).or_insert_with_key(|value| {
            found.push((value.clone(), 0.0));
            found.len() - 1
        });
        found[group].1 += 1.0;
        group as u32
    });
    (groups.collect(), found)
}
