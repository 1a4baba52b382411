//! Processes many samples on several threads, in rounds, and prefetches the next round meanwhile.

use std::sync::{Arc, OnceLock};

use feedline_core::{Cancel, Result, in_parallel};
use feedline_formats::Record;

use crate::dataset::Part;
use crate::engine::fetch::Fetcher;
use crate::fields::image::PictureDecoder;
use crate::read::{Fetched, Located, MemberReader, MemoryBudget, ReadContext};

/// A round ends at this many bytes, provided that every thread has a sample.
const ROUND_BYTES: u64 = 32 << 20;
const ROUND_SAMPLES: usize = 8192;

/// Calls `work` on each of `samples`, and passes the results to `sink` in order. Only `part`'s fields are prefetched.
pub(super) fn map_samples<T: Send + Sync>(
    part: &Part,
    samples: impl Iterator<Item = u64>,
    threads: usize,
    cancel: &Cancel,
    work: impl Fn(&mut MemberReader, &mut PictureDecoder, &Located) -> Result<T> + Sync,
    mut sink: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let (read, cancel, mut samples) = (ReadContext::new()?, cancel.child(), samples.fuse());
    let fetcher = Fetcher::new(MemoryBudget::new(u64::MAX), Arc::default(), cancel.clone());
    let mut next_round = || -> Result<(Vec<u64>, Fetched)> {
        let (mut round, mut record, mut bytes) = (Vec::new(), Record::default(), 0);
        while (bytes < ROUND_BYTES || round.len() < threads)
            && round.len() < ROUND_SAMPLES
            && let Some(sample) = samples.next()
        {
            part.locate(sample, &mut record, &cancel)?;
            bytes += record.members.iter().map(|member| member.size).sum::<u64>();
            round.push(sample);
        }
        let fetched = fetcher.start(part, round.iter().copied(), &read, false)?;
        Ok((round, fetched))
    };

    let mut prefetched = next_round()?;
    let mut run = || {
        while !prefetched.0.is_empty() {
            let (round, fetched) = std::mem::replace(&mut prefetched, next_round()?);
            let round: Vec<_> = round.into_iter().map(|sample| (sample, OnceLock::new())).collect();
            let state =
                || Ok((MemberReader::new(&read, &cancel), PictureDecoder::default(), Record::default()));
            in_parallel(&round, threads, &cancel, state, |(reader, decoder, record), (sample, result)| {
                let sample = Located::new(
                    &part.shards,
                    part.stored(*sample),
                    record,
                    Some(&fetched),
                    None,
                    Default::default(),
                    &cancel,
                )?;
                reader.end_sample();
                let _ = result.set(work(reader, decoder, &sample)?);
                Ok(())
            })?;
            round.into_iter().filter_map(|(_, result)| result.into_inner()).try_for_each(&mut sink)?;
        }
        Ok(())
    };
    run().inspect_err(|_| cancel.cancel())
}
