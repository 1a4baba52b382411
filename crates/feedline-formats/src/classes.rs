//! Numbering the classes of all a dataset's sources together.

use std::collections::{BTreeSet, HashMap};

use feedline_core::path::{common_folder, folder_of, parts};
use feedline_core::{ErrorKind, Result};

use crate::names::{LABEL, is_junk};
use crate::record::Record;
use crate::selector::Selector;
use crate::shard::{Name, Shard};
use crate::shard_set::OpenOptions;
use crate::source::{LeftOut, is_split_name};
use crate::tar::{Index, Tar};

/// Past this many, a tar's folders are no classes.
const MOST_FOLDERS: usize = 1 << 20;

type ByFolder = HashMap<Vec<u8>, String>;

#[derive(Default)]
pub struct Classes {
    /// Empty if the data has only numbers.
    pub names: Vec<String>,
    /// For each shard, the number of each of its labels, as text.
    numbers: Vec<Vec<String>>,
    /// For tars of class folders: what comes before the folder's name, and each folder's number.
    folders: Option<(Vec<u8>, ByFolder)>,
    /// Samples of such tars that are only a stray file, such as a licence. They are in order.
    pub strays: Vec<u64>,
}

impl Classes {
    pub fn find(
        list: &mut [Shard],
        options: &OpenOptions,
        fields: &[Selector],
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let folders = Folders::of(list, fields.iter().any(Selector::wants_label), options.classes.is_some());
        let found = list
            .iter()
            .flat_map(|shard| &shard.labels)
            .chain(folders.iter().flat_map(|all| all.names.values()));
        let found: BTreeSet<_> = found.collect();
        let numbered = || list.iter().filter(|shard| shard.labels.is_empty() && shard.has(LABEL));
        let stated = numbered().next().map(|shard| &shard.classes[..]).unwrap_or_default();
        let names: Vec<String> = match &options.classes {
            Some(given) => given.clone(),
            None if found.is_empty() => stated.to_vec(),
            None => found.iter().copied().cloned().collect(),
        };
        let unsure = |shard: &&Shard| match shard.classes.is_empty() {
            true => options.classes.is_none() && !found.is_empty(),
            false => shard.classes != names,
        };
        if let Some(shard) = numbered().find(unsure).filter(|_| !names.is_empty()) {
            warnings.push(format!(
                "{}: its labels are numbers that may stand for other classes than data.classes lists. \
                 Open all the sources with one classes=, or pack them together",
                shard.location
            ));
        }

        for shard in list.iter().filter(|shard| shard.kind == "list" && options.classes.is_none()) {
            let mut spellings = HashMap::new();
            let bare =
                |name: &str| name.trim_end_matches(|end: char| end == '.' || end.is_control()).to_lowercase();
            if let Some((first, second)) =
                shard.labels.iter().find_map(|name| Some((spellings.insert(bare(name), name)?, name)))
            {
                warnings.push(format!(
                    "{}: {first:?} and {second:?} are taken for two classes. Mend one or, if they are, list all in classes=",
                    shard.location
                ));
            }
        }

        let by_name: HashMap<_, _> = names.iter().zip(0..).collect();
        if by_name.len() < names.len() {
            return Err(ErrorKind::Argument.error("classes= names a class twice. Give each once"));
        }
        let number = |shard: &Shard, name: &String| {
            by_name.get(name).map(u64::to_string).ok_or_else(|| {
                ErrorKind::Argument.at(
                    &shard.location,
                    format!("it has the class {name:?}, which classes= lacks. Add it there"),
                )
            })
        };
        let numbers = list.iter().map(|shard| shard.labels.iter().map(|name| number(shard, name)).collect());
        let mut classes = Self { numbers: numbers.collect::<Result<_>>()?, ..Self::default() };
        if let Some(Folders { prefix, names, strays, pictures }) = folders {
            let numbers = names.into_iter().map(|(folder, name)| Ok((folder, number(&list[0], &name)?)));
            classes.folders = Some((prefix, numbers.collect::<Result<_>>()?));
            let mut first = 0;
            for (shard, strays) in list.iter_mut().zip(strays) {
                shard.names.push(Name { hidden: !pictures, ..Name::new(LABEL.into()) });
                let mut left_out = LeftOut::default();
                for (sample, key) in strays {
                    if !is_junk(&key) {
                        left_out.add(&key);
                    }
                    shard.ignored.add(&key);
                    classes.strays.push(first + sample);
                }
                let reason = |_: &str| {
                    "in a tar of class folders of images, a sample needs an image. Unpack it to read other files".into()
                };
                shard.warnings.extend(left_out.warning(fields, shard.samples, &[], reason));
                first += shard.samples;
            }
        }
        Ok(Self { names, ..classes })
    }

