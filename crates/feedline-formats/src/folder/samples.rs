//! Makes the samples of a tree of files, labelled by a list among them or by their folders.

use std::collections::HashSet;

use feedline_core::path::{common_folder, file_name, folder_of, split_ending, top_folder};
use feedline_core::{Error, ErrorKind, Limit, Result, memory, option, printable};

use super::groups::{Group, group_files, is_label_file};
use super::parallel::{ParallelFolders, unlikely_classes};
use super::speech::read_speech;
use super::split::{Narrowed, narrow};
use crate::annotated::{CocoFormat, FolderLayout, read_annotated};
use crate::files::{File, FileTree, LeftOut, MemberData, TableBuilder};
use crate::format::Format;
use crate::list::{find_in_tree, read_in_tree};
use crate::names::{Ignored, LABEL, SPEECH, is_junk, is_split_name, member_name};
use crate::selector::read_media;

/// The memory that sorting and grouping take for each file.
const BYTES_PER_FILE: usize = 320;

/// Makes the samples of `tree`. `named_list` is the path of a label list in it, if the user named one.
pub(super) fn find_samples(mut tree: FileTree, mut named_list: Option<Vec<u8>>) -> Result<TableBuilder> {
    let (bad, limit) = (|problem: String| ErrorKind::Data.at(tree.root, problem), Limit::FILES.get()?);
    if tree.files.len() as u64 > limit {
        return Err(bad(format!("the number of its files is {}", Limit::FILES.exceeded(limit))));
    }
    memory::check(tree.files.len() * BYTES_PER_FILE).map_err(bad)?;
    sort_like_pathlib(&mut tree.files);
    if tree.context.format.is_some_and(|format| format.eq_ignore_ascii_case(CocoFormat.name())) {
        let problem =
            "COCO is opened by its JSON file. Name that, such as annotations/instances_train2017.json";
        return Err(ErrorKind::Argument.at(tree.root, problem));
    } else if let Some(builder) =
        read_annotated(&tree, FolderLayout::named(tree.context.format), named_list.as_deref())?
    {
        return Ok(builder);
    }
    // A split that no name shows has to be in a list's column.
    let mut unfound = None;
    if let Some(split) = tree.context.split.filter(|_| named_list.is_none()) {
        match narrow(&mut tree, split)? {
            Narrowed::Done => {}
            Narrowed::List(path) => named_list = Some(path),
            Narrowed::NotFound => unfound = Some(split),
        }
    }
    let (ignored, without_ending) = remove_non_samples(&mut tree.files);
    let is_speech = tree.context.format.is_some_and(|format| format.eq_ignore_ascii_case(SPEECH));
    if (is_speech || read_media(tree.context.selectors)) && named_list.is_none() && unfound.is_none() {
        match read_speech(&tree)? {
            Some(builder) => return Ok(builder),
            None if is_speech => {
                let problem = "it has no transcripts as LibriSpeech, LibriTTS or LJ Speech do. Name its label list instead";
                return Err(ErrorKind::Data.at(tree.root, problem));
            }
            None => {}
        }
    }
    let list = match &named_list {
        Some(path) => tree.files.iter().find(|file| file.path == *path),
        None => find_in_tree(&tree)?,
    };
    let mut builder = match (list, unfound) {
        (Some(list), _) => read_in_tree(&tree, list, named_list.is_some() || unfound.is_some(), ignored)?,
        (None, Some(split)) => return Err(ErrorKind::NotFound.at(tree.root, split.missing())),
        (None, None) => label_by_folder(&tree, ignored)?,
    };
    if named_list.is_none() {
        builder.warn_of(&without_ending, tree.context.selectors, |_| {
            "a file with no ending is a sample only if none has one. Rename them, or list them in a label list".into()
        });
    }
    Ok(builder)
}

/// Sorts as Python sorts paths: a folder comes before any longer name that starts like it.
fn sort_like_pathlib(files: &mut [File]) {
    let rank = |byte: &u8| if *byte == b'/' { 0 } else { *byte };
    files.sort_by(|a, b| {
        let same = a.path.iter().zip(&b.path).take_while(|(x, y)| x == y).count();
        a.path.get(same).map(rank).cmp(&b.path.get(same).map(rank))
    });
}

/// Removes junk, and the files with no ending unless there is nothing else. Returns all of those, and the latter alone.
fn remove_non_samples(files: &mut Vec<File>) -> (Ignored, LeftOut) {
    let (mut ignored, mut without_ending) = (Ignored::default(), LeftOut::default());
    let has_no_ending = |file: &File| split_ending(&file.path).1.is_empty();
    let none_has_ending = files.iter().all(|file| has_no_ending(file) || is_junk(&file.path));
    files.retain(|file| {
        if !is_junk(&file.path) {
            if none_has_ending || !has_no_ending(file) {
                return true;
            }
            without_ending.add(&file.path);
        }
        ignored.add(&file.path);
        false
    });
    (ignored, without_ending)
}

