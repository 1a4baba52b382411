//! A folder of checkpoints.
//!
//! Each save has a fresh folder: its plan is written first, its manifest last, and nothing is removed until
//! then. That takes neither a rename nor a conditional write, which not every store has.

mod compare;
mod foreign;
mod history;
mod line;
mod load;
mod remove;
mod save;

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use feedline_core::{Cancel, Error, ErrorKind, Limit, Result, lock, map_in_parallel};
use feedline_store::{FileReader, FileWriter, Location, Object, PerProcess, StorageOptions, Store};

use crate::manifest::{Manifest, Summary, TensorFile};
use crate::memory;
use crate::run::line::Names;

pub use self::foreign::Foreign;
pub(super) use self::history::History;
pub use self::load::{Loaded, Which};
pub use self::save::Snapshot;

const PLAN: &str = "plan.json";
const MANIFEST: &str = "manifest.json";
const LINE: &str = "line.json";
/// Parsed, and then handed to the caller, a JSON file is in memory up to so many times.
const JSON_GROWTH: u64 = 4;
/// Times to start again because a job that is still saving has changed the folder.
const MOST_RESTARTS: u32 = 20;

pub struct Run {
    store: Arc<Store>,
    root: Location,
    /// Manifests and records of the line never change, so each is read once.
    seen: PerProcess<Mutex<Seen>>,
}

/// By a file's location and version.
#[derive(Default)]
struct Seen {
    manifests: HashMap<(Location, String), (Summary, Vec<TensorFile>)>,
    lines: HashMap<(Location, String), Arc<Names>>,
}

/// One save's folder, as it is now.
#[derive(Clone)]
struct Save {
    step: u64,
    /// Higher than that of any save that had begun before it.
    serial: u64,
    name: String,
    folder: Location,
    files: BTreeMap<String, Object>,
    /// None until it has been committed.
    summary: Option<Summary>,
    /// What its record of the line names, if it has one that is in force.
    abandons: Option<Arc<Names>>,
}

fn folder_name(step: u64, serial: u64, chance: u32) -> String {
    format!("step-{step:08}-{serial}-{chance:08x}")
}

fn parse_folder_name(name: &[u8]) -> Option<(u64, u64)> {
    let name = str::from_utf8(name).ok()?.strip_suffix('/')?;
    let mut parts = name.strip_prefix("step-")?.split('-');
    let (step, serial) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    (folder_name(step, serial, u32::from_str_radix(parts.next()?, 16).ok()?) == name)
        .then_some((step, serial))
}

fn tensor_file_name(number: usize) -> String {
    format!("tensors-{number:03}.safetensors")
}

fn is_tensor_file_name(name: &str) -> bool {
    let number = name.strip_prefix("tensors-").and_then(|rest| rest.split('.').next()?.parse().ok());
    number.is_some_and(|number| tensor_file_name(number) == name)
}

