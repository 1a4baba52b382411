//! Tars that are opened from a manifest. Each one's index is fetched when it is first needed, and may be dropped later.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use feedline_core::{Cancel, DecodeError, ErrorKind, PerProcess, Result, map_in_parallel};
use feedline_store::{Location, Object, Store};

use super::container::{EMPTY_ADVICE, Tar, checked_content, inline_content};
use super::index::Index;
use super::indexer::{Indexer, MAX_READ_BYTES, Settings};
use super::manifest::{Listed, Manifest, Traits};
use crate::container::Container;
use crate::content::Content;
use crate::context::Context;
use crate::digest::{Digest, TAR_BLOCK};
use crate::names::{Ignored, SIDECAR_SUFFIX};
use crate::record::{Member, Record};
use crate::shard::{Name, Shard};

/// The oldest index is dropped when there are more than both of these. The number covers the blocks that a rank has open.
const MOST_LOADED: usize = 1024;
const MOST_LOADED_BYTES: u64 = 128 << 20;
/// A walk through the shards in order fetches so many indexes at a time.
const READ_AHEAD: usize = 16;
const REMEDY: &str = "Run `feedline index` on its folder, and open the dataset again";

/// A shard to open: its manifest, its position there, and its file.
pub(crate) struct Wanted {
    pub manifest: Arc<Manifest>,
    pub position: usize,
    pub location: Location,
    /// Whether the store has just confirmed the version that the manifest lists.
    pub is_confirmed: bool,
}

struct Slot {
    manifest: Arc<Manifest>,
    position: usize,
    /// The file as the manifest lists it.
    listed: Object,
    is_confirmed: bool,
    /// The file as it was found, which in a copy of the folder has another version.
    found: OnceLock<Box<Object>>,
    /// The index, if the dataset's are so few that none is ever dropped.
    kept: OnceLock<Box<Index>>,
}

#[derive(Default)]
struct Loaded {
    indexes: HashMap<usize, Index>,
    oldest_first: VecDeque<usize>,
    bytes: u64,
}

/// The indexes of one dataset.
struct Indexes {
    store: Store,
    settings: Settings,
    slots: Vec<Slot>,
    keeps_all: bool,
    loaded: PerProcess<RwLock<Loaded>>,
    /// The shard after those that were last fetched.
    next: AtomicUsize,
}

pub(super) struct LazyTar {
    all: Arc<Indexes>,
    number: usize,
}

impl Slot {
    fn facts(&self) -> &Listed {
        &self.manifest.shards[self.position]
    }

    fn traits(&self) -> &Traits {
        &self.manifest.traits[self.facts().traits]
    }
}

pub(crate) fn open_lazily(store: &Store, wanted: Vec<Wanted>) -> Result<Vec<Shard>> {
    let slot = |Wanted { manifest, position, location, is_confirmed }| {
        let (size, version) = manifest.shards[position].file.clone();
        let listed = Object { location, size, version, modified: None };
        Slot { manifest, position, listed, is_confirmed, found: OnceLock::new(), kept: OnceLock::new() }
    };
    let slots: Vec<_> = wanted.into_iter().map(slot).collect();
    let all = Arc::new(Indexes {
        store: store.uncached_copy(),
        settings: Settings::new()?,
        keeps_all: slots.iter().fold(0, |sum, slot| slot.facts().index.0.saturating_add(sum))
            <= MAX_READ_BYTES,
        slots,
        loaded: PerProcess::new(),
        next: usize::MAX.into(),
    });
    let shard = |(number, slot): (usize, &Slot)| {
        let (&Listed { bytes, digest: (sum, power), .. }, traits) = (slot.facts(), slot.traits());
        // Classes are numbered by the first shard that names them, so a long list need not be copied into each.
        let is_first = number == 0 || !std::ptr::eq(all.slots[number - 1].traits(), traits);
        Shard {
            bytes,
            digest: Digest { sum, power },
            names: traits.names.iter().cloned().map(Name::new).collect(),
            classes: traits
                .note
                .as_ref()
                .filter(|_| is_first)
                .map(|note| note.classes.clone())
                .unwrap_or_default(),
            ignored: Ignored { count: traits.ignored, names: traits.ignored_names.clone() },
            warnings: traits.warnings.clone(),
            keys_are_paths: true,
            empty_advice: Some(EMPTY_ADVICE),
            ..Shard::unmeasured(&slot.listed.location, "tar", LazyTar { all: all.clone(), number })
        }
    };
    Ok(all.slots.iter().enumerate().map(shard).collect())
}

impl Indexes {
    /// Calls `work` with the index of shard `number`, if that is loaded.
    #[inline]
    fn with<T>(&self, number: usize, work: impl FnOnce(&Index) -> T) -> Option<T> {
        if self.keeps_all {
            return self.slots[number].kept.get().map(|index| work(index));
        }
        let loaded = self.loaded.get_or(RwLock::default).read().unwrap_or_else(PoisonError::into_inner);
        loaded.indexes.get(&number).map(work)
    }

