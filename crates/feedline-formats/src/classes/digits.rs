//! Numbers classes whose names are numbers themselves.

use std::collections::BTreeSet;

use feedline_core::{option, spelt};

use crate::names::MOST_CLASSES;

fn number_of(name: &str) -> Option<usize> {
    name.parse().ok().filter(|&number| number < MOST_CLASSES)
}

fn numbers_option() -> &'static str {
    spelt("`numbered_classes`", "classes=\"numbers\"")
}

/// A list that has each of the `found` names at its own number. The gaps are filled with their numbers.
pub(super) fn numbered_names(found: &BTreeSet<&String>) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    for &name in found {
        let Some(number) = number_of(name) else {
            return Err(format!(
                "its class {name:?} is no number below {MOST_CLASSES}. Rename it, or leave {} out",
                numbers_option()
            ));
        };
        names.resize(names.len().max(number + 1), None);
        if let Some(other) = names[number].replace(name) {
            return Err(format!("its classes {other:?} and {name:?} have the same number. Rename one"));
        }
    }
    Ok(names
        .into_iter()
        .zip(0..)
        .map(|(name, number)| name.cloned().unwrap_or_else(|| usize::to_string(&number)))
        .collect())
}

/// A warning, if the `found` names look like class numbers, and sorting gives one another number than its own.
pub(super) fn misnumbering(found: &BTreeSet<&String>) -> Option<String> {
    let numbers: Vec<_> = found
        .iter()
        .map(|name| number_of(name).filter(|&number| number <= 2 * found.len()))
        .collect::<Option<_>>()?;
    let (position, name) =
        found.iter().enumerate().find(|&(position, _)| numbers[position] != position && found.len() > 1)?;
    Some(format!(
        "its classes are numbered in the order of their names, as in torchvision, so {name:?} is class {position}. To make \
         each name its own number, give {}. To keep this order, list the names in {}",
        numbers_option(),
        option("classes")
    ))
}