impl Save {
    fn is_abandoned(&self) -> bool {
        self.summary.as_ref().is_some_and(|summary| summary.abandoned)
    }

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
        memory::check(object.size.saturating_mul(JSON_GROWTH), format_args!("reading {}", object.location))?;
        let mut bytes = vec![0; object.size as usize];
        FileReader::new(self.store.clone(), object.clone())?.read_at(0, &mut bytes, cancel).map(|_| bytes)
    }

    fn put(&self, target: Location, bytes: &[u8], cancel: &Cancel) -> Result<()> {
        let mut writer = FileWriter::new(&self.store, target)?;
        writer.write(bytes, cancel).and_then(|()| writer.commit(cancel)).map(drop)
    }

    /// A folder that comes after all of `saves`.
    fn new_folder(&self, step: u64, saves: &[Save]) -> Location {
        let serial = saves.iter().map(|save| save.serial.saturating_add(1)).max().unwrap_or(0);
        let name = folder_name(step, serial, RandomState::new().hash_one(step) as u32);
        self.root.child(format!("{name}/").as_bytes())
    }

    /// Every save as far as the name of its folder tells, in no particular order.
    fn folders(&self, cancel: &Cancel) -> Result<Vec<Save>> {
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
        let save = |name: &Vec<u8>| {
            let ((step, serial), folder) = (parse_folder_name(name)?, self.root.child(name));
            let name = String::from_utf8_lossy(name).trim_end_matches('/').into();
            Some(Save { step, serial, name, folder, files: BTreeMap::new(), summary: None, abandons: None })
        };
        Ok(folders.iter().filter_map(save).collect())
    }

    fn list_files(&self, save: &mut Save, cancel: &Cancel) -> Result<()> {
        let listed = match self.store.list(&save.folder, cancel) {
            // It has been pruned this moment.
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listing => listing?.files,
        };
        let files = listed.iter().filter_map(|file| {
            Some((String::from_utf8(file.path.clone()).ok()?, file.object(&save.folder).ok()?))
        });
        save.files = files.collect();
        Ok(())
    }

    /// Every save, in the order of their steps and then of their beginnings.
    fn scan(&self, cancel: &Cancel) -> Result<Vec<Save>> {
        let mut saves = map_in_parallel(&self.folders(cancel)?, cancel, |save| {
            let mut save = save.clone();
            self.list_files(&mut save, cancel)?;
            save.summary = self.summarise(&save, cancel)?;
            self.note_line(&mut save, cancel).map(|()| save)
        })?;
        saves.sort_by(|a, b| (a.step, a.serial, &a.name).cmp(&(b.step, b.serial, &b.name)));
        let abandoned = line::abandoned(&saves, u64::MAX);
        for save in saves.iter_mut().filter(|save| abandoned.contains(&save.name)) {
            save.summary.iter_mut().for_each(|summary| summary.abandoned = true);
        }
        Ok(saves)
    }

    /// As [`Self::scan`], beside a job that may be saving.
    ///
    /// If that job commits one checkpoint and prunes the last during a scan, the scan sees neither, and would take
    /// an abandoned one for the latest. It then ends in folders without a manifest, and the next scan differs.
    fn scan_settled(&self, cancel: &Cancel) -> Result<Vec<Save>> {
        let mut saves = self.scan(cancel)?;
        let outline = |saves: &[Save]| -> Vec<_> {
            saves.iter().map(|save| (save.name.clone(), save.summary.is_some())).collect()
        };
        for _ in 0..MOST_RESTARTS {
            if saves.iter().max_by_key(|save| save.serial).is_none_or(|newest| newest.summary.is_some()) {
                break;
            }
            let before = std::mem::replace(&mut saves, self.scan(cancel)?);
            if outline(&before) == outline(&saves) {
                break;
            }
        }
        Ok(saves)
    }

    /// A save's record of the line comes into force with its manifest.
    fn note_line(&self, save: &mut Save, cancel: &Cancel) -> Result<()> {
        let Some(object) = save.files.get(LINE).filter(|_| save.summary.is_some() || save.is_record_only())
        else {
            return Ok(());
        };
        let (seen, key) =
            (self.seen.get_or(Mutex::default), (object.location.clone(), object.version.clone()));
        let known = lock(seen).lines.get(&key).cloned();
        match (known.map_or_else(|| self.read_line(object, cancel).map(Arc::new), Ok), &mut save.summary) {
            (Ok(names), _) => save.abandons = Some(lock(seen).lines.entry(key).or_insert(names).clone()),
            // It has been pruned this moment.
            (Err(error), summary) if error.kind() == ErrorKind::NotFound => *summary = None,
            (Err(error), Some(summary)) if error.kind() == ErrorKind::Data => {
                summary.problem.get_or_insert(error.to_string());
            }
            (Err(error), None) if error.kind() == ErrorKind::Data => {
                let remedy = "Remove it, and then delete the steps that were abandoned";
                return Err(error.reworded(format!("{error}. {remedy}")));
            }
            (Err(error), _) => return Err(error),
        }
        Ok(())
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
            abandoned: false,
            best_by: None,
        };
        let known = lock(seen).manifests.get(&key).cloned();
        let parse = || self.read(object, cancel).and_then(|bytes| Manifest::parse(&bytes, &object.location));
        let describe = |Manifest { time, metrics, best_by, files, .. }| {
            let bytes = files.iter().fold(object.size, |sum: u64, file| sum.saturating_add(file.size));
            (Summary { time, metrics, best_by, bytes, ..blank.clone() }, files)
        };
        let (summary, files) = match known.map_or_else(|| parse().map(describe), Ok) {
            Ok(described) => lock(seen).manifests.entry(key).or_insert(described).clone(),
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
        let saves = self.scan_settled(cancel)?;
        let mut all: Vec<_> = saves.into_iter().filter_map(|save| save.summary).rev().collect();
        // A step is there twice only after a kill, until the next save, or if one of the two is damaged.
        all.sort_by_key(|summary| (summary.step, summary.abandoned, summary.problem.is_some()));
        all.dedup_by_key(|summary| summary.step);
        Ok(all)
    }

    fn no_such_step(&self, step: u64, saves: &[Save], remedy: &str) -> Error {
        ErrorKind::NotFound
            .at(&self.root, format!("it has no step {step}, only {:?}. {remedy}", steps(saves)))
    }
}

/// Those of the committed ones, each once.
fn steps(saves: &[Save]) -> Vec<u64> {
    let mut steps: Vec<_> =
        saves.iter().filter(|save| save.summary.is_some()).map(|save| save.step).collect();
    steps.dedup();
    steps
}
