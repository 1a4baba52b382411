//! Finds the configs and splits of a repository on the Hugging Face Hub from its paths, where no card lists them.

use std::collections::BTreeMap;

use feedline_store::Entry;

use super::card_yaml::default_name;
use crate::splits::Split;

/// The words that name each split on the Hub. [`Split`] knows their other spellings.
const SPLIT_WORDS: [(&str, &str); 6] = [
    ("train", "train"),
    ("validation", "validation"),
    ("dev", "validation"),
    ("test", "test"),
    ("eval", "test"),
    ("evaluation", "test"),
];

/// The files of each split of each config, and those whose path names no split.
#[derive(Default)]
pub(super) struct Layout {
    pub configs: BTreeMap<String, BTreeMap<String, Vec<Entry>>>,
    pub without_split: Vec<Entry>,
}

/// What comes before the numbers in a name such as `train-00000-of-00014.parquet`.
fn before_shard_numbers(name: &str) -> Option<&str> {
    let (start, total) = name.rsplit_once("-of-")?;
    let (start, number) = start.rsplit_once('-')?;
    let is_number = |text: &str| text.len() == 5 && text.bytes().all(|digit| digit.is_ascii_digit());
    (is_number(number) && is_number(total.get(..5)?)).then_some(start)
}

/// The folder above the part of `path` that names a split, and that split.
fn place_of(path: &str) -> Option<(&str, &str)> {
    // `push_to_hub` writes this form, in which a split may have any name.
    if let Some(split) = path.strip_prefix("data/").and_then(before_shard_numbers)
        && !split.contains('/')
    {
        return Some(("data", split));
    }
    let mut start = 0;
    for part in path.split_inclusive('/') {
        if let Some((_, split)) = SPLIT_WORDS.iter().find(|(word, _)| Split(word).names(part.as_bytes())) {
            return Some((path[..start].trim_end_matches('/'), split));
        }
        start += part.len();
    }
    None
}

impl Layout {
    /// A folder that holds splits is a config, as in `en/train/0000.parquet`.
    pub fn of(files: Vec<Entry>) -> Self {
        let mut layout = Self::default();
        for file in files {
            let path = String::from_utf8_lossy(&file.path).into_owned();
            let Some((folder, split)) = place_of(&path) else {
                layout.without_split.push(file);
                continue;
            };
            let config = if folder.is_empty() { default_name() } else { folder.into() };
            layout.configs.entry(config).or_default().entry(split.into()).or_default().push(file);
        }
        layout
    }
}

#[cfg(test)]
mod tests {
    use super::place_of;

    #[test]
    fn the_first_part_that_names_a_split_decides() {
        for (path, place) in [
            ("data/train_sft-00000-of-00014-4f2a.parquet", Some(("data", "train_sft"))),
            ("en/c4-validation.00001-of-00008.jsonl", Some(("en", "validation"))),
            ("default/test/train-0.parquet", Some(("default", "test"))),
            ("dev.tar", Some(("", "validation"))),
            ("contest/0001.tar", None),
        ] {
            assert_eq!(place_of(path), place, "{path}");
        }
    }
}
