//! Making samples of the files in a folder or a zip.

use std::collections::HashSet;

use feedline_core::path::{common_folder, file_name, folder_of, has_ending, parts, split_ending};
use feedline_core::{ErrorKind, Limit, Result, memory, printable};
use feedline_store::Location;

use super::left_out::LeftOut;
use super::table::{Builder, File, Part};
use super::{Context, Kind, list};
use crate::names::{Ignored, LABEL, is_image_file, is_junk, lower, member_name, split_name};
use crate::selector::{ReadAs, Selector, name_different_images};

const SPLITS: [&str; 9] =
    ["train", "training", "val", "valid", "validation", "test", "testing", "dev", "eval"];
/// Pictures that nothing here decodes.
const OTHER_IMAGES: [&str; 9] = ["heic", "heif", "avif", "jxl", "jp2", "dcm", "psd", "tga", "exr"];

pub fn is_split_name(name: &[u8]) -> bool {
    SPLITS.iter().any(|split| name.eq_ignore_ascii_case(split.as_bytes()))
}

pub(super) struct Tree<'a> {
    pub context: &'a Context<'a>,
    /// What the files' paths start from.
    pub root: &'a Location,
    pub files: Vec<File>,
    pub shape: Shape,
    pub read: &'a dyn Fn(&File) -> Result<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Folder,
    /// A zip, whose one folder is more likely a wrapper than a class.
    Archive,
    /// The matches of a glob, all of which were asked for.
    Matches,
}

#[derive(Default)]
pub(super) struct Remarks {
    pub ignored: Ignored,
    pub warnings: Vec<String>,
}

/// A sample's files. The first gives its key.
struct Group<'a> {
    key: &'a [u8],
    files: Vec<&'a File>,
}

