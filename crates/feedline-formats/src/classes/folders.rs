//! Finds the class folders in the keys of unlabelled shards, such as the parts of a tarred folder of images.
//!
//! One shard may hold a single class, so this takes all shards together.

use std::collections::{BTreeSet, HashMap};

use feedline_core::path::{common_folder, folder_of, parts};
use feedline_core::{Cancel, Result};

use crate::files::LeftOut;
use crate::names::{LABEL, is_junk, is_split_name};
use crate::record::Record;
use crate::selector::Selector;
use crate::shard::{Name, Shard};

/// With more folders than this, they are not taken for classes.
const MAX_FOLDERS: usize = 1 << 20;
/// The samples that are looked at to tell whether the data is single images in folders.
const PROBES: u64 = 16;

pub(super) struct ClassFolders {
    /// The part of a key before its class folder.
    pub prefix: Vec<u8>,
    /// Each class's name, by the bytes of its folder's name.
    pub names: HashMap<Vec<u8>, String>,
    /// For each shard, the number and path of each sample that is only a stray file, such as a licence.
    strays: Vec<Vec<(u64, Vec<u8>)>>,
    /// Whether the samples are single images. Only then is the label part of a raw sample.
    are_images: bool,
}

impl ClassFolders {
    pub fn find(
        shards: &[Shard],
        wants_label: bool,
        classes_given: bool,
        cancel: &Cancel,
    ) -> Result<Option<Self>> {
        let are_unlabelled = shards.iter().all(|shard| shard.keys_are_paths && !shard.has(LABEL));
        let Some(first) = shards.iter().find(|shard| are_unlabelled && shard.samples > 0) else {
            return Ok(None);
        };
        // Probing first spares other data a walk through all its samples.
        let are_images =
            first.names.iter().any(|name| name.is_image) && holds_images_in_folders(first, cancel)?;
        if !are_images && !wants_label {
            return Ok(None);
        }

        let (mut folders, mut strays) = (BTreeSet::<Vec<u8>>::new(), vec![Vec::new(); shards.len()]);
        for (shard, strays) in shards.iter().zip(&mut strays).filter(|(shard, _)| shard.samples > 0) {
            let mut sample = 0;
            shard.container.try_locate(0, &mut Record::default(), cancel)?;
            shard.container.locate_all(&mut |Record { key, members, .. }| {
                let folder = folder_of(key);
                let has_image = members.iter().any(|member| shard.names[member.name].is_image);
                if are_images && (!has_image || is_junk(key)) {
                    strays.push((
                        sample,
                        [key, &b"."[..], shard.names[members[0].name].text.as_bytes()].concat(),
                    ));
                } else if !folders.contains(folder) && folders.len() <= MAX_FOLDERS {
                    folders.insert(folder.to_vec());
                }
                sample += 1;
            });
        }
        Ok(Self::among(&folders, strays, are_images, classes_given))
    }

    fn among(
        folders: &BTreeSet<Vec<u8>>,
        strays: Vec<Vec<(u64, Vec<u8>)>>,
        are_images: bool,
        classes_given: bool,
    ) -> Option<Self> {
        let mut prefix =
            folders.iter().fold(&folders.first()?[..], |prefix, folder| common_folder(prefix, folder));
        if folders.len() == 1 && classes_given {
            prefix = folder_of(prefix.strip_suffix(b"/")?);
        }
        let classes = folders.iter().filter_map(|folder| parts(&folder[prefix.len()..]).next());
        let names: HashMap<_, _> = classes
            .filter(|class| !class.is_empty())
            .map(|class| (class.to_vec(), String::from_utf8_lossy(class).into_owned()))
            .collect();
        let are_classes = names.len() >= if classes_given { 1 } else { 2 }
            && !names.keys().all(|name| is_split_name(name))
            && folders.len() <= MAX_FOLDERS;
        are_classes.then(|| Self { prefix: prefix.to_vec(), names, strays, are_images })
    }

    /// Gives each shard a label as its last member name, and warns of its strays. Returns their numbers across `shards`.
    pub fn apply(&self, shards: &mut [Shard], selectors: &[Selector]) -> Vec<u64> {
        let (mut numbers, mut first) = (Vec::new(), 0);
        for (shard, strays) in shards.iter_mut().zip(&self.strays) {
            shard.names.push(Name { hidden: !self.are_images, ..Name::new(LABEL.into()) });
            let mut left_out = LeftOut::default();
            for (sample, path) in strays {
                if !is_junk(path) {
                    left_out.add(path);
                }
                shard.ignored.add(path);
                numbers.push(first + sample);
            }
            shard.warnings.extend(left_out.warning(selectors, shard.samples, &[], |_| {
                let kind = shard.kind;
                format!("in a {kind} of class folders of images, a sample needs an image. Unpack it to read other files")
            }));
            first += shard.samples;
        }
        numbers
    }
}

/// Whether at least half of some evenly spaced samples are a single image in a folder.
fn holds_images_in_folders(shard: &Shard, cancel: &Cancel) -> Result<bool> {
    let mut record = Record::default();
    shard.container.load(cancel)?;
    let matches = (0..PROBES).filter(|probe| {
        shard.container.locate(probe * shard.samples / PROBES, &mut record);
        matches!(&record.members[..], [only] if shard.names[only.name].is_image) && record.key.contains(&b'/')
    });
    Ok(2 * matches.count() as u64 >= PROBES)
}
