//! From what the user wrote to the sources that it means.

use std::collections::HashSet;
use std::ops::Range;

use feedline_core::path::{file_name, has_ending, parts};
use feedline_core::{Cancel, ErrorKind, Result, printable};
use feedline_store::{Listing, Location, Named, Object, Store};

use super::left_out::{MEDIA, is_paperwork, reads_file};
use super::tree::is_split_name;
use super::{Kind, Source, idx};
use crate::names::is_junk;
use crate::selector::Selector;
use crate::shard::Shard;
use crate::tar::{SIDECAR_SUFFIX, Tar};

/// A glob with more text files than this matches samples, not label lists.
const MOST_LISTS: usize = 64;
const SAMPLE_ENDINGS: [&str; 5] = ["npy", "npz", "json", "pt", "cls"];
/// How many subfolders beside shards are looked into for data that would be missed.
const PEEKS: usize = 6;

pub struct Recognised {
    pub sources: Vec<Source>,
    /// The runs of them that are all the shards of a folder.
    pub wholes: Vec<Range<usize>>,
    pub warnings: Vec<String>,
}

pub fn recognise(
    store: &Store,
    given: &[impl AsRef<str>],
    fields: &[Selector],
    cancel: &Cancel,
) -> Result<Recognised> {
    if given.is_empty() {
        return Err(ErrorKind::Argument.error("the list of sources is empty. Name at least one"));
    }
    let given: Vec<String> = given.iter().map(|source| source.as_ref().to_owned()).collect();
    let (mut sources, mut wholes, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for named in store.resolve(&given, cancel)? {
        match (named, sources.last_mut()) {
            (Named::File(object), last) if kind(&object) == Some(Kind::Image) => match last {
                Some(Source::Paths { paths, .. }) => paths.push(object.location.url_with_secrets()),
                _ => sources
                    .push(Source::Paths { paths: vec![object.location.url_with_secrets()], labels: None }),
            },
            (Named::File(object), _) => sources.push(Source::File(object)),
            (Named::Matches(objects), _) => sources.extend(of_matches(objects, fields, &mut warnings)?),
            (Named::Folder(location), _) => {
                let start = sources.len();
                sources.extend(of_folder(store, location, fields, cancel, &mut warnings)?);
                wholes.push(start..sources.len());
            }
        }
    }
    // An IDX file of labels is read with its images.
    let file = |source: &Source| {
        if let Source::File(object) = source { Some(object.location.clone()) } else { None }
    };
    let idx_files =
        sources.iter().filter_map(file).filter(|location| Kind::of_name(location.path()) == Some(Kind::Idx));
    let labels: HashSet<_> = idx_files.flat_map(|location| idx::label_files(&location)).collect();
    if !labels.is_empty() {
        sources.retain(|source| !file(source).is_some_and(|location| labels.contains(&location)));
        wholes.clear();
    }
    Ok(Recognised { sources, wholes, warnings })
}

fn kind(object: &Object) -> Option<Kind> {
    Kind::of_name(object.location.path())
}

/// Downloaders often leave an IDX file beside its own gzip.
fn without_twins(mut objects: Vec<Object>) -> Vec<Object> {
    let plain: HashSet<_> = objects
        .iter()
        .filter(|object| kind(object) == Some(Kind::Idx))
        .map(|object| object.location.with_suffix(".gz"))
        .collect();
    objects.retain(|object| !plain.contains(&object.location));
    objects
}

fn passed_over(example: &Location, shard: &Location) -> String {
    format!(
        "{example}: files like it are left out, since those like {} are read in their place. \
         Name the ones that you want with a glob, such as *.tar, **/*.tar or **/*.jpg",
        printable(shard.name())
    )
}

/// Whether `path` leads through a folder such as `val`, whose shards are meant to stay apart from the others.
fn is_held_out(path: &[u8]) -> bool {
    parts(path).any(|name| is_split_name(name) && !name.to_ascii_lowercase().starts_with(b"train"))
}

/// Tells which of the files beside some shards are samples that would be missed.
struct Loose<'a> {
    fields: &'a [Selector],
    /// The shards' names up to the first dot. A file of such a name, or img2dataset's `NAME_stats`, describes its shard.
    stems: HashSet<&'a [u8]>,
    /// Goes up with each likely sample, to [`Self::ENOUGH`].
    evidence: usize,
}

impl<'a> Loose<'a> {
    /// Two images, sounds, videos or files that a field names, since one is more likely a preview.
    /// Raw samples could hold any file, so for them it takes ten of the usual kinds.
    const ENOUGH: usize = 10;

