//! Going through many samples on several threads, with the next ones fetched ahead.

use std::sync::{Arc, OnceLock};

use feedline_core::{Cancel, Result, in_parallel};
use feedline_store::OpenFiles;

use crate::dataset::Part;
use crate::fetch::{Fetched, Fetcher};
use crate::reader::{MemberReader, Sample};
use crate::record::Record;
use crate::sample::Work;
use crate::spill::Holder;

/// What one round of samples may hold.
const ROUND_BYTES: u64 = 32 << 20;
const ROUND_SAMPLES: usize = 8192;

/// Gives `sink` the result of `work` on each of `samples`, in their order. `part`'s fields say what to fetch.
pub(super) fn sweep<T: Send + Sync>(
    part: &Part,
    samples: impl Iterator<Item = u64>,
    threads: usize,
    cancel: &Cancel,
    work: impl Fn(&mut MemberReader, &mut Work, &Sample) -> Result<T> + Sync,
    mut sink: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let (files, cancel, mut samples) = (OpenFiles::default(), cancel.child(), samples.fuse());
    let fetcher = Fetcher::new(Holder::new(u64::MAX), Arc::default(), cancel.clone());
    let mut next_round = || -> Result<(Vec<u64>, Fetched)> {
        let (mut round, mut record, mut bytes) = (Vec::new(), Record::default(), 0);
        while (bytes < ROUND_BYTES || round.len() < threads)
            && round.len() < ROUND_SAMPLES
            && let Some(sample) = samples.next()
        {
            part.locate(sample, &mut record);
            bytes += record.members.iter().map(|member| member.size).sum::<u64>();
            round.push(sample);
        }
        let fetched = fetcher.start(part, round.iter().copied(), &files, false)?;
        Ok((round, fetched))
    };

    let mut ahead = next_round()?;
    let mut run = || {
        while !ahead.0.is_empty() {
            let (round, fetched) = std::mem::replace(&mut ahead, next_round()?);
            let round: Vec<_> = round.into_iter().map(|sample| (sample, OnceLock::new())).collect();
            let state = || Ok((MemberReader::new(&files, &cancel)?, Work::new()?, Record::default()));
            in_parallel(&round, threads, &cancel, state, |(reader, scratch, record), (sample, result)| {
                let number = part.locate(*sample, record);
                let sample = Sample {
                    shards: &part.shards,
                    number,
                    shard: &part.shards.list[number],
                    record,
                    fetched: Some(&fetched),
                };
                reader.next_sample();
                let _ = result.set(work(reader, scratch, &sample)?);
                Ok(())
            })?;
            round.into_iter().filter_map(|(_, result)| result.into_inner()).try_for_each(&mut sink)?;
        }
        Ok(())
    };
    run().inspect_err(|_| cancel.cancel())
}
