//! Reads some members of every sample, on many threads, and keeps the result in the cache.

use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use feedline_core::{Cancel, ErrorKind, IO_THREADS, Result, in_parallel, memory, progress};
use feedline_formats::cache::Entry;
use feedline_formats::content::{Content, Number};
use feedline_formats::{ReadAs, Record, Selector};
use feedline_store::OpenFiles;
use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

use super::cells::Cells;
use crate::dataset::Part;
use crate::engine::fetch::Fetcher;
use crate::read::{Located, MemberReader, MemoryBudget, ReadContext, Request};

/// The names that stand for a sample's key and for its shard's URL, unless a member has them.
pub(super) const KEY: &str = "__key__";
const URL: &str = "__url__";
/// The most samples that a thread takes at a time.
const RUN: u64 = 2048;

/// A number that is worked out from a member's content, such as a picture's aspect ratio.
pub(crate) struct Measure<'a> {
    /// Tells its results from others in the cache.
    pub name: &'a str,
    /// `None` if the content is damaged.
    pub of: &'a (dyn Fn(Content) -> Option<f64> + Sync),
}

struct Scan<'a> {
    /// The samples, with fields that read the members.
    part: Part,
    selectors: &'a [Selector],
    /// If there is one, a cell is the measure of its member.
    measure: Option<&'a Measure<'a>>,
    fetcher: Fetcher,
    context: ReadContext,
    has_read: AtomicBool,
    /// Whether any value came from a list or a join rather than from a shard's files.
    has_inline: AtomicBool,
}

/// The cell of `member` for each sample of `part`. It is null for a sample that has none.
pub(super) fn read_column(part: &Part, member: &str, cancel: &Cancel) -> Result<Cells> {
    read_cached(part, &Selector::named(member, ReadAs::Bytes)?, None, cancel)
}

/// The number in `member` of each sample of `part`, or NaN if it has none.
pub(crate) fn read_numbers(part: &Part, member: &str, cancel: &Cancel) -> Result<Vec<f64>> {
    let cells = read_column(part, member, cancel)?;
    Ok(cells.iter().map(|cell| cell.number().map_or(f64::NAN, Number::to_f64)).collect())
}

/// The `measure` of what `selector` picks of each sample of `part`, or NaN if that is missing or damaged.
pub(crate) fn read_measures(
    part: &Part,
    selector: &Selector,
    measure: &Measure,
    cancel: &Cancel,
) -> Result<Vec<f64>> {
    let number = |cell: Content| Some(f64::from_le_bytes(cell.bytes().ok()?.try_into().ok()?));
    Ok(read_cached(part, selector, Some(measure), cancel)?
        .iter()
        .map(|cell| number(cell).unwrap_or(f64::NAN))
        .collect())
}

fn read_cached(
    part: &Part,
    selector: &Selector,
    measure: Option<&Measure>,
    cancel: &Cancel,
) -> Result<Cells> {
    let cached = cache_entry(part, selector, measure, cancel);
    let load =
        |(entry, version): &(Entry, u64)| entry.open::<u64>().filter(|(saved, _)| saved == version)?.1.read();
    if let Some(bytes) = cached.as_ref().and_then(load) {
        return Ok(Cells(bytes));
    }
    let scan = Scan { measure, ..Scan::new(part, std::slice::from_ref(selector), cancel)? };
    let cells = scan.run(cancel)?;
    if let Some((entry, version)) =
        cached.filter(|_| scan.has_read.into_inner() && !scan.has_inline.into_inner())
    {
        // Without the cache the next call only takes as long as this one.
        let _ = entry.save(&version, &[&cells.0]);
    }
    Ok(cells)
}

/// For each sample of `part`, a cell for each of `selectors`.
pub(super) fn read_rows(part: &Part, selectors: &[Selector], cancel: &Cancel) -> Result<Cells> {
    Scan::new(part, selectors, cancel)?.run(cancel)
}

