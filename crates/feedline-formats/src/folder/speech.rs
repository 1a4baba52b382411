//! The layouts of LibriSpeech, LibriTTS and LJ Speech. A sample is a sound, with its transcript as the member `txt`.

use std::collections::HashMap;

use feedline_core::path::{file_name, has_ending, split_ending};
use feedline_core::{ErrorKind, Result, map_in_parallel, printable};

use crate::files::{File, FileTree, MemberData, TableBuilder};
use crate::names::{is_media, member_name};

/// The text before normalisation, which LibriSpeech does not have.
const ORIGINAL: &str = "original";

/// The members besides its sound of each sample, by the name of that sound without its ending.
type Transcripts<'a> = HashMap<&'a [u8], Vec<(&'static str, MemberData<'a>)>>;

/// The files of `tree` that hold a line for each sound, if it has them: LibriSpeech's for each chapter, or LJ Speech's one.
fn lists<'a>(tree: &'a FileTree) -> Result<Vec<(&'a File, String)>> {
    let has_wavs = |folder: &[u8]| {
        tree.files
            .iter()
            .any(|file| file.path.strip_prefix(folder).is_some_and(|rest| rest.starts_with(b"wavs/")))
    };
    let is_list = |file: &&File| {
        has_ending(&file.path, &["trans.txt"])
            || file.path.strip_suffix(b"metadata.csv").is_some_and(has_wavs)
    };
    let (files, read, cancel) =
        (tree.files.iter().filter(is_list).collect::<Vec<_>>(), tree.read, tree.context.cancel);
    let contents = map_in_parallel(&files, cancel, |file| read(file))?;
    let mut lists = Vec::new();
    for (file, bytes) in files.into_iter().zip(contents) {
        let text = tree.text_of(file, &bytes)?;
        // Hugging Face's metadata.csv starts with headings.
        if !text.lines().next().is_some_and(|line| line.contains("file_name")) {
            lists.push((file, text));
        }
    }
    Ok(lists)
}

/// A speaker's number leads the name of each sound in the two Libri sets.
fn speaker(id: &[u8]) -> Option<(&'static str, MemberData<'_>)> {
    Some(("speaker", MemberData::Text(str::from_utf8(id).ok()?.split_once(['-', '_'])?.0)))
}

fn transcripts<'a>(tree: &'a FileTree, lists: &'a [(&File, String)]) -> Result<Transcripts<'a>> {
    let mut found = Transcripts::new();
    for (file, text) in lists {
        let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim);
        for (number, line) in (1..).zip(lines).filter(|(_, line)| !line.trim_matches('|').is_empty()) {
            let is_csv = has_ending(&file.path, &["csv"]);
            let (mark, called) = if is_csv { ('|', "bar") } else { (' ', "space") };
            let problem = || {
                format!("line {number} is not the name of a sound, a {called} and its transcript. Mend it")
            };
            let (id, rest) = line
                .split_once(mark)
                .ok_or_else(|| ErrorKind::Data.at(tree.root.join(&file.path), problem()))?;
            let mut cells = rest.split(|letter| is_csv && letter == '|').map(str::trim);
            let (id, original) = (id.trim(), cells.next().unwrap_or_default());
            let words = cells.next().filter(|words| !words.is_empty()).unwrap_or(original);
            let other =
                if is_csv { Some((ORIGINAL, MemberData::Text(original))) } else { speaker(id.as_bytes()) };
            found
                .insert(id.as_bytes(), other.into_iter().chain([("txt", MemberData::Text(words))]).collect());
        }
    }
    for (ending, member) in [(".normalized.txt", "txt"), (".original.txt", ORIGINAL)] {
        for file in &tree.files {
            if let Some(id) = file_name(&file.path).strip_suffix(ending.as_bytes()) {
                found
                    .entry(id)
                    .or_insert_with(|| Vec::from_iter(speaker(id)))
                    .push((member, MemberData::File(file)));
            }
        }
    }
    Ok(found)
}

/// The samples of `tree`, if it has one of these layouts.
pub(super) fn read_speech(tree: &FileTree) -> Result<Option<TableBuilder>> {
    let lists = lists(tree)?;
    let (mut transcripts, mut builder) = (transcripts(tree, &lists)?, TableBuilder::new(tree.root));
    if transcripts.is_empty() {
        return Ok(None);
    }
    for sound in tree.files.iter().filter(|file| is_media(&file.path)) {
        let (id, ending) = split_ending(file_name(&sound.path));
        let unknown = || {
            ErrorKind::Data.at(
                tree.root.join(&sound.path),
                "it has no transcript, or shares one. Add that, or move the sound away",
            )
        };
        let (mut members, name): (Vec<(&str, _)>, _) =
            (transcripts.remove(id).ok_or_else(unknown)?, member_name(ending));
        members.push((&name, MemberData::File(sound)));
        members.sort_by_key(|(name, _)| *name);
        builder.push(id, &members)?;
        builder.measure(id, &members, None);
    }
    match transcripts.keys().min() {
        Some(id) => Err(ErrorKind::NotFound.at(
            tree.root,
            format!(
                "there is a transcript of {}, but no sound. Add that, or remove the transcript",
                printable(id)
            ),
        )),
        None => Ok(Some(builder)),
    }
}
