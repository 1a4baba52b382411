//! Checks, on a rank that does not write, that rank 0 saves the same state.
//!
//! Rank 0 puts its checksums into the plan, and the other ranks poll for them there. A collective would be quicker, but
//! would hang jobs in which only rank 0 calls `save`.

use std::time::{Duration, Instant};

use feedline_core::{Cancel, ErrorKind, Result, spelt};

use super::files::Run;
use super::layout::{MANIFEST, SaveFolder};
use crate::checksums::Checksums;

/// How long rank 0 is given to begin a save. It first copies its state, so a large one is given longer.
const MIN_WAIT: Duration = Duration::from_secs(10);
const MAX_WAIT: Duration = Duration::from_secs(60);
const BYTES_PER_EXTRA_SECOND: u64 = 128 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_secs(2);

impl Run {
    /// Returns a warning if rank 0 does not save this rank's state as `step`. `bytes` is the state's size.
    pub fn compare(&self, step: u64, checksums: &Checksums, bytes: u64, cancel: &Cancel) -> Option<String> {
        let wait = (MIN_WAIT + Duration::from_secs(bytes / BYTES_PER_EXTRA_SECOND)).min(MAX_WAIT);
        let problem = self
            .await_rank_0(step, checksums, wait, cancel)
            .unwrap_or_else(|error| Some(format!("could not be compared with rank 0's ({error})")))?;
        let remedy = spelt(
            "save each rank's part with `save_sharded`",
            "pass per_rank=True, or give each a folder of its own and rank=0",
        );
        Some(format!(
            "{}: only rank 0 writes checkpoints, and this rank's state of step {step} {problem}. To keep each rank's \
             own state, {remedy}. If rank 0's is enough, call save on rank 0 alone",
            self.root
        ))
    }

    /// Polls for rank 0's save of `step`. Returns the words for what is wrong with this rank's state, if anything is.
    fn await_rank_0(
        &self,
        step: u64,
        own: &Checksums,
        wait: Duration,
        cancel: &Cancel,
    ) -> Result<Option<String>> {
        let (deadline, mut pause) = (Instant::now() + wait, FIRST_PAUSE);
        let (mut first_look, mut problem) = (None, None);
        loop {
            let mut saves = self.folders(cancel)?;
            saves.sort_by_key(|save| save.serial);
            // A save that was there at the first look may be an earlier job's, which rank 0 is about to replace.
            let newest_old_serial = *first_look.get_or_insert(saves.last().map(|save| save.serial));
            let is_late = Instant::now() >= deadline;
            let is_conclusive = |save: &SaveFolder| is_late || Some(save.serial) > newest_old_serial;
            if let Some(save) = saves.iter_mut().rfind(|save| save.step == step)
                && let Some(saved) = self.checksums_of(save, cancel)?
            {
                let parts = own.difference_from(&saved);
                problem = parts.map(|parts| format!("is lost where it differs from rank 0's: {parts}"));
                if problem.is_none() || is_conclusive(save) {
                    return Ok(problem);
                }
            }
            if let Some(newest) =
                saves.last_mut().filter(|newest| is_conclusive(newest) && newest.step != step)
            {
                self.list_files(newest, cancel)?;
                // Rank 0 has gone past this step, or is still writing the one before it.
                if newest.step > step || (is_late && !newest.files.contains_key(MANIFEST)) {
                    return Ok(problem);
                }
            }
            if is_late {
                let seconds = wait.as_secs();
                return Ok(Some(format!(
                    "may be lost: rank 0 did not save that step there within {seconds} seconds"
                )));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(MAX_PAUSE);
        }
    }

    fn checksums_of(&self, save: &mut SaveFolder, cancel: &Cancel) -> Result<Option<Checksums>> {
        self.list_files(save, cancel)?;
        match self.read_plan(save, cancel) {
            // Rank 0 has just pruned this save.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            plan => Ok(plan?.and_then(|plan| plan.checksums).filter(Checksums::is_known_version)),
        }
    }
}