/// Where the column is cached, and a hash of the versions of all the files that it is read from.
fn cache_entry(
    part: &Part,
    selector: &Selector,
    measure: Option<&Measure>,
    cancel: &Cancel,
) -> Option<(Entry, u64)> {
    let (name, versions) = stored_identity(part, selector, cancel)?;
    let entry = measure
        .map_or_else(|| Entry::new("column", &name), |measure| Entry::new("column", &(&name, measure.name)));
    Some((entry, versions))
}

/// A name for what `selector` reads of `part`, and a hash of the versions of its files. `None` if it is in no such files.
pub(crate) fn stored_identity<'a>(
    part: &'a Part,
    selector: &'a Selector,
    cancel: &Cancel,
) -> Option<(impl Serialize + use<'a>, u64)> {
    part.packed.is_none().then_some(())?;
    let (shards, mut record, mut versions) = (&part.shards, Record::default(), Xxh3::new());
    let first = &shards.list[(part.len() > 0).then(|| part.locate(0, &mut record, cancel))?.ok()?];
    let member = selector.select(&record, first).ok().and_then(<[_]>::first);
    let is_at_hand = |member| first.known(&record, member).is_some() || member.range().is_none();
    (!member.map_or(selector.reads(KEY) || selector.reads(URL), is_at_hand)).then_some(())?;
    shards.digest.hash(&mut versions);
    let mut add =
        |name: &[u8], version: &str| (!version.is_empty()).then(|| (name, version).hash(&mut versions));
    for shard in &shards.list {
        shard.container.object().map_or(Some(()), |object| add(shard.location.path(), &object.version))?;
    }
    for sample in
        (0..part.len()).take_while(|_| shards.list.iter().any(|shard| shard.container.object().is_none()))
    {
        let shard = &shards.list[part.locate(sample, &mut record, cancel).ok()?];
        let members = selector.select(&record, shard).unwrap_or_default().iter();
        members
            .filter_map(|member| shard.container.file(&record, member))
            .try_for_each(|file| add(file.location.path(), &file.version))?;
    }
    let name =
        (shards.store.full_name(&first.location).ok()?, &shards.selectors, selector, part.selection.digest());
    Some((name, versions.digest()))
}

impl<'a> Scan<'a> {
    fn new(part: &Part, selectors: &'a [Selector], cancel: &Cancel) -> Result<Self> {
        let mut part = part.clone();
        part.fields.selectors = selectors.to_vec();
        let fetcher = Fetcher::new(MemoryBudget::new(u64::MAX), Arc::default(), cancel.clone()).sparing();
        let context =
            ReadContext { files: Arc::new(OpenFiles::with_deferred_checks()), ..ReadContext::new()? };
        Ok(Self {
            part,
            selectors,
            measure: None,
            fetcher,
            context,
            has_read: false.into(),
            has_inline: false.into(),
        })
    }

    fn run(&self, cancel: &Cancel) -> Result<Cells> {
        let (len, shards) = (self.part.len(), &self.part.shards);
        let run_len = len.div_ceil(IO_THREADS as u64).clamp(1, RUN);
        let runs: Vec<_> = (0..len)
            .step_by(run_len as usize)
            .map(|first| (first..len.min(first + run_len), OnceLock::new()))
            .collect();
        let (cancel, bar) = (&cancel.child(), progress::samples(shards.options.progress, "reading", len));
        let reader = || Ok(MemberReader::new(&self.context, cancel));
        let read = |reader: &mut MemberReader, (samples, cells): &(std::ops::Range<u64>, OnceLock<Cells>)| {
            let _ = cells.set(self.read_run(reader, samples.clone(), cancel)?);
            bar.inc(run_len);
            Ok(())
        };
        match shards.has_callback() {
            true => runs.iter().try_for_each(|run| read(&mut reader()?, run))?,
            false => in_parallel(&runs, IO_THREADS, cancel, reader, read)?,
        }
        self.context.files.check_unchanged()?;
        let mut all = Vec::new();
        for Cells(bytes) in runs.into_iter().filter_map(|(_, cells)| cells.into_inner()) {
            memory::reserve(&mut all, bytes.len())
                .map_err(|problem| ErrorKind::Data.at(&shards.list[0].location, problem))?;
            all.extend(bytes);
        }
        Ok(Cells(all))
    }

