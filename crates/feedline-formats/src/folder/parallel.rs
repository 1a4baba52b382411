//! Pairs the files of parallel folders, such as `images/7.jpg` and `masks/7.png`. Each folder is a member.

use std::collections::{BTreeMap, HashMap, HashSet};

use feedline_core::path::{split_ending, top_folder};
use feedline_core::{ErrorKind, Result, option, printable};

use crate::files::{File, FileTree, LeftOut, MemberData, TableBuilder};
use crate::names::{LABEL, is_image_file, is_split_name, lower};
use crate::selector::Selector;

/// The usual names of a folder of pictures, and of the folders that describe those.
const PICTURES: [&str; 6] = ["images", "image", "imgs", "img", "jpegimages", "leftimg8bit"];
const ANNOTATIONS: [&str; 16] = [
    "masks",
    "mask",
    "labels",
    "label",
    "annotations",
    "annotation",
    "gt",
    "gtfine",
    "groundtruth",
    "ground_truth",
    "segmentation",
    "segmentations",
    "segmentationclass",
    "segmentationobject",
    "imagesets",
    "depth",
];

/// A file, and its path within its folder with no ending.
type Keyed<'t> = (&'t [u8], &'t File);

/// The folders that make up the samples.
pub(super) struct ParallelFolders<'t> {
    /// The folder that has a file for every sample.
    lead: String,
    /// The files of each folder, by its name in lower case.
    folders: BTreeMap<String, Vec<Keyed<'t>>>,
}

impl<'t> ParallelFolders<'t> {
    /// The top folders of `tree`, if the fields name several, or if they plainly are pictures and their annotations.
    pub fn find(tree: &'t FileTree) -> Option<Self> {
        let (wrapper, names) = top_folders(&tree.files);
        let alternatives = tree.context.selectors.iter().flat_map(|selector| selector.alternatives());
        let named: Vec<_> = alternatives.filter(|name| names.contains(*name)).collect();
        let is_asked_for = named.iter().any(|name| *name != named[0]);
        let lead = if is_asked_for { named[0] } else { usual_lead(tree, &names)? }.to_owned();

        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for file in &tree.files {
            let Some(folder) = file.path.get(wrapper..).and_then(top_folder) else { continue };
            let key = split_ending(&file.path[wrapper + folder.len() + 1..]).0;
            folders.entry(lower(folder)).or_default().push((key, file));
        }
        let found = Self { lead, folders };
        (is_asked_for || found.are_paired()).then_some(found)
    }

    /// Whether files pair up. Class folders of pictures, with only text beside them, stay class folders.
    fn are_paired(&self) -> bool {
        let keys: HashSet<_> = self.folders[&self.lead].iter().map(|(key, _)| *key).collect();
        let has_classes = keys.iter().filter_map(|key| top_folder(key)).any(|folder| !is_split_name(folder));
        self.others().any(|(key, file)| keys.contains(key) && (!has_classes || is_image_file(&file.path)))
    }

    /// Whether pairing changes what the fields get. If they read only the pictures, the keys and the order stay
    /// those that saved states know.
    pub fn is_needed(&self, tree: &FileTree) -> bool {
        let reads_more = |selector: &Selector| {
            *selector == Selector::EVERYTHING
                || selector.names(LABEL)
                || self.folders.keys().any(|name| selector.names(name))
        };
        self.others().any(|(_, file)| is_image_file(&file.path))
            || tree.context.selectors.iter().any(reads_more)
    }

    /// The warning for folders that are not paired.
    pub fn unpaired_warning(&self) -> String {
        let lead = &self.lead;
        format!(
            "its folder {lead:?} is taken for a class, and the others are left out. Open that folder alone, or name the folders in fields"
        )
    }

