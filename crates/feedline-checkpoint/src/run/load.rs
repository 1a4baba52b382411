//! Chooses a checkpoint, reads it and verifies it.

use std::sync::OnceLock;

use feedline_core::{Cancel, ErrorKind, Result, each_in_parallel, option};

use super::files::Run;
use super::layout::{MANIFEST, SaveFolder, committed_steps};
use super::read_pieces::{Contents, Wanted};
use super::scan::MAX_RESCANS;
use crate::envelope::hex;
use crate::manifest::{SHARDED_VERSION, Summary};
use crate::retention::{Retention, ranked};
use crate::tensor::Tensor;
use crate::{memory, tensor_file};

const FILES_AT_ONCE: usize = 4;

/// The checkpoint to load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Which {
    /// The highest intact step of the lineage.
    Latest,
    /// The step of the lineage with the best value of the metric.
    Best,
    Step(u64),
    /// As `Latest`, among the steps up to this one.
    AtMost(u64),
}

pub struct Loaded {
    pub summary: Summary,
    /// The JSON that was saved.
    pub state: Box<str>,
    /// A name comes once for each of the regions that were wanted of it, in their order.
    pub tensors: Vec<(String, Tensor)>,
}

/// The checkpoint, or `None` if the run has none, and warnings about anything that was skipped.
type Outcome = (Option<Loaded>, Vec<String>);

