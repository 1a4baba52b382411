//! A folder of checkpoints.
//!
//! Each save has a fresh folder: its plan is written first, its manifest last, and nothing is removed until
//! then. That takes neither a rename nor a conditional write, which not every store has.

mod load;
mod save;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use feedline_store::{
    Cancel, ErrorKind, FileReader, Limit, Location, Object, PerProcess, Result, StorageOptions, Store,
    map_in_parallel,
};

pub use self::load::{Loaded, Which};
pub use self::save::Snapshot;
use super::manifest::{Manifest, Summary, TensorFile};
use crate::lock;

const PLAN: &str = "plan.json";
const MANIFEST: &str = "manifest.json";

pub struct Run {
    store: Arc<Store>,
    root: Location,
    /// Manifests never change, so each is read once for its summary.
    seen: PerProcess<Mutex<HashMap<(Location, String), Described>>>,
}

type Described = (Summary, Vec<TensorFile>);

/// One save's folder, as it is now.
struct Save {
    step: u64,
    /// Higher than that of any save that had begun before it.
    serial: u64,
    folder: Location,
    files: BTreeMap<String, Object>,
    /// None until it has been committed.
    summary: Option<Summary>,
}

fn folder_name(step: u64, serial: u64, chance: u32) -> String {
    format!("step-{step:08}-{serial}-{chance:08x}/")
}

fn parse_folder_name(name: &[u8]) -> Option<(u64, u64)> {
    let name = str::from_utf8(name).ok()?;
    let mut parts = name.strip_prefix("step-")?.strip_suffix('/')?.split('-');
    let (step, serial) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    (folder_name(step, serial, u32::from_str_radix(parts.next()?, 16).ok()?) == name)
        .then_some((step, serial))
}

fn tensor_file_name(number: usize) -> String {
    format!("tensors-{number:03}.safetensors")
}

impl Save {
    fn whole(&self) -> Option<&Summary> {
        self.summary.as_ref().filter(|summary| summary.problem.is_none())
    }
}

impl Run {
    pub fn new(url: &str, options: &StorageOptions) -> Result<Self> {
        let (store, root) = (Arc::new(Store::new(options)), Location::parse(url)?.child(b""));
        if root.is_web() {
            return Err(ErrorKind::Argument
                .at(&root, "a web server cannot be listed or written. Name a local folder or a bucket"));
        }
        // Finds missing credentials now, and not at the first save.
        store.full_name(&root)?;
        Ok(Self { store, root, seen: PerProcess::new() })
    }

    pub fn url(&self) -> String {
        self.root.url()
    }

    fn read(&self, object: &Object, cancel: &Cancel) -> Result<Vec<u8>> {
        let limit = Limit::INFLATED_BYTES.get()?;
        if object.size > limit {
            return Err(ErrorKind::Data
                .at(&object.location, format!("its size is {}", Limit::INFLATED_BYTES.exceeded(limit))));
        }
        let mut bytes = vec![0; object.size as usize];
        FileReader::new(self.store.clone(), object.clone())?.read_at(0, &mut bytes, cancel).map(|_| bytes)
    }

    /// Every save's folder, in the order of their steps and then of their beginnings.
    fn scan(&self, cancel: &Cancel) -> Result<Vec<Save>> {
        let folders = match (self.store.list(&self.root, cancel), &self.root) {
            // A bucket that is not there is an error, but a local folder is made by the first save.
            (Err(error), Location::Local(path)) if error.kind() == ErrorKind::NotFound => {
                return match path.components().as_path().ancestors().find(|path| path.exists()) {
                    Some(file) if !file.is_dir() => Err(ErrorKind::Argument
                        .at(file.display(), "it is a file. Name a folder for the checkpoints")),
                    _ => Ok(Vec::new()),
                };
            }
            (listing, _) => listing?.folders,
        };
        let named: Vec<_> =
            folders.iter().filter_map(|name| Some((parse_folder_name(name)?, name))).collect();
        let mut saves = map_in_parallel(&named, cancel, |&((step, serial), name)| {
            let folder = self.root.child(name);
            let listed = match self.store.list(&folder, cancel) {
                // It has been pruned this moment.
                Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
                listing => listing?.files,
            };
            let files = listed.iter().filter_map(|file| {
                Some((String::from_utf8(file.path.clone()).ok()?, file.object(&folder).ok()?))
            });
            let mut save = Save { step, serial, files: files.collect(), folder, summary: None };
            save.summary = self.summarise(&save, cancel)?;
            Ok(save)
        })?;
        saves.sort_by(|a, b| (a.step, a.serial, &a.folder).cmp(&(b.step, b.serial, &b.folder)));
        Ok(saves)
    }

    fn summarise(&self, save: &Save, cancel: &Cancel) -> Result<Option<Summary>> {
        let Some(object) = save.files.get(MANIFEST) else { return Ok(None) };
        let (seen, key) =
            (self.seen.get_or(Mutex::default), (object.location.clone(), object.version.clone()));
        let blank = Summary {
            step: save.step,
            url: save.folder.url(),
            time: 0,
            metrics: BTreeMap::new(),
            bytes: 0,
            problem: None,
            best_by: None,
        };
        let known = lock(seen).get(&key).cloned();
        let parse = || self.read(object, cancel).and_then(|bytes| Manifest::parse(&bytes, &object.location));
        let describe = |Manifest { time, metrics, best_by, files, .. }| {
            let bytes = files.iter().fold(object.size, |sum: u64, file| sum.saturating_add(file.size));
            (Summary { time, metrics, best_by, bytes, ..blank.clone() }, files)
        };
        let (summary, files) = match known.map_or_else(|| parse().map(describe), Ok) {
            Ok(described) => lock(seen).entry(key).or_insert(described).clone(),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) if error.kind() == ErrorKind::Data => {
                return Ok(Some(Summary { problem: Some(error.to_string()), ..blank }));
            }
            Err(error) => return Err(error),
        };
        let lost =
            files.iter().find(|file| save.files.get(&file.name).is_none_or(|found| found.size != file.size));
        let problem = lost.map(|file| {
            format!(
                "{}: it is missing, or has not the size that the manifest lists",
                save.folder.child(file.name.as_bytes())
            )
        });
        Ok(Some(Summary { problem, ..summary }))
    }

    /// Every committed checkpoint, in order. No tensor is read, so damage within one does not show.
    pub fn list(&self, cancel: &Cancel) -> Result<Vec<Summary>> {
        let mut all: Vec<_> = self.scan(cancel)?.into_iter().filter_map(|save| save.summary).rev().collect();
        // A step is there twice only after a kill, until the next save.
        all.sort_by_key(|summary| (summary.step, summary.problem.is_some()));
        all.dedup_by_key(|summary| summary.step);
        Ok(all)
    }
}
