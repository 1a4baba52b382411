//! Opens a label list whose files lie in an archive: the one that `root` names, or else one beside the list.
//! A file whose rows name no files is opened as a table.

use feedline_core::path::split_ending;
use feedline_core::{ErrorKind, Result, option, printable};
use feedline_store::{Location, Object};

use crate::catalogue::Catalogue;
use crate::context::Context;
use crate::files::Archive;
use crate::folder::find_in_archive;
use crate::format::Format;
use crate::lines::table_format;
use crate::list::{is_table, open_over_archive};
use crate::shard::Shard;

/// Beside more archives than this, a list is not searched for in them. They are more likely shards.
const MAX_ARCHIVES: usize = 4;

/// Opens `list` with its `format`, or over an archive.
pub(super) fn open_list(
    context: &Context,
    catalogue: &Catalogue,
    format: &dyn Format,
    list: &Object,
) -> Result<Shard> {
    let folder = list.location.folder();
    if let Some(root) = context.root {
        return match catalogue.archive_at(context.store, &folder.join(root.as_bytes()), context.cancel)? {
            Some((archive, inner)) => over_archive(context, catalogue, list, &archive, &inner),
            None => format.open(context, list),
        };
    }
    // The files of a list that seems to have none may lie in an archive.
    let seems_table = is_table(context, list)?;
    let error =
        match if seems_table { Err(ErrorKind::NotFound.error("")) } else { format.open(context, list) } {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Data) => error,
            outcome => return outcome,
        };
    let archives = archives_beside(context, catalogue, &folder, list);
    let opened = |archive| Some((archive, over_archive(context, catalogue, list, archive, "").ok()?));
    let mut found: Vec<_> = archives.iter().filter_map(opened).collect();
    if let [(first, _), (second, _), ..] = found[..] {
        let [first, second] = [first, second].map(|archive: &Object| printable(archive.location.name()));
        let problem = format!("both {first} and {second} have its files. Choose one with {}", option("root"));
        return Err(ErrorKind::Argument.at(&list.location, problem));
    }
    match found.pop() {
        Some((_, shard)) => Ok(shard),
        None if seems_table => table_format(list.location.path()).open(context, list),
        None => Err(error),
    }
}

/// The archives in `folder` that may hold the list's files: those of its name, or else all if they are few.
fn archives_beside(
    context: &Context,
    catalogue: &Catalogue,
    folder: &Location,
    list: &Object,
) -> Vec<Object> {
    // A folder that cannot be listed leaves the list's own error to be reported.
    let files = context.store.list(folder, context.cancel).map(|listing| listing.files).unwrap_or_default();
    let mut archives: Vec<_> = files.iter().filter(|file| catalogue.is_archive(&file.path)).collect();
    archives.sort_by_key(|file| &file.path);
    let is_namesake = |path: &[u8]| split_ending(path).0 == split_ending(list.location.name()).0;
    if archives.iter().any(|file| is_namesake(&file.path)) {
        archives.retain(|file| is_namesake(&file.path));
    }
    archives
        .iter()
        .filter(|_| archives.len() <= MAX_ARCHIVES)
        .filter_map(|file| file.object(folder).ok())
        .collect()
}

fn over_archive(
    context: &Context,
    catalogue: &Catalogue,
    list: &Object,
    object: &Object,
    inner: &str,
) -> Result<Shard> {
    let (archive, folder) = open_root_archive(context, catalogue, object, inner)?;
    open_over_archive(context, list, &object.location, archive, folder)
}

/// Opens the archive `object`, and finds the folder `inner` in it, unless that is empty.
pub(super) fn open_root_archive<'a>(
    context: &'a Context,
    catalogue: &Catalogue,
    object: &'a Object,
    inner: &str,
) -> Result<(Archive<'a>, Option<Vec<u8>>)> {
    let format = catalogue.by_name(object.location.path()).expect("the archive was found by its name");
    let archive = format.open_archive(context, object)?;
    let folder =
        (!inner.is_empty()).then(|| find_in_archive(&object.location, &archive.files, inner)).transpose()?;
    Ok((archive, folder))
}
