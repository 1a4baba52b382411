//! Mixes datasets by weight.

use feedline_core::{ErrorKind, Result};
use feedline_order::apportion;

use super::definition::Dataset;
use super::part::Part;

impl Dataset {
    /// Gives each dataset an exact share of every epoch, in proportion to its weight.
    ///
    /// `epoch_size` defaults to the sum of their lengths.
    pub fn mix(datasets: &[Dataset], weights: &[f64], epoch_size: Option<u64>) -> Result<Self> {
        let wrong = |problem: String| Err(ErrorKind::Argument.at("mix", problem));
        if datasets.len() != weights.len() || datasets.is_empty() {
            return wrong(format!(
                "there are {} datasets and {} weights. Give one weight for each",
                datasets.len(),
                weights.len()
            ));
        }
        if !weights.iter().all(|weight| weight.is_finite() && *weight >= 0.0)
            || weights.iter().all(|&weight| weight == 0.0)
        {
            return wrong(format!(
                "weights must be finite, not negative and not all zero, unlike {weights:?}"
            ));
        }
        let total = epoch_size.unwrap_or_else(|| datasets.iter().map(Self::len).sum());
        check_epoch_size(total).or_else(|problem| wrong(problem).map(drop))?;
        let mut parts: Vec<Part> = Vec::new();
        for (at, (dataset, quota)) in datasets.iter().zip(apportion(total, weights)).enumerate() {
            if !dataset.fields().fits(datasets[0].fields()) {
                return wrong(format!(
                    "the fields of dataset {at} give other types than those of dataset 0. Give all the same kinds of field"
                ));
            }
            if weights[at] > 0.0 && dataset.is_empty() {
                return wrong(format!("dataset {at} is empty. Leave it out"));
            }
            // A mix shares its quota out among its own datasets.
            let shares: Vec<_> = dataset.parts.iter().map(|part| part.quota as f64).collect();
            let quotas = if dataset.is_empty() { vec![0; shares.len()] } else { apportion(quota, &shares) };
            for (part, quota) in dataset.parts.iter().zip(quotas) {
                if weights[at] > 0.0 && part.quota > 0 && quota == 0 {
                    let which = if shares.len() > 1 { "a part of dataset" } else { "dataset" };
                    return wrong(format!(
                        "{which} {at} would get no sample of an epoch of {total}. Raise its weight or epoch_size"
                    ));
                }
                parts.push(part.with_quota(quota)?);
            }
        }
        Ok(Self { parts: parts.into() })
    }
}

pub(crate) fn check_epoch_size(size: u64) -> Result<(), String> {
    (1..1 << 62)
        .contains(&size)
        .then_some(())
        .ok_or(format!("epoch_size must be at least 1 and below 2**62, not {size}"))
}
