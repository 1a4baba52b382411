//! On a rank that does not write: checking that rank 0 saves the same state.
//!
//! Rank 0 puts its checksums into the plan, and the others look for them there. A collective would be quicker, but
//! would hang the jobs in which only rank 0 calls `save`.

use std::time::{Duration, Instant};

use feedline_core::{Cancel, ErrorKind, Result};

use super::{MANIFEST, Run, Save};
use crate::checksums::Checksums;

/// How long rank 0 is given to begin a save. It first copies its state, so a large one is given longer.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
const MOST_PATIENCE: Duration = Duration::from_secs(60);
const BYTES_FOR_A_SECOND_MORE: u64 = 128 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

impl Run {
    /// A warning if the state with these `checksums` and this many `bytes` is not what rank 0 saves as `step`.
    pub fn compare(&self, step: u64, checksums: &Checksums, bytes: u64, cancel: &Cancel) -> Option<String> {
        let patience =
            (LEAST_PATIENCE + Duration::from_secs(bytes / BYTES_FOR_A_SECOND_MORE)).min(MOST_PATIENCE);
        let problem = self
            .await_rank_0(step, checksums, patience, cancel)
            .unwrap_or_else(|error| Some(format!("could not be compared with rank 0's ({error})")))?;
        Some(format!(
            "{}: only rank 0 writes checkpoints, and this rank's state of step {step} {problem}. To keep each rank's \
             own state, give each a folder of its own and rank=0, or use StorageWriter from \
             feedline.integrations.torch. If rank 0's is enough, call save on rank 0 alone",
            self.root
        ))
    }

    fn await_rank_0(
        &self,
        step: u64,
        own: &Checksums,
        patience: Duration,
        cancel: &Cancel,
    ) -> Result<Option<String>> {
        let (deadline, mut pause) = (Instant::now() + patience, FIRST_PAUSE);
        let (mut first_seen, mut loss) = (None, None);
        loop {
            let mut saves = self.folders(cancel)?;
            saves.sort_by_key(|save| save.serial);
            // What was there at the first look may be an earlier job's, which rank 0 is about to replace.
            let old = *first_seen.get_or_insert(saves.last().map(|save| save.serial));
            let is_late = Instant::now() >= deadline;
            let is_settled = |save: &Save| is_late || Some(save.serial) > old;
            if let Some(save) = saves.iter_mut().rfind(|save| save.step == step)
                && let Some(saved) = self.checksums_of(save, cancel)?
            {
                let parts = own.difference_from(&saved);
                loss = parts.map(|parts| format!("is lost where it differs from rank 0's: {parts}"));
                if loss.is_none() || is_settled(save) {
                    return Ok(loss);
                }
            }
            if let Some(newest) = saves.last_mut().filter(|newest| is_settled(newest) && newest.step != step)
            {
                self.list_files(newest, cancel)?;
                // Rank 0 has gone past this step, or is still writing the one before it.
                if newest.step > step || (is_late && !newest.files.contains_key(MANIFEST)) {
                    return Ok(loss);
                }
            }
            if is_late {
                let seconds = patience.as_secs();
                return Ok(Some(format!(
                    "may be lost: rank 0 did not save that step there within {seconds} seconds"
                )));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn checksums_of(&self, save: &mut Save, cancel: &Cancel) -> Result<Option<Checksums>> {
        self.list_files(save, cancel)?;
        match self.read_plan(save, cancel) {
            // It has been pruned this moment.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            plan => Ok(plan?.and_then(|plan| plan.checksums).filter(Checksums::is_known_version)),
        }
    }
}
