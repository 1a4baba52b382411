//! A list of indexed shards, seen as one run of samples.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{OnceLock, mpsc};

use feedline_store::{Cancel, Error, ErrorKind, Location, Object, Result, StorageOptions, Store, Wanted};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::index::{Digest, Index, Indexer, Record, SIDECAR_SUFFIX, write_sidecar};

const TAR_FILES: Wanted =
    Wanted { endings: &[".tar", ".tar.gz", ".tgz", ".tar.zst", ".tzst"], never: SIDECAR_SUFFIX };
/// Scans mostly wait for storage, so there may be more of them than cores.
const SCANS: usize = 16;

#[derive(Clone, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    pub storage: StorageOptions,
    /// Show a bar while shards are scanned, if standard error is a terminal.
    pub progress: bool,
    pub cancel: Cancel,
}

pub(crate) struct Shard {
    pub location: Location,
    /// What is read: the shard itself, or what it was unpacked to.
    pub data: Object,
    pub index: Index,
    pub index_path: PathBuf,
}

/// What a shard holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ShardInfo {
    pub url: String,
    pub samples: u64,
    /// Files that belong to no sample.
    pub ignored: u64,
    pub warnings: Vec<String>,
}

impl Shard {
    pub fn info(&self) -> ShardInfo {
        let summary = &self.index.summary;
        let warnings =
            summary.warnings.iter().map(|warning| format!("{}: {warning}", self.location)).collect();
        ShardInfo { url: self.location.url(), samples: summary.samples, ignored: summary.ignored, warnings }
    }
}

pub(crate) struct Shards {
    pub store: Store,
    /// As they were given, without what the environment added.
    pub options: StorageOptions,
    pub list: Vec<Shard>,
    /// Each shard's first sample, and then the total.
    starts: Vec<u64>,
    pub bytes: u64,
    pub digest: u64,
    pub cache_warning: Option<String>,
}

impl Shards {
    /// With `afresh` they are scanned, whatever indexes exist.
    pub fn open(sources: &[impl AsRef<str>], options: &OpenOptions, afresh: bool) -> Result<Self> {
        if sources.is_empty() {
            return Err(ErrorKind::Argument.error("the list of sources is empty. Name at least one shard"));
        }
        let sources: Vec<String> = sources.iter().map(|source| source.as_ref().to_owned()).collect();
        let store = Store::new(&options.storage);
        let objects = store.resolve(&sources, &TAR_FILES, &options.cancel)?;
        Self::index(store, &objects, options, afresh)
    }

    pub fn reopen(locations: &[Location], options: &OpenOptions) -> Result<Self> {
        let store = Store::new(&options.storage);
        let objects = store.stat_all(locations, &options.cancel)?;
        Self::index(store, &objects, options, false)
    }

    fn index(store: Store, objects: &[Object], options: &OpenOptions, afresh: bool) -> Result<Self> {
        let cancel = options.cancel.child();
        let mut indexer = Indexer::new(&store, &cancel);
        indexer.afresh = afresh;
        let slots: Vec<OnceLock<Shard>> = objects.iter().map(|_| OnceLock::new()).collect();
        let missing =
            || objects.iter().zip(&slots).filter(|(_, slot)| slot.get().is_none()).collect::<Vec<_>>();
        let fill = |open: &(dyn Fn(&Object) -> Result<Option<Shard>> + Sync)| {
            in_parallel(&missing(), &cancel, |(object, slot)| {
                if let Some(shard) = open(object)? {
                    slot.get_or_init(|| shard);
                }
                Ok(())
            })
        };

        fill(&|object| indexer.cached(object))?;
        indexer.scans = missing().len().clamp(1, SCANS);
        if options.progress && !missing().is_empty() {
            let style = ProgressStyle::with_template("indexing {wide_bar} {bytes}/{total_bytes}, {eta} left");
            indexer.progress = ProgressBar::new(missing().iter().map(|(object, _)| object.size).sum())
                .with_style(style.expect("the template is valid"))
                .with_finish(ProgressFinish::AndClear);
        }
        // Ranks on one machine first take the shards that no other has begun, and only then wait.
        fill(&|object| indexer.open(object, false))?;
        fill(&|object| indexer.open(object, true))?;

        let cache_warning = indexer.warning.into_inner();
        let list: Vec<Shard> =
            slots.into_iter().map(|slot| slot.into_inner().expect("waiting always gives a shard")).collect();
        let summaries = || list.iter().map(|shard| &shard.index.summary);
        let mut starts = vec![0];
        summaries().for_each(|summary| starts.push(starts[starts.len() - 1] + summary.samples));
        let bytes = summaries().map(|summary| summary.bytes).sum();
        let digest = summaries().fold(Digest::EMPTY, |digest, summary| digest.then(summary.digest)).sum;
        Ok(Self { store, options: options.storage.clone(), list, starts, bytes, digest, cache_warning })
    }

    pub fn len(&self) -> u64 {
        self.starts[self.list.len()]
    }

    /// The number of the shard that holds `sample`.
    pub fn shard_of(&self, sample: u64) -> usize {
        self.starts.partition_point(|&start| start <= sample) - 1
    }

    /// Overwrites `record` with that of `sample`, and gives its shard's number.
    pub fn locate(&self, sample: u64, record: &mut Record) -> usize {
        let shard = self.shard_of(sample);
        self.list[shard].index.read(sample - self.starts[shard], record);
        shard
    }
}

/// Scans the shards afresh and puts each one's index beside it, so that no reader has to scan it.
pub fn write_indexes(sources: &[impl AsRef<str>], options: &OpenOptions) -> Result<Vec<ShardInfo>> {
    let shards = Shards::open(sources, options, true)?;
    let cancel = options.cancel.child();
    // A compressed shard has to be unpacked on each machine anyway, and is indexed then.
    let plain: Vec<_> = shards.list.iter().filter(|shard| shard.data.location == shard.location).collect();
    in_parallel(&plain, &cancel, |shard| {
        write_sidecar(&shards.store, &shard.location, &shard.index, &cancel)
    })?;
    Ok(shards.list.iter().map(Shard::info).collect())
}

/// Does `work` on each item. The first error cancels the rest, and this thread stays free to watch `cancel`.
fn in_parallel<T: Sync>(items: &[T], cancel: &Cancel, work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let (next, failure) = (AtomicUsize::new(0), OnceLock::new());
    let fail = |error: Error| {
        failure.get_or_init(|| error);
        cancel.cancel();
    };
    let drain = || {
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            cancel.check()?;
            work(item)?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        for running in std::iter::repeat_n(running, items.len().min(SCANS)) {
            let started =
                std::thread::Builder::new().name("feedline-index".into()).spawn_scoped(scope, || {
                    let _running = running;
                    Error::catching(drain).unwrap_or_else(fail);
                });
            if let Err(error) = started {
                fail(ErrorKind::Storage.error(format!("a thread did not start: {error}")));
            }
        }
        while ended.recv_timeout(Cancel::INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
            cancel.check().unwrap_or_else(fail);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}