    /// Gives `record`, of the shard with this `number`, its class as a number.
    pub fn label(&self, number: usize, shard: &Shard, record: &mut Record) {
        if let Some((prefix, numbers)) = &self.folders {
            let within = folder_of(&record.key).strip_prefix(&prefix[..]);
            if let Some(digits) = within.and_then(|within| numbers.get(parts(within).next()?)) {
                let member = record.inline(shard.names.len() - 1, digits.as_bytes());
                record.members.insert(0, member);
            }
        } else if !shard.labels.is_empty() {
            for at in 0..record.members.len() {
                if let Some(label) = record.members[at].class() {
                    let digits = self.numbers[number][label].as_bytes();
                    record.members[at] = record.inline(record.members[at].name, digits);
                }
            }
        }
    }
}

/// The class folders of tars that have no labels of their own.
struct Folders {
    prefix: Vec<u8>,
    names: ByFolder,
    /// For each shard, their numbers and keys.
    strays: Vec<Vec<(u64, Vec<u8>)>>,
    /// Whether the samples are single images. Only then is the label a part of the raw sample.
    pictures: bool,
}

impl Folders {
    fn of(list: &[Shard], wants_label: bool, classes_given: bool) -> Option<Self> {
        fn index(shard: &Shard) -> Option<&Index> {
            Tar::of(shard).map(|tar| &tar.index)
        }
        if list.iter().any(|shard| index(shard).is_none() || shard.has(LABEL)) {
            return None;
        }
        let is_picture = |shard: &Shard, record: &Record| matches!(&record.members[..], [only] if shard.names[only.name].is_image);
        // A few samples tell, so that other data is not walked through for nothing.
        let (first, mut record) = (list.iter().find(|shard| shard.samples > 0)?, Record::default());
        let probes = (0..16).filter(|probe| {
            first.container.locate(probe * first.samples / 16, &mut record);
            is_picture(first, &record) && record.key.contains(&b'/')
        });
        let pictures = probes.count() >= 8;
        if !pictures && !wants_label {
            return None;
        }

        let (mut folders, mut strays) = (BTreeSet::<Vec<u8>>::new(), Vec::new());
        for shard in list {
            let (mut sample, mut others) = (0, Vec::new());
            index(shard)?.walk(0..shard.samples, &mut record, |record| {
                let folder = folder_of(&record.key);
                let no_image = !record.members.iter().any(|member| shard.names[member.name].is_image);
                if pictures && (no_image || is_junk(&record.key)) {
                    others.push((
                        sample,
                        [&record.key[..], b".", shard.names[record.members[0].name].text.as_bytes()].concat(),
                    ));
                } else if !folders.contains(folder) && folders.len() <= MOST_FOLDERS {
                    folders.insert(folder.to_vec());
                }
                sample += 1;
            })?;
            strays.push(others);
        }
        let mut prefix =
            folders.iter().fold(&folders.first()?[..], |prefix, folder| common_folder(prefix, folder));
        if folders.len() == 1 && classes_given {
            prefix = folder_of(prefix.strip_suffix(b"/")?);
        }
        let class = |folder: &Vec<u8>| {
            Some(parts(&folder[prefix.len()..]).next()?.to_vec()).filter(|name| !name.is_empty())
        };
        let named = |folder: Vec<u8>| (folder.clone(), String::from_utf8_lossy(&folder).into_owned());
        let names: HashMap<_, _> = folders.iter().filter_map(class).map(named).collect();
        let classes =
            names.len() >= 2 - usize::from(classes_given) && !names.keys().all(|name| is_split_name(name));
        (classes && folders.len() <= MOST_FOLDERS).then(|| Self {
            prefix: prefix.to_vec(),
            names,
            strays,
            pictures,
        })
    }
}