    fn others(&self) -> impl Iterator<Item = &Keyed<'t>> {
        self.folders.iter().filter(|(name, _)| **name != self.lead).flat_map(|(_, files)| files)
    }

    pub fn add_samples(&self, tree: &FileTree, builder: &mut TableBuilder) -> Result<()> {
        self.check_one_split(tree)?;
        let mut by_key = Vec::new();
        for (name, files) in &self.folders {
            let mut found = HashMap::new();
            if let Some((first, second)) =
                files.iter().find_map(|&(key, file)| Some((found.insert(key, file)?, file)))
            {
                let [first, second] = [first, second].map(|file| printable(&file.path));
                let problem =
                    format!("{first} and {second} would be the same member of one sample. Remove one");
                return Err(ErrorKind::Data.at(tree.root, problem));
            }
            if files.iter().any(|(_, file)| is_image_file(&file.path)) {
                builder.image_members.push(name.clone());
            }
            by_key.push((name.as_str(), found));
        }
        for (key, _) in &self.folders[&self.lead] {
            let member =
                |(name, files): &mut (_, HashMap<_, _>)| Some((*name, MemberData::File(files.remove(key)?)));
            let members: Vec<_> = by_key.iter_mut().filter_map(member).collect();
            builder.push(key, &members)?;
            builder.measure(key, &members, None);
        }
        let mut unpaired: Vec<_> =
            by_key.iter().flat_map(|(_, files)| files.values()).map(|file| &file.path).collect();
        unpaired.sort_unstable();
        let mut left_out = LeftOut::default();
        for path in unpaired {
            builder.ignored.add(path);
            left_out.add(path);
        }
        builder.warn_of(&left_out, tree.context.selectors, |_| {
            format!(
                "the folder {:?} has no file of the same name. Rename them, or pair them in a label list",
                self.lead
            )
        });
        Ok(())
    }

    fn check_one_split(&self, tree: &FileTree) -> Result<()> {
        let folders: HashSet<_> =
            self.folders[&self.lead].iter().filter_map(|(key, _)| top_folder(key)).collect();
        if folders.len() < 2 || !folders.iter().all(|name| is_split_name(name)) {
            return Ok(());
        }
        let mut names: Vec<_> = folders.iter().map(printable).collect();
        names.sort();
        let problem =
            format!("its folders {names:?} are parts of the data. Choose one with {}", option("split"));
        Err(ErrorKind::Argument.at(tree.root, problem))
    }
}

/// The length of the folders that wrap all others, and the names of the folders below them in lower case.
fn top_folders(files: &[File]) -> (usize, HashSet<String>) {
    let mut wrapper = 0;
    loop {
        let names: HashSet<_> =
            files.iter().filter_map(|file| top_folder(file.path.get(wrapper..)?)).collect();
        match names.iter().next() {
            Some(only) if names.len() == 1 => wrapper += only.len() + 1,
            _ => return (wrapper, names.into_iter().map(lower).collect()),
        }
    }
}

/// The folder of pictures, if all the others have the usual names of annotations.
fn usual_lead<'n>(tree: &FileTree, names: &'n HashSet<String>) -> Option<&'n str> {
    let others: Vec<_> = names.iter().filter(|name| !ANNOTATIONS.contains(&name.as_str())).collect();
    let is_free = tree.context.classes.is_none() && !tree.rules.is_selection;
    matches!(others[..], [only] if is_free && PICTURES.contains(&only.as_str())).then(|| others[0].as_str())
}

/// A warning, if the `classes` that a tree's folders give look like pictures and their annotations.
pub(super) fn unlikely_classes(classes: &HashSet<&[u8]>) -> Option<String> {
    let find = |usual: &[&str]| {
        classes.iter().filter(|name| usual.contains(&lower(name).as_str())).min().map(printable)
    };
    let (pictures, annotations) = (find(&PICTURES)?, find(&ANNOTATIONS)?);
    Some(format!(
        "the folders {pictures:?} and {annotations:?} are taken for classes. To pair their files, give those the same \
         names and name both folders in fields. If they are classes, list them in {}",
        option("classes")
    ))
}
