//! YOLO's layout: `labels/` mirrors `images/` with a text file for each picture, and a YAML file names the classes and splits.

use std::collections::{BTreeMap, HashMap, HashSet};

use feedline_core::path::{file_name, folder_of, has_ending, parts, split_ending};
use feedline_core::{ErrorKind, Result, option, printable};
use serde::Deserialize;
use serde_json::Value;

use super::sample::add_sample;
use crate::content::objects::Skeleton;
use crate::files::{Annotated, File, FileTree, MemberData, TableBuilder};
use crate::names::{MOST_CLASSES, OBJECTS, is_image_file, is_junk, is_split_name};
use crate::splits::Split;

#[derive(Default, Deserialize)]
struct Description {
    names: Option<Names>,
    kpt_shape: Option<[usize; 2]>,
    flip_idx: Option<Vec<usize>>,
    train: Option<Value>,
    #[serde(alias = "validation", alias = "valid")]
    val: Option<Value>,
    test: Option<Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Names {
    Listed(Vec<Value>),
    Numbered(BTreeMap<usize, Value>),
    Quoted(BTreeMap<String, Value>),
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl Names {
    fn into_classes(self) -> Option<Vec<String>> {
        let numbered = match self {
            Self::Listed(names) => return Some(names.iter().map(text_of).collect()),
            Self::Numbered(names) => names,
            Self::Quoted(names) => {
                names.into_iter().map(|(key, name)| Some((key.parse().ok()?, name))).collect::<Option<_>>()?
            }
        };
        let mut classes = Vec::new();
        for (number, name) in numbered {
            (number < MOST_CLASSES).then_some(())?;
            classes.extend((classes.len()..=number).map(|gap| gap.to_string()));
            classes[number] = text_of(&name);
        }
        Some(classes)
    }
}

pub(crate) fn is_yaml(path: &[u8]) -> bool {
    has_ending(path, &["yaml", "yml"])
}

fn pictures<'a>(tree: &'a FileTree) -> impl Iterator<Item = &'a File> + Clone {
    tree.files.iter().filter(|file| is_image_file(&file.path) && !is_junk(&file.path))
}

/// The path of a picture's labels: its last folder `images` becomes `labels`. With no such folder, they lie beside it.
fn label_path(picture: &[u8]) -> Vec<u8> {
    let mut names: Vec<_> = parts(split_ending(picture).0).collect();
    let folders = names.len().saturating_sub(1);
    names[..folders]
        .iter_mut()
        .rfind(|name| **name == b"images")
        .into_iter()
        .for_each(|name| *name = b"labels");
    [&names.join(&b'/')[..], b".txt"].concat()
}

fn is_label_file(file: &&File) -> bool {
    has_ending(&file.path, &["txt"])
        && parts(&file.path).any(|name| name == b"labels")
        && !is_junk(&file.path)
}

pub(super) fn is_in(tree: &FileTree) -> bool {
    tree.files.iter().any(|file| is_label_file(&file))
}

/// The YAML file that is `named`, or else the only one that lies highest, and what it says.
fn describe<'a>(tree: &'a FileTree, named: Option<&[u8]>) -> Result<(&'a [u8], Description)> {
    let is_candidate =
        |file: &&File| named.map_or(is_yaml(&file.path) && !is_junk(&file.path), |path| file.path == path);
    let mut files: Vec<_> = tree.files.iter().filter(is_candidate).collect();
    let rank = |file: &&File| (parts(&file.path).count(), file_name(&file.path) != b"data.yaml");
    files.sort_by_key(rank);
    let Some(file) = files.first() else { return Ok((b"", Description::default())) };
    if let Some(other) = files.get(1).filter(|other| rank(other) == rank(file)) {
        let [one, other] = [file, other].map(|file| printable(&file.path));
        return Err(
            ErrorKind::Argument.at(tree.root, format!("both {one} and {other} may describe it. Open one"))
        );
    }
    let wrong = |error: serde_saphyr::Error| {
        let cause = error.to_string();
        let problem =
            format!("it is not YOLO's YAML ({}). Mend it", cause.lines().next().unwrap_or_default());
        ErrorKind::Data.at(tree.root.join(&file.path), problem)
    };
    Ok((&file.path, serde_saphyr::from_str(&tree.text(file)?).map_err(wrong)?))
}

/// Each ending of `path`, from the longest on. The paths in a YAML file often start on the machine where it was written.
fn tails(path: &str) -> impl Iterator<Item = String> {
    let names: Vec<_> =
        path.trim().split(['/', '\\']).filter(|name| !["", ".", ".."].contains(name)).collect();
    (0..names.len()).map(move |first| names[first..].join("/"))
}

