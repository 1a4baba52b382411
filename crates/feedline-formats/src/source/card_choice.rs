//! Chooses among a Hugging Face dataset's configs and splits, or lists them in an error.

use feedline_core::{ErrorKind, Result, option};
use feedline_store::Location;

use super::card_yaml::default_name;
use crate::splits::Split;

const MAX_NAMES_SHOWN: usize = 30;

pub(super) fn choose_config<T>(
    folder: &Location,
    configs: Vec<(String, T)>,
    wanted: Option<&str>,
) -> Result<T> {
    let name = wanted.map_or_else(default_name, Into::into);
    let at = configs.iter().position(|(own, _)| *own == name);
    take(folder, "config", configs, wanted, at)
}

/// A split's exact name comes before its other spellings.
pub(super) fn choose_split<T>(
    folder: &Location,
    splits: Vec<(String, T)>,
    wanted: Option<Split>,
) -> Result<T> {
    let find = |split: Split| {
        let exact = splits.iter().position(|(name, _)| name == split.0);
        exact.or_else(|| splits.iter().position(|(name, _)| split.is(name.as_bytes())))
    };
    let at = wanted.and_then(find);
    take(folder, "split", splits, wanted.map(|split| split.0), at)
}

/// Takes the item `at`, or the only one if none is `wanted`. `what` is the option that chooses it.
fn take<T>(
    folder: &Location,
    what: &str,
    mut items: Vec<(String, T)>,
    wanted: Option<&str>,
    at: Option<usize>,
) -> Result<T> {
    if let Some(at) = at.or((wanted.is_none() && items.len() == 1).then_some(0)) {
        return Ok(items.swap_remove(at).1);
    }
    let names: Vec<_> = items.iter().take(MAX_NAMES_SHOWN).map(|(name, _)| name).collect();
    let more = match items.len() - names.len() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let (kind, problem) = match wanted {
        Some(wanted) => (ErrorKind::NotFound, format!("it has no {what} {wanted:?}, only")),
        None => (ErrorKind::Argument, format!("it has several {what}s:")),
    };
    Err(kind.at(folder, format!("{problem} {names:?}{more}. Choose one with {}", option(what))))
}
