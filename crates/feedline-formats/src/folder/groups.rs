//! Groups the files of a tree into samples by their names.

use std::collections::HashSet;

use feedline_core::path::{has_ending, split_ending};
use feedline_core::{ErrorKind, Result, printable, spelt};

use crate::files::{File, FileTree, LeftOut, TableBuilder};
use crate::names::{Ignored, LABEL, is_image_file, lower, split_name};
use crate::selector::{ReadAs, Selector, name_different_images};

/// The endings of image formats that feedline cannot decode.
const UNDECODABLE: [&str; 8] = ["heic", "heif", "jxl", "jp2", "dcm", "psd", "tga", "exr"];

/// The files of one sample.
pub(super) struct Group<'a> {
    pub key: &'a [u8],
    pub files: Vec<&'a File>,
}

pub(super) fn is_label_file(file: &File) -> bool {
    has_ending(&file.path, &[LABEL])
}

/// Groups the files that differ only in their ending. Several images of one name are a sample each, unless the
/// fields name different images.
///
/// In a tree of images, the files that go with no image are added to `orphans`.
pub(super) fn group_files<'t>(
    tree: &'t FileTree,
    builder: &mut TableBuilder,
    orphans: &mut LeftOut,
) -> Result<Vec<Group<'t>>> {
    let (selectors, key) = (tree.context.selectors, key_rule(tree));
    // Each file keeps its position in the tree, by which the samples are ordered in the end.
    let mut files: Vec<_> = tree.files.iter().enumerate().collect();
    files.sort_by_key(|(_, file)| key(file));
    let namesakes: Vec<_> = files.chunk_by(|a, b| key(a.1) == key(b.1)).collect();
    let images = tree.files.iter().filter(|file| is_image_file(&file.path)).count();
    // A logo or two does not turn a tree of sounds into one of images.
    let is_image_tree = images > 0 && images * 10 >= namesakes.len();
    if !is_image_tree {
        refuse_shards(tree)?;
    }

    let (mut groups, mut undecodable, mut separated) = (Vec::new(), Ignored::default(), None);
    let images_are_paired = name_different_images(selectors);
    for files in namesakes {
        let (key, all) = (key(files[0].1), files.iter().map(|(_, file)| *file));
        let is_one_sample =
            |file: &File| is_label_file(file) || (images_are_paired && is_image_file(&file.path));
        if !is_image_tree || all.clone().any(is_one_sample) {
            groups.push((files[0].0, Group { key, files: all.collect() }));
            continue;
        }
        let others: Vec<_> = all.filter(|file| !is_image_file(&file.path)).collect();
        let before = groups.len();
        for &(at, image) in files.iter().filter(|(_, file)| is_image_file(&file.path)) {
            groups.push((at, Group { key, files: [&[image], &others[..]].concat() }));
        }
        match &groups[before..] {
            [] => {
                for File { path, .. } in others {
                    builder.ignored.add(path);
                    if has_ending(path, &UNDECODABLE) { undecodable.add(path) } else { orphans.add(path) }
                }
            }
            [_] => {}
            [(_, first), (_, second), ..] => {
                separated = separated.or(Some([first.files[0], second.files[0]]))
            }
        }
    }
    builder.warnings.extend(separated.and_then(|images| separated_warning(images, selectors)));
    if let Some(first) = undecodable.names.first() {
        builder.warnings.push(format!(
            "{} images, such as {first}, are in a format that cannot be decoded natively, and are left out. \
             Convert them to JPEG or PNG, or name them in a label list, for Pillow to try",
            undecodable.count
        ));
    }
    groups.sort_by_key(|(at, _)| *at);
    Ok(groups.into_iter().map(|(_, group)| group).collect())
}

/// The function from a file to its sample's key, which is usually the path without its last ending.
fn key_rule<'t>(tree: &'t FileTree) -> impl Fn(&'t File) -> &'t [u8] {
    // An unpacked WebDataset shard keeps that format's rule.
    let is_webdataset = tree.files.iter().any(is_label_file);
    // A field that can only read a member such as `seg.png` makes that an ending.
    let members = tree.context.selectors.iter().filter_map(Selector::member);
    let long_endings: Vec<_> = members.filter(|name| name.contains('.') && !name.contains(';')).collect();
    move |File { path, .. }| {
        let long = long_endings.iter().filter(|name| has_ending(path, &[name])).map(|name| name.len()).max();
        match (split_name(path).filter(|_| is_webdataset), long) {
            (Some((key, _)), _) => key,
            (None, Some(len)) => &path[..path.len() - len - 1],
            (None, None) => split_ending(path).0,
        }
    }
}

/// Fails if the tree has a file of samples, such as a tar in a subfolder, which would be taken for a single sample.
fn refuse_shards(tree: &FileTree) -> Result<()> {
    let Some(file) = tree.files.iter().find(|file| (tree.context.contains_samples)(&file.path)) else {
        return Ok(());
    };
    let (name, ending) = (printable(&file.path), lower(split_ending(&file.path).1));
    let problem =
        format!("it holds no images, but has {name}. Name that file, or add /**/*.{ending} for all like it");
    Err(ErrorKind::Argument.at(tree.root, problem))
}

/// A warning that two `images` of one name became two samples, if the fields seem to expect one.
fn separated_warning(images: [&File; 2], selectors: &[Selector]) -> Option<String> {
    let image_selectors = selectors.iter().filter(|selector| selector.read_as() == ReadAs::Image);
    let members: HashSet<_> = image_selectors.map(Selector::member).collect();
    let [first, second] = images.map(|file| printable(&file.path));
    (members.len() > 1).then(|| {
        format!(
            "{first} and {second} are two samples, and every image field reads the sample's one file. \
             To make them one sample, give each field its own ending, as in {}",
            spelt("\"jpg\" and \"png\"", "Image(\"jpg\") and Image(\"png\")")
        )
    })
}
