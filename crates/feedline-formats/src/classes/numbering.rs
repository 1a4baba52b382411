//! Numbers the classes of all of a dataset's sources together.

use std::collections::{BTreeSet, HashMap};

use feedline_core::path::{file_name, folder_of, parts};
use feedline_core::{ErrorKind, Result, option, spelt};
use unicode_normalization::UnicodeNormalization;

use super::digits::{misnumbering, numbered_names};
use super::folders::ClassFolders;
use crate::names::LABEL;
use crate::options::OpenOptions;
use crate::record::Record;
use crate::selector::Selector;
use crate::shard::{Name, Shard};

/// Class numbers are kept as text, since a label member's content is its digits.
#[derive(Default)]
pub(crate) struct Classes {
    /// The names in the order of their numbers. It is empty if the data has only numbers.
    pub names: Vec<String>,
    /// The samples among class folders that are only a stray file, in order.
    pub strays: Vec<u64>,
    /// For each shard, the number of each of its labels.
    by_label: Vec<Vec<String>>,
    /// The number of each class folder, if the labels come from the keys.
    by_folder: Option<HashMap<Vec<u8>, String>>,
    /// The part of a key before its class folder.
    folder_prefix: Vec<u8>,
    /// Whether each shard is one class, which is its only label.
    are_shards: bool,
}

impl Classes {
    /// Numbers the classes that `options` give, or else those that `shards` name.
    pub fn new(
        shards: &mut [Shard],
        options: &OpenOptions,
        selectors: &[Selector],
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let (given, are_shards) = (options.given_classes(), options.labels_by_shard());
        if are_shards {
            shards.iter_mut().try_for_each(label_by_name)?;
        }
        let wants_label = selectors.iter().any(|selector| selector.names(LABEL));
        let folders = ClassFolders::find(
            shards,
            wants_label,
            given.is_some() || options.numbered_classes,
            &options.cancel,
        )?;
        let labels = shards.iter().flat_map(|shard| &shard.labels);
        let found: BTreeSet<_> =
            labels.chain(folders.iter().flat_map(|folders| folders.names.values())).collect();
        let mut numbered = shards
            .iter()
            .filter(|shard| shard.labels.is_empty() && (shard.has(LABEL) || shard.is_annotated()))
            .peekable();
        let names: Vec<String> = match given {
            Some(given) => given.to_vec(),
            None if found.is_empty() => {
                numbered.peek().map(|shard| shard.classes.clone()).unwrap_or_default()
            }
            None if options.numbered_classes => numbered_names(&found)
                .map_err(|problem| ErrorKind::Argument.at(&shards[0].location, problem))?,
            None => {
                warnings
                    .extend(misnumbering(&found).map(|warning| format!("{}: {warning}", shards[0].location)));
                found.iter().copied().cloned().collect()
            }
        };
        let may_differ = |shard: &&Shard| match shard.classes.is_empty() {
            true => given.is_none() && !options.numbered_classes && !found.is_empty(),
            false => shard.classes != names && !(shard.is_annotated() && given.is_some()),
        };
        if let Some(shard) = numbered.find(may_differ).filter(|_| !names.is_empty()) {
            warnings.push(format!(
                "{}: its labels are numbers that may stand for other classes than {} lists. \
                 Open all the sources with one {}, or pack them together",
                shard.location,
                spelt("`Dataset::classes`", "data.classes"),
                option("classes")
            ));
        }
        if given.is_none() {
            warnings
                .extend(shards.iter().filter(|shard| shard.labels_are_handwritten).filter_map(typo_warning));
        }

        let numbers: HashMap<_, _> = names.iter().zip(0..).collect();
        if numbers.len() < names.len() && (given.is_some() || !shards.iter().any(Shard::is_annotated)) {
            let problem = format!("{} names a class twice. Give each once", option("classes"));
            return Err(ErrorKind::Argument.error(problem));
        }
        let number = |shard: &Shard, name: &String| {
            numbers.get(name).map(u64::to_string).ok_or_else(|| {
                let problem =
                    format!("it has the class {name:?}, which {} lacks. Add it there", option("classes"));
                ErrorKind::Argument.at(&shard.location, problem)
            })
        };
        let by_label =
            shards.iter().map(|shard| shard.labels.iter().map(|name| number(shard, name)).collect());
        let mut classes = Self { by_label: by_label.collect::<Result<_>>()?, are_shards, ..Self::default() };
        if let Some(folders) = folders {
            classes.strays = folders.apply(shards, selectors);
            let by_folder =
                folders.names.into_iter().map(|(folder, name)| Ok((folder, number(&shards[0], &name)?)));
            classes.by_folder = Some(by_folder.collect::<Result<_>>()?);
            classes.folder_prefix = folders.prefix;
        }
        Ok(Self { names, ..classes })
    }

    /// The classes of shards that number their own labels.
    pub fn named(names: &[String]) -> Self {
        Self { names: names.to_vec(), ..Self::default() }
    }

    /// Puts the class number into `record`, which is from the shard at position `shard_number`.
    #[inline]
    pub fn label(&self, shard_number: usize, shard: &Shard, record: &mut Record) {
        if let Some(by_folder) = &self.by_folder {
            let folders = folder_of(&record.key).strip_prefix(&self.folder_prefix[..]);
            if let Some(digits) = folders.and_then(|folders| by_folder.get(parts(folders).next()?)) {
                let member = record.inline(shard.names.len() - 1, digits.as_bytes());
                record.members.insert(0, member);
            }
        } else if self.are_shards {
            let member = record.inline(shard.names.len() - 1, self.by_label[shard_number][0].as_bytes());
            record.members.insert(0, member);
        } else if !shard.labels.is_empty() {
            for at in 0..record.members.len() {
                if let Some(label) = record.members[at].class() {
                    let digits = self.by_label[shard_number][label].as_bytes();
                    record.members[at] = record.inline(record.members[at].name, digits);
                }
            }
        }
    }
}

/// Makes `shard` one class, whose name is its file's without the ending.
fn label_by_name(shard: &mut Shard) -> Result<()> {
    if shard.has(LABEL) {
        let problem = format!("its samples have labels of their own. Leave {} out", option("label"));
        return Err(ErrorKind::Argument.at(&shard.location, problem));
    }
    let path = shard.location.path();
    let name = String::from_utf8_lossy(file_name(path.strip_suffix(b"/").unwrap_or(path)));
    let stem = [".tar.", "."].iter().find_map(|dot| name.rsplit_once(dot)).filter(|_| !shard.is_whole_folder);
    shard.labels = vec![stem.map_or(&name[..], |(stem, _)| stem).into()];
    shard.names.push(Name::new(LABEL.into()));
    Ok(())
}

/// A warning, if two of the shard's class names differ only in case, in their Unicode form, or by what surrounds them.
fn typo_warning(shard: &Shard) -> Option<String> {
    let normalised = |name: &str| {
        let is_noise = |end: char| end == '.' || end.is_control() || end.is_whitespace();
        name.trim_end_matches(is_noise).trim_start().nfkc().flat_map(char::to_lowercase).collect::<String>()
    };
    let mut seen = HashMap::new();
    let (first, second) =
        shard.labels.iter().find_map(|name| Some((seen.insert(normalised(name), name)?, name)))?;
    Some(format!(
        "{}: {first:?} and {second:?} are taken for two classes. Mend one or, if they are, list all in {}",
        shard.location,
        option("classes")
    ))
}
