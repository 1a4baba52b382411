//! Pascal VOC's layout: `JPEGImages/`, an XML file for each in `Annotations/`, masks, and the splits in `ImageSets/`.

use std::collections::{BTreeSet, HashMap};

use feedline_core::path::{file_name, folder_of, has_ending, split_ending};
use feedline_core::{ErrorKind, Result, map_in_parallel, option, printable};

use super::sample::add_sample;
use crate::content::objects::{Label, parse_annotation};
use crate::files::{Annotated, File, FileTree, MemberData, TableBuilder};
use crate::names::{OBJECTS, is_image_file, is_junk};
use crate::splits::Split;

const PICTURES: &[u8] = b"JPEGImages/";
const ANNOTATIONS: &[u8] = b"Annotations/";
/// The members for masks, and their folders.
const MASKS: [(&str, &[u8]); 2] = [("mask", b"SegmentationClass/"), ("instances", b"SegmentationObject/")];

/// The folders that have pictures in a `JPEGImages` of their own.
fn roots<'a>(tree: &'a FileTree) -> BTreeSet<&'a [u8]> {
    let pictures = tree.files.iter().filter(|file| !is_junk(&file.path));
    pictures.filter_map(|file| folder_of(&file.path).strip_suffix(PICTURES)).collect()
}

pub(super) fn is_in(tree: &FileTree) -> bool {
    !roots(tree).is_empty()
}

/// The files directly in `folder` of `root` that `fits` their path, by their names without endings.
fn files_in<'a>(
    tree: &'a FileTree,
    root: &[u8],
    folder: &[u8],
    fits: fn(&[u8]) -> bool,
) -> HashMap<&'a [u8], &'a File> {
    let folder = [root, folder].concat();
    let files = tree
        .files
        .iter()
        .filter(|file| folder_of(&file.path) == folder && fits(&file.path) && !is_junk(&file.path));
    files.map(|file| (split_ending(file_name(&file.path)).0, file)).collect()
}

/// The ids of `split`. Segmentation has splits of its own, since only some pictures have masks.
fn ids_of(tree: &FileTree, root: &[u8], split: Split) -> Result<Vec<Vec<u8>>> {
    let reads_masks =
        tree.context.selectors.iter().any(|selector| MASKS.iter().any(|(name, _)| selector.names(name)));
    let own: &[u8] = if reads_masks { b"ImageSets/Segmentation/" } else { b"ImageSets/Main/" };
    let list = [own, b"ImageSets/Main/", b"ImageSets/"].into_iter().find_map(|folder| {
        let lists = files_in(tree, root, folder, |path| has_ending(path, &["txt"]));
        lists.into_iter().filter(|(name, _)| split.is(name)).min_by_key(|(name, _)| *name)
    });
    let text = tree.text(list.ok_or_else(|| ErrorKind::NotFound.at(tree.root, split.missing()))?.1)?;
    Ok(text.lines().map(str::trim).filter(|id| !id.is_empty()).map(Into::into).collect())
}

/// The names in all of `annotations`, sorted, so that every split numbers them alike.
fn find_classes(tree: &FileTree, annotations: &[&File]) -> Result<Vec<String>> {
    let read = tree.read;
    let names = map_in_parallel(annotations, tree.context.cancel, |file| {
        // A damaged file is reported, or skipped, when its sample is read.
        let objects = parse_annotation(&read(file)?, None, None).unwrap_or_default().objects.into_iter();
        let name = |label| if let Label::Name(name) = label { Some(name) } else { None };
        Ok(objects.filter_map(|object| name(object.label)).collect::<BTreeSet<_>>())
    })?;
    Ok(names.into_iter().flatten().collect::<BTreeSet<_>>().into_iter().collect())
}

pub(super) fn read(tree: &FileTree) -> Result<TableBuilder> {
    let root = match roots(tree).into_iter().collect::<Vec<_>>()[..] {
        [root] => root,
        [] => {
            let problem =
                format!("it has no folder JPEGImages, as VOC does. Check the name, or {}", option("format"));
            return Err(ErrorKind::NotFound.at(tree.root, problem));
        }
        [first, second, ..] => {
            let [first, second] = [first, second].map(printable);
            return Err(ErrorKind::Argument
                .at(tree.root, format!("it holds both {first} and {second}. Name one, or list both")));
        }
    };
    let pictures = files_in(tree, root, PICTURES, is_image_file);
    let annotations = files_in(tree, root, ANNOTATIONS, |path| has_ending(path, &["xml"]));
    let masks = MASKS.map(|(name, folder)| (name, files_in(tree, root, folder, is_image_file)));
    let all = || Ok(pictures.keys().map(|id| id.to_vec()).collect::<BTreeSet<_>>().into_iter().collect());

    let mut builder = TableBuilder::new(tree.root);
    for id in tree.context.split.map_or_else(all, |split| ids_of(tree, root, split))? {
        let picture = pictures.get(&id[..]).ok_or_else(|| {
            let problem =
                format!("the split lists {:?}, which has no picture in JPEGImages. Add it", printable(&id));
            ErrorKind::NotFound.at(tree.root, problem)
        })?;
        let others = masks.iter().map(|(name, files)| (*name, files)).chain([(OBJECTS, &annotations)]);
        let others = others.filter_map(|(name, files)| Some((name, MemberData::File(files.get(&id[..])?))));
        add_sample(&mut builder, file_name(&picture.path), picture, &others.collect::<Vec<_>>())?;
    }
    let classes = match tree.context.classes {
        Some(given) => given.to_vec(),
        None => find_classes(tree, &annotations.into_values().collect::<Vec<_>>())?,
    };
    builder.annotated = Some(Annotated { kind: "voc", classes, skeleton: None });
    Ok(builder)
}
