//! Reads a small local dataset of tiny samples straight through, and keeps their contents for one pass.
//!
//! Such data is fully shuffled, and a system call for each sample would cost several times its decoding. Headers and
//! padding, which are most of its bytes, are checked and not kept.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use feedline_core::{Buffer, Cancel};
use feedline_formats::{Member, Record, Shard};
use feedline_store::Object;

use crate::dataset::Part;
use crate::read::{ENTRY_PREFIX, MemberReader, MemoryBudget, Preloaded, Reservation};

/// The largest mean size of a sample as it is stored, and of the content that the fields read of it.
const TINY_SAMPLE: u64 = 4 << 10;
const TINY_CONTENT: u64 = 1 << 10;
/// The samples that are looked up to estimate the latter.
const PROBES: u64 = 16;
/// With fewer samples, the calls that are saved would take a few milliseconds at most.
const FEWEST_SAMPLES: u64 = 4096;
/// The most that is read at once. It fits in the processor's cache. A larger member is not preloaded.
const WINDOW: u64 = 64 << 10;

pub(crate) struct Preload {
    /// The number of samples in a run.
    run_len: u64,
    /// Each run is read by the first thread that needs it. `None` means that there was no room for it.
    runs: Vec<OnceLock<Option<Run>>>,
    budget: Arc<MemoryBudget>,
}

/// The contents of neighbouring samples.
struct Run {
    /// Where each sample starts in `bytes`, and where the last one ends.
    starts: Vec<usize>,
    bytes: Buffer,
    _reservation: Reservation,
}

/// A member to read, and the offset of its entry in the run.
struct Wanted {
    shard: usize,
    range: Range<u64>,
    member: Member,
    offset: usize,
}

impl Preload {
    /// `None` unless preloading pays for a fully shuffled `part`, of which a pass will decode `draws` samples.
    pub fn of(part: &Part, draws: u64, budget: &Arc<MemoryBudget>) -> Option<Self> {
        let (extent, mut record) = (part.extent(), Record::default());
        let is_local = |shard: &Shard| {
            shard.container.object().is_some_and(Object::is_local) && !shard.container.is_table()
        };
        let content_bytes = |probe| {
            // The files are local, so there is no wait to cancel. An error comes again when the sample is read.
            let located = part.locate(probe * part.len() / PROBES, &mut record, &Cancel::default());
            let Ok(shard) = located else { return u64::MAX };
            part.selected(&record, shard).fold(0, |sum: u64, member| sum.saturating_add(member.size))
        };
        let pays = extent.is_small()
            && extent.samples >= FEWEST_SAMPLES
            && extent.sample_bytes() <= TINY_SAMPLE
            && 2 * draws.min(part.len()) > part.shards.len()
            && part.shards.list.iter().all(is_local)
            && (0..PROBES).map(content_bytes).fold(0, u64::saturating_add) <= PROBES * TINY_CONTENT;
        let run_len = extent.samples_per_request();
        pays.then(|| Self {
            run_len,
            runs: (0..part.len().div_ceil(run_len)).map(|_| OnceLock::new()).collect(),
            budget: budget.clone(),
        })
    }

    /// The samples of each run, in order.
    pub fn runs(&self, part: &Part) -> impl Iterator<Item = Range<u64>> {
        (0..self.runs.len()).map(|number| self.samples(part, number))
    }

    fn samples(&self, part: &Part, run: usize) -> Range<u64> {
        run as u64 * self.run_len..((run as u64 + 1) * self.run_len).min(part.len())
    }

    /// What is kept of `sample`. Its run is read now if it has not been yet.
    #[inline]
    pub fn get(&self, part: &Part, sample: u64, reader: &mut MemberReader) -> Preloaded<'_> {
        let number = (sample / self.run_len) as usize;
        let run = self.runs[number].get_or_init(|| self.load(part, self.samples(part, number), reader));
        run.as_ref().map(|run| run.sample(sample % self.run_len)).unwrap_or_default()
    }

    /// Starts loading `sample` into the processor's cache, if its run has been read.
    #[inline]
    pub fn prefetch(&self, sample: u64) {
        if let Some(Some(run)) = self.runs[(sample / self.run_len) as usize].get() {
            run.sample(sample % self.run_len).prefetch();
        }
    }

    /// Leaves out whatever fails, so that an error comes when its sample is due.
    #[cold]
    fn load(&self, part: &Part, samples: Range<u64>, reader: &mut MemberReader) -> Option<Run> {
        let Layout { starts, heads, head_ends, wanted } = Layout::of(part, samples)?;
        let _reservation = self.budget.reserve(*starts.last()? as u64)?;
        let mut bytes = Buffer::populated(*starts.last()?).ok()?;
        for (&start, ends) in starts.iter().zip(head_ends.windows(2)) {
            bytes[start..][..ends[1] - ends[0]].copy_from_slice(&heads[ends[0]..ends[1]]);
        }
        let mut rest = &wanted[..];
        while let Some(first) = rest.first() {
            let is_near =
                |one: &&Wanted| one.shard == first.shard && one.range.end <= first.range.start + WINDOW;
            let near = rest.split_off(..rest.iter().take_while(is_near).count())?;
            let range = first.range.start..near.iter().map(|one| one.range.end).max()?;
            let mut window = reader.read_window(&part.shards, first.shard, range).ok()?;
            for Wanted { member, offset, .. } in near {
                let out = &mut bytes[*offset..][..ENTRY_PREFIX + member.size as usize];
                Preloaded::write_entry(out, member, window.content(member));
            }
        }
        Some(Run { starts, bytes, _reservation })
    }
}

impl Run {
    #[inline]
    fn sample(&self, at: u64) -> Preloaded<'_> {
        Preloaded(&self.bytes[self.starts[at as usize]..self.starts[at as usize + 1]])
    }
}

/// All of a run that is known from the index.
struct Layout {
    starts: Vec<usize>,
    /// The samples' heads, and the offsets between them.
    heads: Vec<u8>,
    head_ends: Vec<usize>,
    /// In the order of their storage.
    wanted: Vec<Wanted>,
}

impl Layout {
    fn of(part: &Part, samples: Range<u64>) -> Option<Self> {
        let mut wanted =
            Vec::<Wanted>::with_capacity((samples.end - samples.start) as usize * part.fields.len());
        let (mut record, mut starts, mut heads, mut head_ends) =
            (Record::default(), vec![0], Vec::new(), vec![0]);
        let mut entry_bytes = 0;
        for sample in samples {
            let (shard, first) = (part.locate(sample, &mut record, &Cancel::default()).ok()?, wanted.len());
            Preloaded::write_head(&mut heads, shard, &record);
            for &member in part.selected(&record, shard) {
                let is_new = wanted[first..].iter().all(|one| one.member.name != member.name);
                let is_small = |range: &Range<u64>| (range.end - range.start).max(member.size) <= WINDOW;
                if let Some(range) =
                    member.range().filter(|range| is_new && !member.is_in_unit() && is_small(range))
                {
                    wanted.push(Wanted { shard, range, member, offset: heads.len() + entry_bytes });
                    entry_bytes += ENTRY_PREFIX + member.size as usize;
                }
            }
            // Sorting each sample's few members mostly leaves nothing for the sort below to do.
            wanted[first..].sort_unstable_by_key(|one| one.range.start);
            starts.push(heads.len() + entry_bytes);
            head_ends.push(heads.len());
        }
        wanted.sort_unstable_by_key(|one| (one.shard, one.range.start));
        Some(Self { starts, heads, head_ends, wanted })
    }
}