    fn new(fields: &'a [Selector], shards: &'a [Object]) -> Self {
        let stems = shards.iter().map(|shard| Self::stem(shard.location.path())).collect();
        Self { fields, stems, evidence: 0 }
    }

    fn stem(path: &[u8]) -> &[u8] {
        let stem = file_name(path).split(|&byte| byte == b'.').next().unwrap_or_default();
        stem.strip_suffix(b"_stats").unwrap_or(stem)
    }

    /// Counts `path`, and says whether there are enough by now.
    fn add(&mut self, path: &[u8]) -> bool {
        let (kind, stem) = (Kind::of_name(path), Self::stem(path));
        let describes = self.stems.contains(stem) || is_split_name(stem) || is_paperwork(path);
        let is_usual = has_ending(path, &SAMPLE_ENDINGS) || has_ending(path, &["txt"]);
        self.evidence += match () {
            () if kind == Some(Kind::Image) || has_ending(path, &MEDIA) => Self::ENOUGH / 2,
            () if describes || kind.is_some_and(Kind::is_container) => 0,
            () if self.fields.iter().any(|field| reads_file(field, path)) => Self::ENOUGH / 2,
            () => usize::from(is_usual && self.fields.contains(&Selector::EVERYTHING)),
        };
        self.evidence >= Self::ENOUGH
    }
}

/// A sample beside the shards of `folder`, or a sample or a tar in the first few folders within it.
fn data_beside(
    store: &Store,
    folder: &Location,
    listing: &Listing,
    mut loose: Loose,
    cancel: &Cancel,
) -> Option<Location> {
    fn files(listing: &Listing) -> impl Iterator<Item = &[u8]> {
        listing.files.iter().map(|file| &file.path[..]).filter(|path| !is_junk(path))
    }
    let within = |folder: &Location, listing: &Listing| {
        let names = listing.folders.iter().filter(|name| !is_junk(name));
        names.take(PEEKS).map(|name| folder.child(name)).collect::<Vec<_>>()
    };
    if let Some(path) = files(listing).find(|path| loose.add(path)) {
        return Some(folder.child(path));
    }
    let (top, mut pending) = (folder.path().len(), within(folder, listing));
    for _ in 0..PEEKS {
        let folder = pending.pop()?;
        // A folder that cannot be listed is no reason to refuse the shards.
        let Ok(listing) = store.list(&folder, cancel) else { continue };
        let tar = files(&listing).find(|path| Kind::of_name(path) == Some(Kind::Tar));
        if let Some(path) = files(&listing)
            .find(|path| loose.add(path))
            .or(tar.filter(|_| !is_held_out(&folder.path()[top..])))
        {
            return Some(folder.child(path));
        }
        pending.extend(within(&folder, &listing).pop());
    }
    None
}

fn of_matches(
    mut objects: Vec<Object>,
    fields: &[Selector],
    warnings: &mut Vec<String>,
) -> Result<Vec<Source>> {
    let first = objects[0].location.clone();
    objects.retain(|object| !object.location.path().ends_with(SIDECAR_SUFFIX.as_bytes()));
    let any = |objects: &[Object], wanted: Kind| objects.iter().any(|object| kind(object) == Some(wanted));
    let is_sample = |object: &Object| {
        let path = object.location.path();
        let named = || fields.iter().any(|field| reads_file(field, path));
        kind(object).map_or_else(
            || has_ending(path, &MEDIA) || has_ending(path, &SAMPLE_ENDINGS) || named(),
            |kind| kind == Kind::Image,
        )
    };
    let loose = objects.iter().any(is_sample) || (objects.len() > MOST_LISTS && any(&objects, Kind::List));
    match [Kind::Tar, Kind::Zip, Kind::Idx, Kind::Cifar].into_iter().find(|&wanted| any(&objects, wanted)) {
        Some(wanted) => {
            let others: Vec<_> = objects.extract_if(.., |object| kind(object) != Some(wanted)).collect();
            let mut loose = Loose::new(fields, &objects);
            let other = others.iter().find(|object| loose.add(object.location.path()));
            warnings.extend(other.map(|other| passed_over(&other.location, &objects[0].location)));
        }
        None if loose => return Ok(vec![Source::Matches(objects)]),
        None if objects.is_empty() => {
            return Err(ErrorKind::NotFound.at(first, "only indexes match. Check the pattern"));
        }
        None => {}
    }
    Ok(without_twins(objects).into_iter().map(Source::File).collect())
}