    fn read_run(
        &self,
        reader: &mut MemberReader,
        samples: std::ops::Range<u64>,
        cancel: &Cancel,
    ) -> Result<Cells> {
        let (part, mut record, mut cells) = (&self.part, Record::default(), Cells::default());
        let is_key = |selector: &Selector| selector.reads(KEY) && !part.shards.list[0].has(KEY);
        let prefetched = samples.clone().take(if self.selectors.iter().all(is_key) { 0 } else { usize::MAX });
        let fetched = self.fetcher.start(part, prefetched, &self.context, true)?;
        let (keys, mut has_read, mut has_inline) =
            (self.selectors.iter().map(is_key).collect::<Vec<_>>(), false, false);
        for stored in samples.map(|sample| part.stored(sample)) {
            if !part.shards.list[0].container.object().is_some_and(|object| object.is_local()) {
                cancel.check()?;
            }
            let item = (part.shards.has_callback() && keys.contains(&false))
                .then(|| Request::send(&part.shards, stored, None, None));
            let sample = Located::new(
                &part.shards,
                stored,
                &mut record,
                Some(&fetched),
                item.as_ref(),
                Default::default(),
                cancel,
            );
            reader.end_sample();
            if let Some(measure) = self.measure {
                let number = measure_of(measure, &self.selectors[0], sample, reader)?.map(f64::to_le_bytes);
                let cell = number.as_ref().map_or(Content::Null, |bytes| Content::Bytes(bytes));
                cells
                    .push(cell)
                    .map_err(|problem| ErrorKind::Data.at(&part.shards.list[0].location, problem))?;
                has_read = true;
                continue;
            }
            let sample = sample?;
            for (selector, &is_key) in self.selectors.iter().zip(&keys) {
                let member = (!is_key).then(|| selector.pick(sample.record, sample.shard)).flatten();
                let url = (member.is_none() && selector.reads(URL)).then(|| sample.shard.location.url());
                let content = match member {
                    None if is_key => Content::Bytes(&sample.record.key),
                    None => url.as_ref().map_or(Content::Null, |url| Content::Bytes(url.as_bytes())),
                    Some(member) => {
                        let known = sample
                            .shard
                            .known(sample.record, member)
                            .filter(|_| selector.path_in(sample.name_of(member)).is_none());
                        (has_read, has_inline) =
                            (has_read || known.is_none(), has_inline || member.range().is_none());
                        known.map_or_else(
                            || reader.read_cell(&sample, member, selector),
                            |bytes| Ok(Content::Bytes(bytes)),
                        )?
                    }
                };
                cells.push(content).map_err(|problem| ErrorKind::Data.at(sample.place(), problem))?;
            }
        }
        self.has_read.fetch_or(has_read, Ordering::Relaxed);
        self.has_inline.fetch_or(has_inline, Ordering::Relaxed);
        Ok(cells)
    }
}

/// `None` for a bad sample, which a loader will report or skip in its turn.
fn measure_of(
    measure: &Measure,
    selector: &Selector,
    sample: Result<Located>,
    reader: &mut MemberReader,
) -> Result<Option<f64>> {
    let measured = sample.and_then(|sample| {
        let Some(member) = sample.select(selector)?.first() else { return Ok(None) };
        Ok((measure.of)(reader.read_selected(&sample, member, selector, true)?))
    });
    match measured {
        Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::MissingField) => Ok(None),
        outcome => outcome,
    }
}
