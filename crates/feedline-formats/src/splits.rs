//! Tells which split, such as `train` or `val`, a name stands for.

use feedline_core::path::{file_name, folder_of, split_ending};
use feedline_core::{option, printable};
use feedline_store::Location;

use crate::names::lower;

/// The words of `name` in lower case, each in its usual spelling and with a dash on both sides.
fn words(name: &[u8]) -> String {
    // CIFAR-10 calls its training files so.
    let name = lower(name).replace("data_batch", "train");
    let usual = |word| match word {
        "training" => "train",
        "valid" | "validation" => "val",
        "testing" | "t10k" => "test",
        _ => word,
    };
    let mut text = String::from("-");
    for word in name.split(|letter: char| !letter.is_alphanumeric()).map(usual) {
        // A year or a number may follow, as in `train2017`.
        let letters = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
        for part in [usual(letters), &word[letters.len()..]].into_iter().filter(|part| !part.is_empty()) {
            text.extend([part, "-"]);
        }
    }
    text
}

/// The `split` option.
#[derive(Clone, Copy)]
pub(crate) struct Split<'a>(pub &'a str);

impl Split<'_> {
    /// Whether `name` is the split's and no more, as `Validation` is for `val`.
    pub fn is(self, name: &[u8]) -> bool {
        words(name) == words(self.0.as_bytes())
    }

    /// Whether the split is among the words of the last part of `path`, as in `train-0001.tar`.
    pub fn is_in_name(self, path: &[u8]) -> bool {
        words(file_name(path.strip_suffix(b"/").unwrap_or(path))).contains(&words(self.0.as_bytes()))
    }

    /// Whether the file or folder at `path` is named after the split. A folder's long name may have the word by chance.
    pub fn names(self, path: &[u8]) -> bool {
        let name = file_name(path.strip_suffix(b"/").unwrap_or(path));
        let count =
            |name| words(name).split('-').filter(|word| word.starts_with(char::is_alphabetic)).count();
        self.is_in_name(name) && (name.contains(&b'.') || count(name) <= count(self.0.as_bytes()) + 2)
    }

    /// Whether `location`, or its folder, is named after the split.
    pub fn holds(self, location: &Location) -> bool {
        let path = location.path();
        self.names(path) || self.names(folder_of(path.strip_suffix(b"/").unwrap_or(path)))
    }

    /// The one of `paths` that has the split in its name. Of several, only the split's own name will do.
    pub fn choose<'p>(self, paths: impl Iterator<Item = &'p [u8]>) -> Result<Option<&'p [u8]>, String> {
        let mut found: Vec<_> = paths.filter(|path| self.is_in_name(path)).collect();
        found.sort_unstable();
        let is_exact =
            |path: &&[u8]| self.is(split_ending(file_name(path.strip_suffix(b"/").unwrap_or(path))).0);
        if found.iter().any(is_exact) {
            found.retain(is_exact);
        }
        match found[..] {
            [first, second, ..] => Err(self.unclear(first, second)),
            _ => Ok(found.pop()),
        }
    }

    pub fn unclear(self, first: &[u8], second: &[u8]) -> String {
        let [first, second] = [first, second].map(printable);
        format!("both {first} and {second} may be the split {:?}. Open the one that you want", self.0)
    }

    pub fn missing(self) -> String {
        format!(
            "no file, folder or split column in it has the split {:?}. Check {}, or leave it out",
            self.0,
            option("split")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Split;

    #[test]
    fn a_split_is_found_by_whole_words() {
        let has = |split, name: &str| Split(split).is_in_name(name.as_bytes());
        assert!(
            has("train", "a/imagenet-Train-0001.tar")
                && has("train", "train2017/")
                && has("train", "data_batch_3")
        );
        assert!(
            has("validation", "val")
                && has("test", "t10k-images")
                && has("train-clean-100", "train_clean_100.csv")
        );
        assert!(
            !has("train", "trainval.txt") && !has("train", "train/a.tar") && !has("train2017", "train2014")
        );
    }
}