/// The pictures at `place`, which is a folder or a list of them, looked for from `start` on.
fn pictures_at<'a>(
    tree: &'a FileTree,
    by_path: &HashMap<&[u8], &'a File>,
    start: &[u8],
    place: &str,
) -> Result<Vec<&'a File>> {
    let missing = |path: &str| {
        let problem = format!(
            "its split names {path:?}, which is not in it. Put the YAML file in the dataset's folder"
        );
        ErrorKind::NotFound.at(tree.root, problem)
    };
    let find = |path: &str| {
        tails(path).find_map(|tail| by_path.get(&[start, tail.as_bytes()].concat()[..]).copied())
    };
    if let Some(list) = find(place) {
        let text = tree.text(list)?;
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        return lines.map(|line| find(line).ok_or_else(|| missing(line))).collect();
    }
    // The last name alone, if it is `images`, would take in every split.
    let is_too_wide = |tail: &String| tail == "images" && tails(place).count() > 1;
    let in_folder = |tail: String| {
        let folder = [start, tail.as_bytes(), b"/"].concat();
        Some(pictures(tree).filter(|file| file.path.starts_with(&folder)).collect::<Vec<_>>())
            .filter(|found| !found.is_empty())
    };
    tails(place).filter(|tail| !is_too_wide(tail)).find_map(in_folder).ok_or_else(|| missing(place))
}

/// The pictures in the folders of `split`. With no split, there must be only one.
fn pictures_by_folder<'a>(tree: &'a FileTree, split: Option<Split>) -> Result<Vec<&'a File>> {
    let folders = |file: &'a File| parts(folder_of(&file.path));
    let Some(split) = split.filter(|split| !split.holds(tree.root)) else {
        let mut splits = pictures(tree).filter_map(|file| folders(file).find(|name| is_split_name(name)));
        if let Some((first, second)) =
            splits.next().and_then(|first| Some((first, splits.find(|&name| name != first)?)))
        {
            let ([first, second], option) = ([first, second].map(printable), option("split"));
            return Err(ErrorKind::Argument
                .at(tree.root, format!("it holds both {first} and {second}. Give {option}")));
        }
        return Ok(pictures(tree).collect());
    };
    let found: Vec<_> = pictures(tree).filter(|file| folders(file).any(|name| split.names(name))).collect();
    if found.is_empty() { Err(ErrorKind::NotFound.at(tree.root, split.missing())) } else { Ok(found) }
}

pub(super) fn read(tree: &FileTree, named: Option<&[u8]>) -> Result<TableBuilder> {
    let (yaml, Description { names, kpt_shape, flip_idx, train, val, test }) = describe(tree, named)?;
    let wrong = |problem: String| ErrorKind::Data.at(tree.root.join(yaml), problem);
    let by_path: HashMap<_, _> = tree.files.iter().map(|file| (&file.path[..], file)).collect();
    let (split, splits) = (tree.context.split, [("train", train), ("val", val), ("test", test)]);
    let places = splits.into_iter().find(|(name, _)| split.is_some_and(|split| split.is(name.as_bytes())));
    let chosen = match places.and_then(|(_, places)| places) {
        Some(places) => {
            let places = places.as_array().map_or(std::slice::from_ref(&places), Vec::as_slice).iter();
            let found = places.map(|place| pictures_at(tree, &by_path, folder_of(yaml), &text_of(place)));
            found.collect::<Result<Vec<_>>>()?.concat()
        }
        None => pictures_by_folder(tree, split)?,
    };

    let (mut builder, mut has_labels) = (TableBuilder::new(tree.root), false);
    for picture in &chosen {
        let labels = by_path.get(&label_path(&picture.path)[..]);
        has_labels |= labels.is_some();
        // A line break stands for no file, since an empty cell would count as a missing value.
        let objects = labels.map_or(MemberData::Text("\n"), |file| MemberData::File(file));
        add_sample(&mut builder, &picture.path, picture, &[(OBJECTS, objects)])?;
    }
    if let Some(first) = chosen.first().filter(|_| !has_labels) {
        let expected = printable(label_path(&first.path));
        builder
            .warnings
            .push(format!("no picture has a file of labels, such as {expected}, so none has any object"));
    }
    let wanted: HashSet<_> = pictures(tree).map(|file| label_path(&file.path)).collect();
    let is_orphan = |file: &&File| !wanted.contains(&file.path) && file_name(&file.path) != b"classes.txt";
    let orphans: Vec<_> = tree.files.iter().filter(is_label_file).filter(is_orphan).collect();
    let folders: HashSet<_> = chosen.iter().map(|file| folder_of(&label_path(&file.path)).to_vec()).collect();
    if let Some(first) = orphans.iter().find(|file| folders.contains(folder_of(&file.path))) {
        let (count, first) = (orphans.len(), printable(&first.path));
        builder.warnings.push(format!(
            "{first} is left out, since it has no picture ({count} such in all). Add or remove them"
        ));
    }
    let classes = names.map_or(Some(Vec::new()), Names::into_classes);
    let skeleton = kpt_shape.map(|[points, parts]| Skeleton::new(points, parts == 3, flip_idx));
    builder.annotated = Some(Annotated {
        kind: "yolo",
        classes: classes
            .ok_or_else(|| wrong(format!("its names must be numbered from 0 to below {MOST_CLASSES}")))?,
        skeleton: skeleton.transpose().map_err(wrong)?,
    });
    Ok(builder)
}