/// `location` is a folder, a place within a zip, or nothing.
fn of_folder(
    store: &Store,
    location: Location,
    fields: &[Selector],
    cancel: &Cancel,
    warnings: &mut Vec<String>,
) -> Result<Vec<Source>> {
    let path = location.path();
    if let Some(end) = (4..path.len()).find(|&end| path[end] == b'/' && has_ending(&path[..end], &["zip"]))
        && let [Some(zip)] = &store.find_all(&[location.truncated(end)], cancel)?[..]
    {
        return Ok(vec![Source::Inside(
            zip.clone(),
            String::from_utf8_lossy(&path[end..]).trim_matches('/').into(),
        )]);
    }
    let listing = match store.list(&location, cancel) {
        Ok(Listing { files, folders }) if files.is_empty() && folders.is_empty() => None,
        // Keys that may not list get the error for the file that was most likely meant.
        Err(error) if error.kind() == ErrorKind::Access && Kind::of_name(path).is_some() => None,
        listed => Some(listed?),
    };
    let Some(listing) = listing else {
        if !location.is_local() && Kind::of_name(path).is_some() {
            return Ok(vec![Source::File(store.stat(&location, cancel)?)]);
        }
        return Err(ErrorKind::NotFound.at(location, "there is nothing there. Check the name"));
    };

    let of_kind = |wanted: Kind| {
        let mut found: Vec<_> = listing
            .files
            .iter()
            .filter(|file| !is_junk(&file.path) && Kind::of_name(&file.path) == Some(wanted))
            .collect();
        // By their bytes, as a bucket lists them, so that a local copy has the same order.
        found.sort_by_key(|file| &file.path);
        found.into_iter().map(|file| file.object(&location)).collect::<Result<Vec<_>>>()
    };
    let choose = |names: Vec<&Object>| {
        let names: Vec<_> = names.iter().map(|object| printable(object.location.name())).collect();
        let example = match names
            .iter()
            .find(|name| name.starts_with("train") || name.starts_with("data_batch"))
            .unwrap_or(&names[0])
        {
            name if name.starts_with("data_batch") => "data_batch_*.bin",
            name => name,
        };
        let problem = format!(
            "it holds several parts of the data: {names:?}. Name one, such as {}",
            location.join(example.as_bytes())
        );
        Err(ErrorKind::Argument.at(&location, problem))
    };
    let (idx, cifar) = (without_twins(of_kind(Kind::Idx)?), of_kind(Kind::Cifar)?);
    let images: Vec<_> = idx.iter().filter(|object| !idx::label_files(&object.location).is_empty()).collect();
    let tests = cifar.iter().filter(|object| object.location.name().starts_with(b"test")).count();
    let has_more = listing.folders.iter().any(|folder| !is_junk(folder))
        || listing.files.iter().any(|file| Kind::of_name(&file.path) == Some(Kind::Image));
    let files = match of_kind(Kind::Tar)? {
        tars if !tars.is_empty() => tars,
        _ if images.len() > 1 => return choose(images),
        _ if (1..cifar.len()).contains(&tests) => return choose(cifar.iter().collect()),
        _ if !idx.is_empty() => idx,
        _ if !cifar.is_empty() => cifar,
        // A zip beside other data is most likely what that was unpacked from.
        _ if has_more => Vec::new(),
        _ => of_kind(Kind::Zip)?,
    };
    if let Some(shard) = files.first() {
        warnings.extend(
            data_beside(store, &location, &listing, Loose::new(fields, &files), cancel)
                .map(|file| passed_over(&file, &shard.location)),
        );
    }
    Ok(match files.is_empty() {
        true => vec![Source::Folder(location, Some(listing))],
        false => files.into_iter().map(Source::File).collect(),
    })
}

/// A warning, if these shards, which are all of a folder's, are fewer than `pack` meant to write.
pub fn unfinished_pack(shards: &[Shard]) -> Option<String> {
    let (shard, note) = shards.iter().find_map(|shard| Some((shard, Tar::note_of(shard)?)))?;
    let present =
        shards.iter().filter_map(Tar::note_of).filter(|other| other.pack == note.pack).count() as u64;
    (present < note.shards).then(|| {
        let folder = shard.location.folder();
        format!(
            "{folder}: it has {present} of the {} shards of a pack. Run `feedline pack` again to finish it",
            note.shards
        )
    })
}