    /// Gets an index as opening would have, and checks it against the manifest.
    fn fetch(&self, slot: &Slot, cancel: &Cancel) -> Result<Index> {
        let (facts, location) = (slot.facts(), &slot.listed.location);
        let changed = || {
            ErrorKind::Storage
                .at(location, format!("it has changed since the manifest was written. {REMEDY}"))
        };
        let object = match slot.found.get() {
            Some(found) => Object::clone(found),
            None if slot.is_confirmed => slot.listed.clone(),
            None => self.store.stat(location, cancel).map_err(|error| match error.kind() {
                ErrorKind::NotFound => {
                    error.reworded(format!("{location}: it is gone, but its manifest lists it. {REMEDY}"))
                }
                _ => error,
            })?,
        };
        (object.size == slot.listed.size).then_some(()).ok_or_else(changed)?;
        let (context, (size, version)) = (Context::plain(&self.store, cancel), facts.index.clone());
        let mut indexer = Indexer::new(&context, self.settings.clone());
        indexer.sidecar =
            Some(Object { location: location.with_suffix(SIDECAR_SUFFIX), size, version, modified: None });
        indexer.loaded_bytes = if self.keeps_all { 0 } else { MAX_READ_BYTES }.into();
        let opened = indexer
            .open_cached(&object)?
            .map_or_else(|| indexer.open(&object, true), |shard| Ok(Some(shard)));
        // Damage here is the shard's, and must not pass for a bad sample that may be skipped.
        let opened =
            opened.map_err(|error| if error.kind() == ErrorKind::Data { changed() } else { error })?;
        let is_listed = |Tar { index, data, .. }: &Tar| {
            (index.fingerprint(), index.summary.samples) == (facts.identity, facts.samples)
                && index.summary.names == slot.traits().names
                && data.location == *location
        };
        let tar = opened.and_then(Shard::into_container::<Tar>).filter(is_listed).ok_or_else(changed)?;
        let _ = slot.found.set(object.into());
        Ok(tar.index)
    }

    fn load(&self, number: usize, cancel: &Cancel) -> Result<()> {
        if self.with(number, |_| ()).is_some() {
            return Ok(());
        }
        let index = self.fetch(&self.slots[number], cancel)?;
        if self.keeps_all {
            let _ = self.slots[number].kept.set(index.into());
            return Ok(());
        }
        let mut loaded = self.loaded.get_or(RwLock::default).write().unwrap_or_else(PoisonError::into_inner);
        while loaded.indexes.len() >= MOST_LOADED
            && loaded.bytes > MOST_LOADED_BYTES
            && let Some(oldest) = loaded.oldest_first.pop_front()
        {
            loaded.bytes -= loaded.indexes.remove(&oldest).map_or(0, |index| index.stored_len());
        }
        if !loaded.indexes.contains_key(&number) {
            loaded.bytes += index.stored_len();
            loaded.oldest_first.push_back(number);
            loaded.indexes.insert(number, index);
        }
        Ok(())
    }

    /// Loads the index of shard `number`, and those after it too if the shards are being walked in order.
    fn load_from(&self, number: usize, cancel: &Cancel) -> Result<()> {
        if self.next.swap(number + 1, Relaxed) == number {
            let ahead: Vec<_> = (number..self.slots.len()).take(READ_AHEAD).collect();
            self.next.store(number + ahead.len(), Relaxed);
            // A failure is reported when that shard's turn comes.
            map_in_parallel(&ahead, cancel, |&number| Ok(self.load(number, cancel).is_ok()))?;
        }
        self.load(number, cancel)
    }
}

impl LazyTar {
    fn slot(&self) -> &Slot {
        &self.all.slots[self.number]
    }

    pub fn traits(&self) -> &Traits {
        self.slot().traits()
    }
}

impl Container for LazyTar {
    fn plain_after(&self) -> Option<u64> {
        Some(TAR_BLOCK)
    }

    fn samples(&self) -> u64 {
        self.slot().facts().samples
    }

    fn locate(&self, sample: u64, record: &mut Record) {
        self.try_locate(sample, record, &Cancel::default()).expect("the caller has loaded the index");
    }

    fn try_locate(&self, sample: u64, record: &mut Record, cancel: &Cancel) -> Result<()> {
        while self.all.with(self.number, |index| index.read(sample, record)).is_none() {
            self.all.load_from(self.number, cancel)?;
        }
        Ok(())
    }

    fn is_loaded(&self) -> bool {
        self.all.with(self.number, |_| ()).is_some()
    }

    fn load(&self, cancel: &Cancel) -> Result<()> {
        self.all.load(self.number, cancel)
    }

    fn object(&self) -> Option<&Object> {
        Some(self.slot().found.get().map_or(&self.slot().listed, Box::as_ref))
    }

    fn content<'a>(
        &'a self,
        member: &Member,
        stored: &'a [u8],
        _scratch: &'a mut Vec<u8>,
        _limit: u64,
    ) -> Result<Content<'a>, DecodeError> {
        let place = &self.slot().listed.location;
        checked_content(member, stored)
            .map_err(|problem| ErrorKind::Storage.at(place, format!("{problem}. {REMEDY}")).into())
    }

    fn peek<'a>(&self, member: &'a Member) -> Option<&'a [u8]> {
        inline_content(member)
    }

    fn has_exact_names(&self) -> bool {
        true
    }
}
