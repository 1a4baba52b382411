//! Turns the paths, URLs and patterns that a user gives into sources.

use std::collections::HashSet;
use std::ops::Range;

use feedline_core::{ErrorKind, Result, option};
use feedline_store::{Location, Resolved, Store};

use super::dataset_card::has_no_configs;
use super::description::Source;
use super::file_choice::{Recogniser, keep_split};
use crate::annotated::is_yaml;
use crate::catalogue::{Catalogue, Given};
use crate::format::FileRole;
use crate::options::OpenOptions;
use crate::selector::Selector;
use crate::splits::Split;

pub struct Recognised {
    pub sources: Vec<Source>,
    /// For each folder that the user named, the range of `sources` that came from it.
    pub folders: Vec<Range<usize>>,
    pub warnings: Vec<String>,
}

/// Expands the patterns and folders among `names`, and chooses the files to read.
pub fn recognise(
    store: &Store,
    names: &[impl AsRef<str>],
    options: &OpenOptions,
    selectors: &[Selector],
) -> Result<Recognised> {
    if names.is_empty() {
        return Err(ErrorKind::Argument.error("the list of sources is empty. Name at least one"));
    }
    let names: Vec<String> = names.iter().map(|name| name.as_ref().to_owned()).collect();
    let (catalogue, cancel) = (&Catalogue::new(options, selectors)?, &options.cancel);
    let split = options.split.as_deref().map(Split);
    let mut recogniser = Recogniser { store, catalogue, options, selectors, cancel, warnings: Vec::new() };
    let (mut sources, mut folders) = (Vec::new(), Vec::new());
    for resolved in store.resolve(&names, cancel)? {
        match resolved {
            // Consecutive files that are one sample each make one source.
            Resolved::File(object) if catalogue.role(object.location.path()) == Some(FileRole::Sample) => {
                let path = object.location.url_with_secrets();
                match sources.last_mut() {
                    Some(Source::Paths { paths, .. }) => paths.push(path),
                    _ => sources.push(Source::Paths { paths: vec![path], labels: None }),
                }
            }
            Resolved::File(object)
                if catalogue.given == Some(Given::Folder) && !is_yaml(object.location.path()) =>
            {
                sources.push(Source::Inside(object, String::new()))
            }
            Resolved::File(object) => sources.push(Source::File(object)),
            Resolved::Matches(objects) => sources.extend(recogniser.glob_sources(objects)?),
            Resolved::Folder(location) => {
                let start = sources.len();
                sources.extend(recogniser.folder_sources(location, split)?);
                folders.push(start..sources.len());
            }
        }
    }
    if options.config.is_some() && (folders.is_empty() || sources.iter().any(Source::is_in_archive)) {
        return Err(has_no_configs(Location::parse(&names[0])?));
    }
    match split {
        Some(split) if folders.is_empty() => keep_split(catalogue, &mut sources, split)?,
        Some(_) if folders.iter().map(Range::len).sum::<usize>() < sources.len() => {
            let problem = format!(
                "{} needs sources that are all folders or all files. Open them apart",
                option("split")
            );
            return Err(ErrorKind::Argument.error(problem));
        }
        _ => {}
    }
    let files = sources.iter().filter_map(Source::file).map(|file| &file.location);
    let companions: HashSet<_> =
        files.filter_map(|file| Some(catalogue.by_name(file.path())?.companions(file))).flatten().collect();
    if !companions.is_empty() {
        sources.retain(|source| !source.file().is_some_and(|file| companions.contains(&file.location)));
        // Removing sources has shifted the ranges.
        folders.clear();
    }
    Ok(Recognised { sources, folders, warnings: recogniser.warnings })
}
