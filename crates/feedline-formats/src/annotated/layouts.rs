//! Tells whether a folder is laid out as YOLO or VOC has it.

use feedline_core::Result;
use feedline_store::Listing;

use super::{voc, yolo};
use crate::files::{FileTree, TableBuilder};
use crate::names::OBJECTS;
use crate::selector::Selector;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FolderLayout {
    Yolo,
    Voc,
}

impl FolderLayout {
    pub const NAMES: [&str; 2] = ["yolo", "voc"];

    /// The layout that the `format` option names.
    pub fn named(format: Option<&str>) -> Option<Self> {
        let at = Self::NAMES
            .iter()
            .position(|name| format.is_some_and(|given| given.eq_ignore_ascii_case(name)))?;
        Some([Self::Yolo, Self::Voc][at])
    }
}

/// Unless a format is given, a folder is annotated only for a field that reads objects. To others, its files are members.
fn reads_objects(selectors: &[Selector]) -> bool {
    selectors.iter().any(|selector| selector.names(OBJECTS))
}

/// Whether the folder with `listing` must be opened whole, since its layout says where its splits lie.
pub(crate) fn is_annotated_folder(listing: &Listing, selectors: &[Selector]) -> bool {
    let has =
        |wanted: &[u8]| listing.folders.iter().any(|name| name.strip_suffix(b"/").unwrap_or(name) == wanted);
    let has_yaml = || listing.files.iter().any(|file| yolo::is_yaml(&file.path));
    reads_objects(selectors) && (has(b"labels") || has(b"Annotations") || (has(b"train") && has_yaml()))
}

/// The samples of `tree`, if it is annotated. `layout` is the one that was given, and `named` a file that the user named.
pub(crate) fn read_annotated(
    tree: &FileTree,
    layout: Option<FolderLayout>,
    named: Option<&[u8]>,
) -> Result<Option<TableBuilder>> {
    let yaml = named.filter(|path| yolo::is_yaml(path));
    let found = || match reads_objects(tree.context.selectors) && named.is_none() {
        true if voc::is_in(tree) => Some(FolderLayout::Voc),
        true if yolo::is_in(tree) => Some(FolderLayout::Yolo),
        _ => yaml.map(|_| FolderLayout::Yolo),
    };
    let read = |layout| match layout {
        FolderLayout::Yolo => yolo::read(tree, yaml),
        FolderLayout::Voc => voc::read(tree),
    };
    layout.or_else(found).map(read).transpose()
}
