//! Opens a [`Run`], and reads and writes the small files in it.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use feedline_core::{Cancel, Error, ErrorKind, Limit, PerProcess, Result};
use feedline_store::{FileReader, FileWriter, Location, Object, StorageOptions, Store};

use super::layout::{FolderNames, LINEAGE, PLAN, Plan, SaveFolder, committed_steps, folder_name};
use super::lineage;
use crate::manifest::{Manifest, Summary, TensorFile};
use crate::memory;

/// Parsing a JSON file and handing it to the caller takes up to this many times its size in memory.
pub(super) const JSON_GROWTH: u64 = 4;

/// A folder of checkpoints, on disk or in a bucket.
pub struct Run {
    pub(super) store: Arc<Store>,
    pub(super) root: Location,
    /// The process that opened it. A forked child that saves through this value is of the same job.
    pub(super) opened_by: u32,
    /// Manifests and lineage records never change, so each is read only once.
    pub(super) parsed: PerProcess<Mutex<ParsedFiles>>,
}

/// The contents of files that have been read, by location and version.
#[derive(Default)]
pub(super) struct ParsedFiles {
    pub manifests: HashMap<(Location, String), (Summary, Vec<TensorFile>)>,
    pub lineage_records: HashMap<(Location, String), Arc<FolderNames>>,
}

impl Run {
    pub fn new(url: &str, options: &StorageOptions) -> Result<Self> {
        let (store, root) = (Arc::new(Store::new(options)), Location::parse(url)?.child(b""));
        if root.is_web() {
            return Err(ErrorKind::Argument
                .at(&root, "a web server cannot be listed or written. Name a local folder or a bucket"));
        }
        // This reports missing credentials now instead of at the first save.
        store.full_name(&root)?;
        Ok(Self { store, root, opened_by: std::process::id(), parsed: PerProcess::new() })
    }

    pub fn url(&self) -> String {
        self.root.url()
    }

    pub(super) fn read(&self, object: &Object, cancel: &Cancel) -> Result<Vec<u8>> {
        let limit = Limit::INFLATED_BYTES.get()?;
        if object.size > limit {
            return Err(ErrorKind::Data
                .at(&object.location, format!("its size is {}", Limit::INFLATED_BYTES.exceeded(limit))));
        }
        memory::check(object.size.saturating_mul(JSON_GROWTH), format_args!("reading {}", object.location))?;
        let mut bytes = vec![0; object.size as usize];
        FileReader::new(self.store.clone(), object.clone())?.read_at(0, &mut bytes, cancel).map(|_| bytes)
    }

    pub(super) fn read_manifest(&self, object: &Object, cancel: &Cancel) -> Result<Manifest> {
        Manifest::parse(&self.read(object, cancel)?, &object.location)
    }

    /// Returns `None` if the plan is missing or damaged.
    pub(super) fn read_plan(&self, save: &SaveFolder, cancel: &Cancel) -> Result<Option<Plan>> {
        let bytes = save.files.get(PLAN).map(|plan| self.read(plan, cancel)).transpose()?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    pub(super) fn write(&self, target: Location, bytes: &[u8], cancel: &Cancel) -> Result<()> {
        let mut writer = FileWriter::new(&self.store, target)?;
        writer.write(bytes, cancel).and_then(|()| writer.commit(cancel)).map(drop)
    }

    pub(super) fn write_lineage(
        &self,
        folder: &Location,
        abandoned: FolderNames,
        cancel: &Cancel,
    ) -> Result<()> {
        self.write(folder.child(LINEAGE.as_bytes()), &lineage::record_bytes(abandoned), cancel)
    }

    /// Names a fresh folder for `step`, with a serial number above those of all `saves`.
    pub(super) fn new_folder(&self, step: u64, saves: &[SaveFolder]) -> Location {
        let serial = saves.iter().map(|save| save.serial.saturating_add(1)).max().unwrap_or(0);
        let name = folder_name(step, serial, RandomState::new().hash_one(step) as u32);
        self.root.child(format!("{name}/").as_bytes())
    }

    pub(super) fn no_such_step(&self, step: u64, saves: &[SaveFolder], remedy: &str) -> Error {
        ErrorKind::NotFound
            .at(&self.root, format!("it has no step {step}, only {:?}. {remedy}", committed_steps(saves)))
    }
}
