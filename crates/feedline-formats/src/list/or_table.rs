//! Tells a label list, whose rows name files, from a table whose rows are the samples themselves.

use std::io::Read;

use feedline_core::path::has_ending;
use feedline_core::{Error, Result};
use feedline_store::{Object, without_secrets};

use super::finder::usual_bases;
use super::format::finder_in_store;
use super::headings::{PATH_HEADINGS, find_heading};
use super::in_tree::mentions_image;
use super::layout::has_file_ending;
use super::samples::parse_with_ids;
use crate::context::Context;
use crate::encoding::decode_document;
use crate::names::{LABEL, is_image_file, is_media};
use crate::read::without_compression;
use crate::selector::{ReadAs, Selector};

/// The start of a file that decides what it is.
const START_BYTES: u64 = 256 << 10;

/// Whether the first rows of `file` are data. A list whose files are missing is still a list, so that its error says so.
pub(crate) fn is_table(context: &Context, file: &Object) -> Result<bool> {
    let Context { selectors, root, one_hot, format, .. } = *context;
    let may_be =
        has_ending(without_compression(file.location.path()), &["csv", "tsv", "jsonl", "ndjson", "json"]);
    if !may_be
        || format.is_some()
        || root.is_some()
        || one_hot.is_some()
        || selectors.iter().any(|selector| selector.read_as() == ReadAs::Image)
    {
        return Ok(false);
    }
    let mut start = Vec::new();
    context
        .stream(file, |stream| {
            stream
                .take(START_BYTES)
                .read_to_end(&mut start)
                .map_err(|error| Error::io(&file.location, &error))
        })
        .ok();
    let is_whole = (start.len() as u64) < START_BYTES;
    if !is_whole {
        // In UTF-16 a line ends at an even offset.
        let end = memchr::memrchr(b'\n', &start)
            .or_else(|| memchr::memrchr(b'\r', &start))
            .map_or(start.len(), |at| at + 1);
        start.truncate(if start.starts_with(&[0xff, 0xfe]) { end.next_multiple_of(2) } else { end });
    }
    let (folder, text) = (file.location.folder(), decode_document(&start, context.charset));
    let mut finder = finder_in_store(context, &folder, usual_bases(file.location.name()));
    let Some(grid) =
        text.ok().and_then(|(text, _)| parse_with_ids(context, &file.location, &text, &mut finder).ok())
    else {
        let names = || selectors.iter().filter_map(Selector::member).filter(|&name| name != LABEL);
        let names_columns =
            names().next().is_some() && !names().any(|name| is_image_file(format!("a.{name}").as_bytes()));
        let has_rows =
            start.trim_ascii().starts_with(b"{") || memchr::memchr2(b'\n', b'\r', &start).is_some();
        return Ok(!start.trim_ascii().is_empty()
            && has_rows
            && !finder.adds_endings
            && (names_columns || !mentions_image(&start))
            && !has_path_heading(&start));
    };
    let Some(path) = grid.rows().next().map(|row| without_secrets(row.path())) else { return Ok(false) };
    if finder.exists(&path) || finder.adds_endings {
        return Ok(false);
    }
    let is_column =
        |selector: &Selector| grid.headings.iter().any(|heading| selector.reads(&heading.to_lowercase()));
    let reads_columns = selectors.iter().any(is_column)
        && selectors.iter().all(|selector| is_column(selector) || *selector == Selector::NOTHING);
    let is_headed =
        grid.headings.is_empty() || find_heading(&grid.headings, &PATH_HEADINGS) == Some(grid.path_column);
    let is_picture_or_sound = is_image_file(path.as_bytes()) || is_media(path.as_bytes());
    Ok(!is_picture_or_sound && (reads_columns || !is_headed || !has_file_ending(&path)))
}

/// Whether the first line heads a column `path`, or the like, or has that as its first key.
fn has_path_heading(start: &[u8]) -> bool {
    let line = String::from_utf8_lossy(start.split(|&byte| byte == b'\n').next().unwrap_or_default());
    let headings: Vec<_> = match line.trim_start().starts_with(['{', '[']) {
        true => line.split('"').nth(1).into_iter().collect(),
        false => line.split([',', ';', '\t', '\r']).collect(),
    };
    find_heading(&headings, &PATH_HEADINGS[..5]).is_some()
}