impl Run {
    /// Loads a checkpoint. The metric for [`Which::Best`] comes from `retention`, or else from the newest manifest.
    ///
    /// Another job may prune a checkpoint while it is being read, so after any trouble the run is scanned again.
    pub fn load(
        &self,
        which: Which,
        wanted: &Wanted,
        retention: &Retention,
        cancel: &Cancel,
    ) -> Result<Outcome> {
        let mut saves = self.scan_until_stable(cancel)?;
        for _ in 0..MAX_RESCANS {
            let outcome = self.load_among(&saves, which, wanted, retention, cancel);
            let may_be_outdated = match &outcome {
                Ok((None, _)) => !saves.is_empty(),
                Ok((_, warnings)) => !warnings.is_empty(),
                Err(error) => matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound),
            };
            let committed = |saves: &[SaveFolder]| -> Vec<_> {
                saves.iter().filter(|save| save.is_committed()).map(|save| save.location.clone()).collect()
            };
            match may_be_outdated.then(|| self.scan_until_stable(cancel)).transpose()? {
                Some(now) if committed(&now) != committed(&saves) => saves = now,
                _ => return outcome,
            }
        }
        Err(ErrorKind::Unavailable
            .at(&self.root, "its checkpoints are removed faster than they can be read. Raise keep_last"))
    }

    fn load_among(
        &self,
        saves: &[SaveFolder],
        which: Which,
        wanted: &Wanted,
        retention: &Retention,
        cancel: &Cancel,
    ) -> Result<Outcome> {
        let committed: Vec<_> =
            saves.iter().rev().filter_map(|save| Some((save, save.summary.as_ref()?))).collect();
        let (abandoned, lineage): (Vec<(&SaveFolder, &Summary)>, Vec<_>) =
            committed.iter().partition(|(save, _)| save.is_abandoned());
        let step = match which {
            _ if committed.is_empty() => return Ok((None, Vec::from_iter(self.check_for_foreign(cancel)?))),
            Which::Latest | Which::Best if lineage.is_empty() => {
                let steps = committed_steps(saves);
                let problem = format!("it has only abandoned steps, {steps:?}. Load one by its number");
                return Err(ErrorKind::NotFound.at(&self.root, problem));
            }
            Which::Latest | Which::AtMost(_) => None,
            Which::Step(step) => Some(step),
            Which::Best => {
                Some(self.best_step(lineage.iter().map(|(_, summary)| *summary).collect(), retention)?)
            }
        };
        // An abandoned checkpoint is loaded only by its number, and never as a substitute for a damaged one.
        let most = if let Which::AtMost(most) = which { most } else { u64::MAX };
        let is_wanted =
            |(save, _): &&(&SaveFolder, &Summary)| step.map_or(save.step <= most, |step| step == save.step);
        let candidates = if step.is_none() || lineage.iter().any(|candidate| is_wanted(&candidate)) {
            &lineage
        } else {
            &abandoned
        };
        let mut problems = Vec::new();
        for (save, summary) in candidates.iter().filter(is_wanted) {
            match self.read_verified(save, summary, wanted, cancel) {
                Ok((state, tensors, warning)) => {
                    let loaded = Loaded { summary: Summary::clone(summary), state, tensors };
                    let warn = |problem| format!("{problem}. Step {} was loaded instead", save.step);
                    return Ok((Some(loaded), problems.into_iter().map(warn).chain(warning).collect()));
                }
                Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => {
                    problems.push(error.to_string())
                }
                Err(error) => return Err(error),
            }
        }
        Err(match (problems.first(), step) {
            (None, _) => self.no_such_step(step.unwrap_or_default(), saves, "Load one of those"),
            (Some(problem), None) if abandoned.is_empty() => ErrorKind::Data.error(format!(
                "{problem}. No other checkpoint of {} is whole either. Restore one, or start in another folder",
                self.root
            )),
            (Some(problem), _) => {
                ErrorKind::Data.error(format!("{problem}. Load another step, of {:?}", committed_steps(saves)))
            }
        })
    }

    /// The best step among `summaries`, which are those of the lineage from the newest to the oldest.
    fn best_step(&self, mut summaries: Vec<&Summary>, retention: &Retention) -> Result<u64> {
        let configured = retention.metric.clone().map(|metric| (metric, retention.mode));
        let recorded = || summaries.iter().find_map(|summary| summary.best_by.clone());
        let (metric, mode) = configured.or_else(recorded).ok_or_else(|| {
            let problem = format!("it is not known what is best. Give Checkpoints a {}", option("metric"));
            ErrorKind::Argument.at(&self.root, problem)
        })?;
        // A size of zero means that the manifest, and so the metrics, could not be read.
        let mut unreadable = summaries.iter().filter(|summary| summary.bytes == 0);
        if let Some(problem) = unreadable.find_map(|summary| summary.problem.as_ref()) {
            return Err(ErrorKind::Data
                .error(format!("{problem}, so the best is not known. Load a step by its number")));
        }
        summaries.dedup_by_key(|summary| summary.step);
        ranked(summaries, &metric, mode).first().copied().ok_or_else(|| {
            let remedy = format!("Pass it to save in {}", option("metrics"));
            ErrorKind::NotFound.at(&self.root, format!("no checkpoint has a value for {metric:?}. {remedy}"))
        })
    }

    fn read_verified(
        &self,
        save: &SaveFolder,
        summary: &Summary,
        wanted: &Wanted,
        cancel: &Cancel,
    ) -> Result<Contents> {
        if let Some(problem) = &summary.problem {
            return Err(ErrorKind::Data.error(problem));
        }
        let manifest = self.read_manifest(&save.files[MANIFEST], cancel)?;
        if manifest.version == SHARDED_VERSION {
            return self.read_sharded(save, manifest, wanted, cancel);
        }
        let reads = cancel.child();
        // Files are read in parallel, so the check that each one makes cannot see what the others will take.
        let buffers = if self.root.is_local() { 0 } else { FILES_AT_ONCE as u64 * memory::TRANSFER_BYTES };
        let needed = summary.bytes.saturating_add(summary.bytes.min(buffers));
        memory::check(needed, format_args!("loading {}", save.location))?;
        let jobs: Vec<_> = manifest.files.iter().map(|file| (file, OnceLock::new())).collect();
        each_in_parallel(&jobs, FILES_AT_ONCE, &reads, |(file, done)| {
            let object = &save.files[&file.name];
            let (tensors, checksum) = tensor_file::read(&self.store, object, &reads)?;
            if hex(checksum) != file.xxh3 {
                return Err(ErrorKind::Data.at(&object.location, "it is damaged: its checksum does not fit"));
            }
            done.get_or_init(|| tensors);
            Ok(())
        })?;
        let tensors = jobs.into_iter().filter_map(|(_, done)| done.into_inner()).flatten().collect();
        Ok((manifest.state.into(), wanted.cut(tensors)?, None))
    }
}
