//! Opens tars from the manifests of their folders: alone if they are many, and else after a listing has confirmed them.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use feedline_core::path::has_ending;
use feedline_core::{ErrorKind, Result};
use feedline_store::{Location, Store, expand_braces};
use glob::Pattern;

use super::description::Source;
use crate::options::OpenOptions;
use crate::shard::Shard;
use crate::splits::Split;
use crate::tar::{Manifest, Wanted, open_lazily};

/// Fewer shards than this are listed in a request or two, which shows every change to their folder.
const MANY_SHARDS: usize = 1000;
/// Fewer tars than this are opened sooner from their own indexes.
const FEW_SHARDS: usize = 4;

pub(crate) struct Manifests<'a> {
    options: &'a OpenOptions,
    by_folder: HashMap<Location, Option<Arc<Manifest>>>,
    pub warnings: Vec<String>,
}

/// Shards, and the range of them that came from each folder that was named.
type Opened = (Vec<Shard>, Vec<Range<usize>>);

/// The places that `names` stand for, unless they are not valid. Recognition then says why.
pub(crate) fn places_of(names: &[impl AsRef<str>]) -> Option<Vec<Location>> {
    let expand = |name: &str| {
        if Path::new(name).exists() { Some(vec![name.into()]) } else { expand_braces(name).ok() }
    };
    let names = names.iter().map(|name| expand(name.as_ref())).collect::<Option<Vec<_>>>()?;
    names.iter().flatten().map(|name| Location::parse(name).ok()).collect()
}

/// `name` with its last number raised by one.
fn successor(name: &str) -> Option<String> {
    let end = name.rfind(|letter: char| letter.is_ascii_digit())? + 1;
    let before = name[..end].trim_end_matches(|letter: char| letter.is_ascii_digit());
    let (number, width) = (name[before.len()..end].parse::<u64>().ok()?.checked_add(1)?, end - before.len());
    Some(format!("{before}{number:0width$}{}", &name[end..]))
}

impl<'a> Manifests<'a> {
    pub fn new(options: &'a OpenOptions) -> Self {
        Self { options, by_folder: HashMap::new(), warnings: Vec::new() }
    }

    fn of(&mut self, store: &Store, folder: &Location) -> Result<Option<Arc<Manifest>>> {
        let OpenOptions { format, formats, config, root, columns, one_hot, cancel, .. } = self.options;
        let may_be_tars = format.as_ref().is_none_or(|format| format.eq_ignore_ascii_case("tar"))
            && formats.is_empty()
            && (config, root, columns, one_hot) == (&None, &None, &None, &None);
        if !may_be_tars || folder.is_web() || folder.is_on_hub() {
            return Ok(None);
        } else if let Some(known) = self.by_folder.get(folder) {
            return Ok(known.clone());
        }
        let manifest = match Manifest::read(store, folder, cancel) {
            Ok(manifest) => Some(Arc::new(manifest)),
            Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Closed) => {
                return Err(error);
            }
            Err(error) => {
                if error.kind() == ErrorKind::Data {
                    self.warn(folder, "is damaged, or from a later feedline");
                }
                None
            }
        };
        Ok(self.by_folder.entry(folder.clone()).or_insert(manifest).clone())
    }

    fn warn(&mut self, folder: &Location, problem: &str) {
        self.warnings.push(format!(
            "{folder}: its manifest {problem}, so every shard's index is read. Run `feedline index --update` on it"
        ));
    }

    /// Opens `places` without asking the store about any shard, if manifests list them all and they are many.
    pub fn open_alone(&mut self, store: &Store, places: &[Location]) -> Result<Option<Opened>> {
        let (mut wanted, mut folders, mut open_ended) = (Vec::new(), Vec::new(), Vec::new());
        let split = self.options.split.as_deref().map(Split);
        for place in places {
            let (name, start) = (String::from_utf8_lossy(place.name()), wanted.len());
            let (is_tar, is_glob) = (has_ending(place.name(), &["tar"]), name.contains(['*', '?', '[']));
            let folder = if is_tar { place.folder() } else { place.child(b"") };
            // A name with another ending is most likely a file, which is not worth a request.
            let is_worth_it = if is_tar {
                is_glob || places.len() >= MANY_SHARDS
            } else {
                !is_glob && (place.is_local() || !name.contains('.'))
            };
            let manifest = if is_worth_it { self.of(store, &folder)? } else { None };
            let Some(manifest) = manifest.filter(|manifest| is_tar || !manifest.has_others) else {
                return Ok(None);
            };
            let positions = match is_tar && !is_glob {
                true => manifest.find(place.name()).map_or(0..0, |at| at..at + 1),
                false => 0..manifest.shards.len(),
            };
            let Ok(pattern) = is_glob.then(|| Pattern::new(&name)).transpose() else { return Ok(None) };
            for (position, listed) in positions.clone().zip(&manifest.shards[positions]) {
                if pattern.as_ref().is_none_or(|pattern| pattern.matches(&listed.name))
                    && split.is_none_or(|split| {
                        split.is(place.name()) || split.is_in_name(listed.name.as_bytes())
                    })
                {
                    let location = folder.child(listed.name.as_bytes());
                    wanted.push(Wanted {
                        manifest: manifest.clone(),
                        position,
                        location,
                        is_confirmed: false,
                    });
                }
            }
            let Some(last) = wanted[start..].last() else { return Ok(None) };
            if is_glob || !is_tar {
                let next = successor(&manifest.shards[last.position].name);
                let unlisted = next.filter(|next| manifest.find(next.as_bytes()).is_none());
                open_ended.extend(unlisted.map(|next| folder.child(next.as_bytes())));
            }
            folders.extend((!is_tar && split.is_none()).then_some(start..wanted.len()));
        }
        if wanted.len() < MANY_SHARDS {
            return Ok(None);
        }
        // Other tools do not withdraw the manifest when they add shards, which they most often do at the end.
        if let Some(added) = store.find_all(&open_ended, &self.options.cancel)?.into_iter().flatten().next() {
            self.warn(&added.location.folder(), "lacks some of its shards");
            return Ok(None);
        }
        Ok(Some((open_lazily(store, wanted)?, folders)))
    }

    /// Opens `sources` without their indexes, if all are tars of the very versions that manifests list.
    pub fn open_confirmed(&mut self, store: &Store, sources: &[Source]) -> Result<Option<Vec<Shard>>> {
        let mut wanted = Vec::new();
        for source in sources.iter().filter(|_| sources.len() >= FEW_SHARDS) {
            let Some(file) = source.file().filter(|file| has_ending(file.location.name(), &["tar"])) else {
                return Ok(None);
            };
            let Some(manifest) = self.of(store, &file.location.folder())? else { return Ok(None) };
            let found = manifest.find(file.location.name()).filter(|&at| manifest.shards[at].describes(file));
            let Some(position) = found else { return Ok(None) };
            wanted.push(Wanted { manifest, position, location: file.location.clone(), is_confirmed: true });
        }
        (!wanted.is_empty()).then(|| open_lazily(store, wanted)).transpose()
    }
}
