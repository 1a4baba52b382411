//! Choosing a checkpoint, reading it and verifying it.

use std::sync::OnceLock;

use feedline_core::{Cancel, ErrorKind, Result, each_in_parallel};

use super::{MANIFEST, MOST_RESTARTS, Run, Save, steps};
use crate::manifest::{Manifest, Summary};
use crate::retention::{Retention, ranked};
use crate::sealed::hex;
use crate::tensor::Tensor;
use crate::{memory, tensor_file};

const FILES_AT_ONCE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Which {
    /// The highest step of the current line that is whole.
    Latest,
    /// The best of the current line.
    Best,
    Step(u64),
}

pub struct Loaded {
    pub summary: Summary,
    /// The JSON that was saved.
    pub state: Box<str>,
    pub tensors: Vec<(String, Tensor)>,
}

/// `None` is a run with no checkpoint. The warnings tell what was passed over.
type Outcome = (Option<Loaded>, Vec<String>);

impl Run {
    /// `retention` says what is best, or else the newest manifest does.
    pub fn load(&self, which: Which, retention: &Retention, cancel: &Cancel) -> Result<Outcome> {
        let mut saves = self.scan_settled(cancel)?;
        for _ in 0..MOST_RESTARTS {
            let outcome = self.load_among(&saves, which, retention, cancel);
            let is_doubtful = match &outcome {
                Ok((None, _)) => !saves.is_empty(),
                Ok((_, warnings)) => !warnings.is_empty(),
                Err(error) => matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound),
            };
            let committed = |saves: &[Save]| {
                saves
                    .iter()
                    .filter(|save| save.summary.is_some())
                    .map(|save| save.folder.clone())
                    .collect::<Vec<_>>()
            };
            match is_doubtful.then(|| self.scan_settled(cancel)).transpose()? {
                Some(now) if committed(&now) != committed(&saves) => saves = now,
                _ => return outcome,
            }
        }
        Err(ErrorKind::Unavailable
            .at(&self.root, "its checkpoints are removed faster than they can be read. Raise keep_last"))
    }

    fn load_among(
        &self,
        saves: &[Save],
        which: Which,
        retention: &Retention,
        cancel: &Cancel,
    ) -> Result<Outcome> {
        let committed: Vec<_> =
            saves.iter().rev().filter_map(|save| Some((save, save.summary.as_ref()?))).collect();
        let (abandoned, line): (Vec<_>, Vec<_>) = committed.iter().partition(|(save, _)| save.is_abandoned());
        let summaries = || line.iter().map(|(_, summary): &(&Save, &Summary)| *summary);
        let step = match which {
            _ if committed.is_empty() => return Ok((None, Vec::from_iter(self.look_for_foreign(cancel)?))),
            Which::Latest | Which::Best if line.is_empty() => {
                let problem =
                    format!("it has only abandoned steps, {:?}. Load one by its number", steps(saves));
                return Err(ErrorKind::NotFound.at(&self.root, problem));
            }
            Which::Latest => None,
            Which::Step(step) => Some(step),
            Which::Best => {
                let own = retention.metric.clone().map(|metric| (metric, retention.mode));
                let Some((metric, mode)) =
                    own.or_else(|| summaries().find_map(|summary| summary.best_by.clone()))
                else {
                    return Err(ErrorKind::Argument
                        .at(&self.root, "it is not known what is best. Give Checkpoints a metric="));
                };
                if let Some(problem) = summaries()
                    .filter(|summary| summary.bytes == 0)
                    .find_map(|summary| summary.problem.as_ref())
                {
                    return Err(ErrorKind::Data
                        .error(format!("{problem}, so the best is not known. Load a step by its number")));
                }
                let mut current: Vec<_> = summaries().collect();
                current.dedup_by_key(|summary| summary.step);
                let none = || {
                    ErrorKind::NotFound.at(
                        &self.root,
                        format!("no checkpoint has a value for {metric:?}. Pass it to save in metrics="),
                    )
                };
                Some(*ranked(current, &metric, mode).first().ok_or_else(none)?)
            }
        };
        // An abandoned checkpoint is given only for its number, and never in place of a damaged one.
        let is_wanted = |(save, _): &&(&Save, &Summary)| step.is_none_or(|step| step == save.step);
        let candidates = if line.iter().any(|one| is_wanted(&one)) { &line } else { &abandoned };
        let mut problems = Vec::new();
        for (save, summary) in candidates.iter().filter(is_wanted) {
            match self.read_whole(save, summary, cancel) {
                Ok(loaded) => {
                    let warn = |problem| format!("{problem}. Step {} was loaded instead", save.step);
                    return Ok((Some(loaded), problems.into_iter().map(warn).collect()));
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
            (Some(problem), _) => ErrorKind::Data.error(format!("{problem}. Load another step, of {:?}", steps(saves))),
        })
    }

    fn read_whole(&self, save: &Save, summary: &Summary, cancel: &Cancel) -> Result<Loaded> {
        if let Some(problem) = &summary.problem {
            return Err(ErrorKind::Data.error(problem));
        }
        let object = &save.files[MANIFEST];
        let (manifest, reads) =
            (Manifest::parse(&self.read(object, cancel)?, &object.location)?, cancel.child());
        // Files are read side by side, so each one's own check cannot see what the others will take.
        let buffers = if self.root.is_local() { 0 } else { FILES_AT_ONCE as u64 * memory::TRANSFER_BYTES };
        let needed = summary.bytes.saturating_add(summary.bytes.min(buffers));
        memory::check(needed, format_args!("loading {}", save.folder))?;
        let jobs: Vec<_> = manifest.files.iter().map(|file| (file, OnceLock::new())).collect();
        each_in_parallel(&jobs, FILES_AT_ONCE, &reads, |(file, done)| {
            let object = &save.files[&file.name];
            match tensor_file::read(&self.store, object, &reads)? {
                (tensors, checksum) if hex(checksum) == file.xxh3 => _ = done.set(tensors),
                _ => {
                    return Err(
                        ErrorKind::Data.at(&object.location, "it is damaged: its checksum does not fit")
                    );
                }
            }
            Ok(())
        })?;
        let tensors = jobs.into_iter().filter_map(|(_, done)| done.into_inner()).flatten().collect();
        Ok(Loaded { summary: summary.clone(), state: manifest.state.into(), tensors })
    }
}
