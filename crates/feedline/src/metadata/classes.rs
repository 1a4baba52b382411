//! Numbers the labels in a column.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use feedline_core::option;
use feedline_formats::content::{Content, Number, is_no_value, to_plain};
use feedline_formats::names::MOST_CLASSES;

use crate::dataset::Part;

pub(super) fn plain_or_null(cell: Content) -> Result<Option<Cow<[u8]>>, String> {
    (!matches!(cell, Content::Null)).then(|| to_plain(cell)).transpose()
}

/// The classes of a table's labels.
pub(super) struct Classes {
    pub names: Vec<String>,
    /// It is empty if the labels are numbers already.
    numbers: HashMap<Vec<u8>, String>,
}

fn is_blank(label: &[u8]) -> bool {
    str::from_utf8(label.trim_ascii()).is_ok_and(|label| label.is_empty() || is_no_value(label))
}

impl Classes {
    pub fn of<'a>(
        labels: impl Iterator<Item = Content<'a>>,
        given: Option<&[String]>,
        table: &Part,
    ) -> Result<Self, String> {
        let found = labels
            .filter(|label| !matches!(label, Content::Null))
            .map(to_plain)
            .collect::<Result<BTreeSet<_>, _>>()?;
        let texts = found
            .iter()
            .filter(|label| !is_blank(label))
            .map(|label| String::from_utf8_lossy(label.trim_ascii()));
        let texts: BTreeSet<_> = texts.collect();
        let are_given =
            given.is_some_and(|given| texts.iter().all(|text| given.iter().any(|name| name == text)));
        let numbers =
            texts.iter().map(|text| Number::parse(text).map(Number::to_f64)).collect::<Option<Vec<_>>>();
        let Some(numbers) = numbers.filter(|_| !are_given) else {
            let names: Vec<_> =
                given.map_or_else(|| texts.into_iter().map(Into::into).collect(), <[_]>::to_vec);
            let numbers =
                names.iter().zip(0u64..).map(|(name, number)| (name.clone().into(), number.to_string()));
            return Ok(Self { numbers: numbers.collect(), names });
        };
        let are_classes =
            numbers.iter().all(|number| number.fract() == 0.0 && (0.0..MOST_CLASSES as f64).contains(number));
        let count =
            numbers.iter().filter(|_| are_classes).map(|&number| number as usize + 1).max().unwrap_or(0);
        let named = given.or(Some(table.shards.class_names()).filter(|names| count > 0 && !names.is_empty()));
        let names =
            named.map_or_else(|| (0..count).map(|number| number.to_string()).collect(), <[_]>::to_vec);
        Ok(Self { names, numbers: HashMap::new() })
    }

    /// The content of the member `cls` for `label`.
    pub fn number<'a>(&'a self, label: Content<'a>) -> Result<Option<Cow<'a, [u8]>>, String> {
        let Some(label) = plain_or_null(label)? else { return Ok(None) };
        match self.numbers.get(label.trim_ascii()) {
            Some(number) => Ok(Some(number.as_bytes().into())),
            None if is_blank(&label) => Ok(None),
            None if self.numbers.is_empty() => Ok(Some(label)),
            None => Err(format!(
                "it has the class {:?}, which {} lacks. Add it there",
                String::from_utf8_lossy(&label),
                option("classes")
            )),
        }
    }
}
