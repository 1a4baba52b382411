//! The usual headings of a list's columns, and the search for a column by its heading.

use feedline_core::option;

/// The headings of path columns, the surest first.
pub(super) const PATH_HEADINGS: [&str; 15] = [
    "path",
    "filepath",
    "imagepath",
    "imgpath",
    "filename",
    "file",
    "image",
    "img",
    "imagename",
    "audio",
    "audiofilepath",
    "路径",
    "文件名",
    "图片",
    "文件",
];
/// The headings of label columns, the surest first.
pub(super) const LABEL_HEADINGS: [&str; 16] = [
    "cls",
    "label",
    "labelid",
    "classid",
    "classindex",
    "class",
    "categoryid",
    "category",
    "target",
    "labels",
    "y",
    "classname",
    "labelname",
    "标签",
    "类别",
    "分类",
];

/// The position in `headings` of the earliest `known` one. Case, spaces, dashes, underscores and `#` are ignored.
pub(super) fn find_heading(headings: &[impl AsRef<str>], known: &[&str]) -> Option<usize> {
    let normalised = |heading: &str| heading.to_lowercase().replace([' ', '_', '-', '#'], "");
    known.iter().find_map(|name| headings.iter().position(|heading| normalised(heading.as_ref()) == *name))
}

/// The position in `headings` of the column that the option called `source` names. Case is ignored.
pub(super) fn find_named(headings: &[String], wanted: &str, source: &str) -> Result<usize, String> {
    let found = headings.iter().position(|heading| heading.to_lowercase() == wanted.to_lowercase());
    found.ok_or_else(|| {
        format!("it has no column {wanted:?}, only {headings:?}. Name one of those as {}", option(source))
    })
}

/// The position of the one of `headings` that is a usual name for a label.
pub fn find_label_heading(headings: &[impl AsRef<str>]) -> Option<usize> {
    find_heading(headings, &LABEL_HEADINGS)
}