/// Makes the samples of a tree with no label list. If most lie in folders, the top folders are their classes.
fn label_by_folder(tree: &FileTree, ignored: Ignored) -> Result<TableBuilder> {
    let (mut orphans, mut classless) = (LeftOut::default(), LeftOut::default());
    let mut builder = TableBuilder::new(tree.root);
    builder.ignored = ignored;
    if let Some(folders) = ParallelFolders::find(tree) {
        if folders.is_needed(tree) {
            return folders.add_samples(tree, &mut builder).map(|()| builder);
        }
        builder.warnings.push(folders.unpaired_warning());
    }
    let mut groups = group_files(tree, &mut builder, &mut orphans)?;
    let Some(wrapper) = wrapping_folder(tree, &groups) else { return Ok(builder) };

    let class_of = |key| class_folder(key, wrapper.len());
    let classes: HashSet<_> = groups.iter().filter_map(|group| class_of(group.key)).collect();
    let outside = groups.iter().filter(|group| class_of(group.key).is_none()).count();
    let are_splits =
        classes.len() > 1 && classes.iter().all(|name| is_split_name(name) && !is_given_class(tree, name));
    let has_label_files = groups.iter().flat_map(|group| &group.files).any(|file| is_label_file(file));
    let has_classes = !has_label_files
        && if tree.rules.is_selection { outside == 0 && !are_splits } else { 2 * outside < groups.len() };
    if has_classes && are_splits {
        return Err(splits_error(tree, wrapper, &classes));
    }
    if has_classes && tree.context.classes.is_none() {
        builder.warnings.extend(unlikely_classes(&classes));
    }
    if has_classes && outside > 0 {
        for file in groups.extract_if(.., |group| class_of(group.key).is_none()).flat_map(|group| group.files)
        {
            builder.ignored.add(&file.path);
            classless.add(&file.path);
        }
    }
    for group in &groups {
        add_sample(&mut builder, group, wrapper.len(), class_of(group.key).filter(|_| has_classes))?;
    }

    builder.warn_of(&orphans, tree.context.selectors, |ending| {
        let advice = tree.rules.glob_advice;
        format!("among images, a sample needs an image of its name. To read such files alone, {advice}/**/*.{ending}")
    });
    builder.warn_of(&classless, tree.context.selectors, |_| {
        "in no class folder. Move them into one, or end the source with /**/*".into()
    });
    Ok(builder)
}

/// The folder that holds all samples and is no class, which keys leave out. It is `None` if there are no samples.
fn wrapping_folder<'t>(tree: &FileTree, groups: &[Group<'t>]) -> Option<&'t [u8]> {
    let mut keys = groups.iter().map(|group| group.key);
    let shared = keys.clone().fold(folder_of(groups.first()?.key), common_folder);
    if let Some(lone) = shared.strip_suffix(b"/")
        && keys.all(|key| folder_of(key) == shared)
        && (tree.rules.lone_folder_is_class || is_given_class(tree, file_name(lone)))
    {
        return Some(folder_of(lone));
    }
    Some(shared)
}

fn is_given_class(tree: &FileTree, name: &[u8]) -> bool {
    tree.context.classes.unwrap_or_default().iter().any(|class| class.as_bytes() == name)
}

/// The first folder in `key` after its wrapping folder.
fn class_folder(key: &[u8], wrapper_len: usize) -> Option<&[u8]> {
    top_folder(&key[wrapper_len..])
}

fn splits_error(tree: &FileTree, wrapper: &[u8], folders: &HashSet<&[u8]>) -> Error {
    let mut names: Vec<_> = folders.iter().map(printable).collect();
    names.sort();
    let training = names.iter().find(|name| name.starts_with("train")).unwrap_or(&names[0]);
    let example = tree.root.join(&[wrapper, training.as_bytes()].concat());
    let problem = format!(
        "its folders {names:?} are parts of the data, not classes. Name one, such as {example}, or give {}",
        option("split")
    );
    ErrorKind::Argument.at(tree.root, problem)
}

fn add_sample(
    builder: &mut TableBuilder,
    group: &Group,
    wrapper_len: usize,
    class: Option<&[u8]>,
) -> Result<()> {
    let Group { key, files } = group;
    let names: Vec<_> =
        files.iter().map(|file| member_name(file.path.get(key.len() + 1..).unwrap_or_default())).collect();
    let class = class.map(String::from_utf8_lossy);
    let mut members: Vec<_> =
        names.iter().zip(files).map(|(name, file)| (&name[..], MemberData::File(file))).collect();
    members.extend(class.as_deref().map(|class| (LABEL, MemberData::Class(class))));
    members.sort_by_key(|(name, _)| *name);
    if let Some([_, (_, MemberData::File(file))]) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let name = printable(&file.path);
        let problem = format!("another file differs from {name} only in the case of its ending. Rename one");
        return Err(ErrorKind::Data.at(&builder.location, problem));
    }
    builder.push(&key[wrapper_len..], &members)?;
    builder.measure(&key[wrapper_len..], &members, None);
    Ok(())
}
