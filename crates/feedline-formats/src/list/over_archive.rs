//! Opens a label list that lies outside the archive which holds its files.

use std::collections::HashMap;

use feedline_core::Result;
use feedline_core::path::{common_folder, folder_of, top_folder};
use feedline_store::{Location, Object};

use super::finder::{CHUNK, Finder, usual_bases};
use super::format::read_bytes;
use super::samples::read_list;
use crate::context::Context;
use crate::encoding::has_byte_order_mark;
use crate::files::{Archive, File};
use crate::names::is_junk;
use crate::shard::Shard;

/// Finds the paths of `list` among the `files` of the archive at `location`: in `folder`, or else wherever the first are.
pub(crate) fn finder_in_archive<'a>(
    context: &'a Context,
    list: &Location,
    location: &Location,
    files: &'a [File],
    folder: Option<Vec<u8>>,
) -> Finder<'a> {
    let by_path: HashMap<_, _> = files.iter().map(|file| (&file.path[..], file)).collect();
    // `images.zip` may hold the folder `images`, or only what was in it.
    let stem = [location.name().split(|&byte| byte == b'.').next().unwrap_or_default(), b"/"].concat();
    let find = move |path: &String| {
        let path = path.as_bytes();
        by_path.get(path).or_else(|| by_path.get(path.strip_prefix(&stem[..])?)).map(|&file| file.clone())
    };
    let text = |folder: &[u8]| String::from_utf8_lossy(folder).into_owned();
    let bases = folder.map(|folder| vec![text(&folder) + "/"]).unwrap_or_else(|| {
        let paths = files.iter().map(|file| &file.path[..]).filter(|path| !is_junk(path));
        let shared = paths.map(folder_of).reduce(common_folder).unwrap_or_default();
        let wrapper = top_folder(shared).map(|name| text(name) + "/");
        usual_bases(list.name()).into_iter().chain(wrapper).chain([text(shared)]).collect()
    });
    Finder::new(context.cancel, bases, CHUNK, move |paths| Ok(paths.iter().map(&find).collect()))
}

pub(crate) fn open_over_archive(
    context: &Context,
    list: &Object,
    location: &Location,
    archive: Archive,
    folder: Option<Vec<u8>>,
) -> Result<Shard> {
    let finder = finder_in_archive(context, &list.location, location, &archive.files, folder);
    let bytes = read_bytes(context, list)?;
    let charset =
        context.charset.filter(|_| !(archive.rules.has_encoded_names && has_byte_order_mark(&bytes)));
    let mut builder = read_list(context, &list.location, bytes, charset, finder, &mut |_| {})?;
    builder.warnings.extend(archive.encoding_warning);
    Ok(Shard { labels_are_handwritten: true, ..(archive.into_shard)(builder, "list") })
}
