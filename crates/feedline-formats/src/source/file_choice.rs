//! Chooses the sources among files that were named, or that a glob matches.

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_store::{Location, Object, Store};

use super::description::Source;
use super::missed::{MissedData, has_sample_ending};
use super::tables::Tables;
use crate::catalogue::{Catalogue, Given};
use crate::format::{FileRole, Format};
use crate::lines::table_format;
use crate::mds::{MANIFEST, MdsFormat};
use crate::names::{SIDECAR_SUFFIX, is_media};
use crate::options::OpenOptions;
use crate::selector::Selector;
use crate::splits::Split;

/// A glob that matches text files, and more files than this, is taken to match samples rather than label lists.
const MAX_LISTS: usize = 64;

pub(super) struct Recogniser<'a> {
    pub store: &'a Store,
    pub catalogue: &'a Catalogue<'a>,
    pub options: &'a OpenOptions,
    pub selectors: &'a [Selector],
    pub cancel: &'a Cancel,
    pub warnings: Vec<String>,
}

impl Recogniser<'_> {
    pub fn tables(&self) -> Tables<'_> {
        Tables {
            store: self.store,
            catalogue: self.catalogue,
            selectors: self.selectors,
            cancel: self.cancel,
        }
    }

    /// If any of a glob's matches contain samples, only those of the first such format are read.
    pub fn glob_sources(&mut self, mut objects: Vec<Object>) -> Result<Vec<Source>> {
        let (first, catalogue) = (objects[0].location.clone(), self.catalogue);
        objects.retain(|object| !object.location.path().ends_with(SIDECAR_SUFFIX.as_bytes()));
        if objects.is_empty() {
            return Err(ErrorKind::NotFound.at(first, "only indexes match. Check the pattern"));
        }
        if catalogue.given != Some(Given::Folder)
            && objects.iter().any(|object| MdsFormat.matches_name(object.location.path()))
        {
            objects.retain(|object| object.location.name() != MANIFEST);
        }
        match catalogue.given {
            Some(Given::Folder) => return Ok(vec![Source::Matches(objects)]),
            Some(Given::Rank(_)) => return Ok(objects.into_iter().map(Source::File).collect()),
            None => {}
        }
        let has_samples =
            objects.iter().any(|object| catalogue.role(object.location.path()) == Some(FileRole::Sample));
        let is_only_file = |path: &[u8]| {
            catalogue.role(path) == Some(FileRole::Table)
                && (has_samples || self.tables().is_read_whole(path))
        };
        if objects.iter().any(|object| is_only_file(object.location.path())) {
            return Ok(vec![Source::Matches(objects)]);
        }
        let rank = |object: &Object| catalogue.rank_by_name(object.location.path());
        let ranks = objects.iter().filter_map(rank);
        if let Some(chosen) = ranks.filter(|&rank| catalogue.formats[rank].role().contains_samples()).min() {
            let others: Vec<_> = objects.extract_if(.., |object| rank(object) != Some(chosen)).collect();
            self.warnings.extend(MissedData::new(catalogue, self.selectors, &objects).among(&others));
            catalogue.formats[chosen].remove_copies(&mut objects);
        } else if self.are_samples(&objects) {
            return Ok(vec![Source::Matches(objects)]);
        }
        Ok(objects.into_iter().map(Source::File).collect())
    }

    /// Whether a glob's matches are the files of samples, rather than label lists or shards with unusual names.
    fn are_samples(&self, objects: &[Object]) -> bool {
        objects.iter().map(|object| object.location.path()).any(|path| match self.catalogue.role(path) {
            Some(FileRole::List) if self.tables().is_read_whole(path) => objects.len() > MAX_LISTS,
            Some(FileRole::List) => objects.len() > MAX_LISTS && !table_format(path).matches_name(path),
            Some(role) => role == FileRole::Sample,
            None => {
                is_media(path)
                    || has_sample_ending(path)
                    || self.selectors.iter().any(|selector| selector.names_ending_of(path))
            }
        })
    }
}

/// Keeps the files among `sources` that belong to `split`. If none does by its name, the split may lie inside them.
pub(super) fn keep_split(catalogue: &Catalogue, sources: &mut Vec<Source>, split: Split) -> Result<()> {
    let tests: [&dyn Fn(&Location) -> bool; 2] =
        [&|file| split.is_in_name(file.path()), &|file| split.holds(file)];
    if let Some(test) =
        tests.iter().find(|test| sources.iter().filter_map(Source::file).any(|file| test(&file.location)))
    {
        sources.retain(|source| source.file().is_none_or(|file| test(&file.location)));
        return Ok(());
    }
    let is_alone = sources.len() == 1;
    for source in sources {
        let Some(file) = source.file() else { continue };
        let path = file.location.path();
        if is_alone && catalogue.is_archive(path) {
            *source = Source::Inside(file.clone(), String::new());
        } else if catalogue.role(path).is_some_and(|role| role != FileRole::List) {
            return Err(ErrorKind::NotFound.at(&file.location, split.missing()));
        }
    }
    Ok(())
}