impl Tree<'_> {
    /// `list` is the path of a label list among the files, if the user named one.
    pub fn samples(mut self, list: Option<&[u8]>) -> Result<(Builder, Remarks)> {
        let (mut remarks, mut endless, limit) = (Remarks::default(), LeftOut::default(), Limit::FILES.get()?);
        let bad = |problem: String| ErrorKind::Data.at(self.root, problem);
        if self.files.len() as u64 > limit {
            return Err(bad(format!("the number of its files is {}", Limit::FILES.exceeded(limit))));
        }
        // For sorting and grouping them.
        memory::check(self.files.len() * 320).map_err(bad)?;
        // As `sorted` orders paths in Python: a folder comes before any longer name that starts like it.
        let rank = |byte: &u8| if *byte == b'/' { 0 } else { *byte };
        self.files.sort_by(|a, b| {
            let same = a.path.iter().zip(&b.path).take_while(|(x, y)| x == y).count();
            a.path.get(same).map(rank).cmp(&b.path.get(same).map(rank))
        });
        // Files with no ending are samples only where there is nothing else.
        let bare = |file: &File| split_ending(&file.path).1.is_empty();
        let all_bare = self.files.iter().all(|file| bare(file) || is_junk(&file.path));
        self.files.retain(|file| {
            let keep = !is_junk(&file.path) && (all_bare || !bare(file));
            if !keep {
                remarks.ignored.add(&file.path);
            }
            if !keep && !is_junk(&file.path) {
                endless.add(&file.path);
            }
            keep
        });
        let builder = match list::choose(&self, list)? {
            Some(file) => list::of_tree(&self, file, list.is_some(), &mut remarks)?,
            None => self.by_folders(&mut remarks)?,
        };
        let reason = |_: &str| {
            "a file with no ending is a sample only if none has one. Rename them, or list them in a label list".into()
        };
        remarks
            .warnings
            .extend(builder.warning(&endless, self.context.fields, reason).filter(|_| list.is_none()));
        Ok((builder, remarks))
    }

    /// Files that differ only in their ending make a sample. Several images among them are a sample each,
    /// unless the fields name different images.
    ///
    /// Among images, the files that go with none are `orphans`.
    fn groups<'t>(&'t self, remarks: &mut Remarks, orphans: &mut LeftOut) -> Result<Vec<Group<'t>>> {
        // An unpacked WebDataset shard keeps that format's rule.
        let labelled = self.files.iter().any(|file| has_ending(&file.path, &[LABEL]));
        let fields = self.context.fields;
        // A field that can only read a member such as `seg.png` makes that an ending.
        let long_endings: Vec<_> = fields
            .iter()
            .filter_map(Selector::member)
            .filter(|name| name.contains('.') && !name.contains(';'))
            .collect();
        let key = |file: &'t File| {
            let path = &file.path[..];
            let long =
                long_endings.iter().filter(|name| has_ending(path, &[name])).map(|name| name.len()).max();
            match (split_name(path).filter(|_| labelled), long) {
                (Some((key, _)), _) => key,
                (None, Some(len)) => &path[..path.len() - len - 1],
                (None, None) => split_ending(path).0,
            }
        };
        let mut files: Vec<_> = self.files.iter().enumerate().collect();
        files.sort_by_key(|(_, file)| key(file));
        let alike: Vec<_> = files.chunk_by(|a, b| key(a.1) == key(b.1)).collect();
        let images = self.files.iter().filter(|file| is_image_file(&file.path)).count();
        // A logo or two does not make a folder of sounds one of pictures.
        let pictures = images > 0 && images * 10 >= alike.len();
        if let Some(file) = self
            .files
            .iter()
            .find(|file| !pictures && Kind::of_name(&file.path).is_some_and(Kind::is_container))
        {
            let (name, ending) = (printable(&file.path), lower(split_ending(&file.path).1));
            let problem = format!(
                "it holds no images, but has {name}. Name that file, or add /**/*.{ending} for all like it"
            );
            return Err(ErrorKind::Argument.at(self.root, problem));
        }

        let (mut groups, mut undecodable) = (Vec::new(), Ignored::default());
        let (paired, mut parted) = (name_different_images(fields), None);
        for files in alike {
            let is_image = |(_, file): &&(usize, &File)| is_image_file(&file.path);
            let key = key(files[0].1);
            if !pictures
                || (paired && files.iter().any(|file| is_image(&file)))
                || (labelled && files.iter().any(|(_, file)| has_ending(&file.path, &[LABEL])))
            {
                groups
                    .push((files[0].0, Group { key, files: files.iter().map(|(_, file)| *file).collect() }));
                continue;
            }
            let others: Vec<_> = files.iter().filter(|file| !is_image(file)).map(|(_, file)| *file).collect();
            let before = groups.len();
            for &(at, image) in files.iter().filter(is_image) {
                groups.push((at, Group { key, files: [&[image], &others[..]].concat() }));
            }
            if let [(_, first), (_, second), ..] = &groups[before..] {
                parted.get_or_insert([first.files[0], second.files[0]]);
            }
            for file in others.iter().filter(|_| groups.len() == before) {
                remarks.ignored.add(&file.path);
                if has_ending(&file.path, &OTHER_IMAGES) {
                    undecodable.add(&file.path);
                } else {
                    orphans.add(&file.path);
                }
            }
        }
        let spellings: HashSet<_> =
            fields.iter().filter(|field| field.read_as() == ReadAs::Image).map(Selector::member).collect();
        if let Some(files) = parted.filter(|_| spellings.len() > 1) {
            let [first, second] = files.map(|file| printable(&file.path));
            remarks.warnings.push(format!(
                "{first} and {second} are two samples, and every image field reads the sample's one file. \
                 To make them one sample, give each field its own ending, as in Image(\"jpg\") and Image(\"png\")"
            ));
        }
        if let Some(first) = undecodable.names.first() {
            let count = undecodable.count;
            remarks.warnings.push(format!("{count} images, such as {first}, are in a format that cannot be decoded, and are left out. Convert them to JPEG or PNG"));
        }
        groups.sort_by_key(|(at, _)| *at);
        Ok(groups.into_iter().map(|(_, group)| group).collect())
    }

    fn by_folders(&self, remarks: &mut Remarks) -> Result<Builder> {
        let (mut orphans, mut strays) = (LeftOut::default(), LeftOut::default());
        let mut groups = self.groups(remarks, &mut orphans)?;
        let mut builder = Builder::new(self.root);
        let Some(first) = groups.first() else { return Ok(builder) };
        let mut wrapper =
            groups.iter().fold(folder_of(first.key), |folder, group| common_folder(folder, group.key));
        let one_folder = groups.iter().all(|group| folder_of(group.key) == wrapper);
        let named =
            |name: &[u8]| self.context.options.classes.iter().flatten().any(|class| class.as_bytes() == name);
        if let Some(lone) = wrapper.strip_suffix(b"/").filter(|_| one_folder)
            && (self.shape == Shape::Folder || named(file_name(lone)))
        {
            wrapper = folder_of(lone);
        }

        fn class(key: &[u8], wrapper: usize) -> Option<&[u8]> {
            parts(&key[wrapper..]).next().filter(|_| key[wrapper..].contains(&b'/'))
        }
        let class = |key| class(key, wrapper.len());
        let classes: HashSet<_> = groups.iter().filter_map(|group| class(group.key)).collect();
        let loose = groups.iter().filter(|group| class(group.key).is_none()).count();
        let own_labels =
            groups.iter().flat_map(|group| &group.files).any(|file| has_ending(&file.path, &[LABEL]));
        let splits = classes.len() > 1 && classes.iter().all(|name| is_split_name(name) && !named(name));
        let by_folder = !own_labels
            && if self.shape == Shape::Matches { loose == 0 && !splits } else { 2 * loose < groups.len() };
        if by_folder && splits {
            let mut names: Vec<_> = classes.iter().map(printable).collect();
            names.sort();
            let example = self.root.join(
                &[
                    wrapper,
                    names.iter().find(|name| name.starts_with("train")).unwrap_or(&names[0]).as_bytes(),
                ]
                .concat(),
            );
            let problem = format!(
                "its folders {names:?} are parts of the data, not classes. Name one, such as {example}"
            );
            return Err(ErrorKind::Argument.at(self.root, problem));
        }
        if by_folder && loose > 0 {
            for file in
                groups.extract_if(.., |group| class(group.key).is_none()).flat_map(|group| group.files)
            {
                remarks.ignored.add(&file.path);
                strays.add(&file.path);
            }
        }

        for Group { key, files } in &groups {
            let names: Vec<_> = files
                .iter()
                .map(|file| member_name(file.path.get(key.len() + 1..).unwrap_or_default()))
                .collect();
            let label = class(key).filter(|_| by_folder).map(String::from_utf8_lossy);
            let mut members: Vec<_> =
                names.iter().zip(files).map(|(name, file)| (&name[..], Part::File(file))).collect();
            members.extend(label.as_deref().map(|label| (LABEL, Part::Class(label))));
            members.sort_by_key(|(name, _)| *name);
            if let Some([_, (_, Part::File(file))]) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                let problem = format!(
                    "another file differs from {} only in the case of its ending. Rename one",
                    printable(&file.path)
                );
                return Err(ErrorKind::Data.at(self.root, problem));
            }
            builder.store(&key[wrapper.len()..], &members)?;
            builder.count(&key[wrapper.len()..], &members, None);
        }

        let no_image = |ending: &str| {
            let remedy = match self.shape {
                Shape::Archive => "unpack the zip and open FOLDER",
                _ => "end the source with ",
            };
            format!(
                "among images, a sample needs an image of its name. To read such files alone, {remedy}/**/*.{ending}"
            )
        };
        let no_class =
            |_: &str| "in no class folder. Move them into one, or end the source with /**/*".into();
        remarks.warnings.extend(builder.warning(&orphans, self.context.fields, no_image));
        remarks.warnings.extend(builder.warning(&strays, self.context.fields, no_class));
        Ok(builder)
    }
}
