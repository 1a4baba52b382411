//! Choosing a checkpoint, reading it and verifying it.

use std::sync::OnceLock;

use feedline_store::{Cancel, ErrorKind, Result, each_in_parallel};

use super::super::manifest::{Manifest, hex};
use super::super::retention::ranked;
use super::super::{Retention, Summary, Tensor, tensor_file};
use super::{MANIFEST, Run, Save};

const FILES_AT_ONCE: usize = 4;
/// Times to start again because a job that is still saving has pruned the chosen checkpoint.
const MOST_RESTARTS: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Which {
    /// The highest step that is whole.
    Latest,
    Best,
    Step(u64),
}

pub struct Loaded {
    pub summary: Summary,
    /// The JSON that was saved.
    pub state: String,
    pub tensors: Vec<(String, Tensor)>,
    /// One for each later checkpoint that was passed over.
    pub warnings: Vec<String>,
}

impl Run {
    /// `None` is a run with no checkpoint. `retention` says what is best, or else the newest manifest does.
    pub fn load(&self, which: Which, retention: &Retention, cancel: &Cancel) -> Result<Option<Loaded>> {
        let mut saves = self.scan(cancel)?;
        for _ in 0..MOST_RESTARTS {
            let outcome = self.load_among(&saves, which, retention, cancel);
            let is_doubtful = match &outcome {
                Ok(loaded) => loaded.as_ref().map_or(!saves.is_empty(), |loaded| !loaded.warnings.is_empty()),
                Err(error) => matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound),
            };
            let committed = |saves: &[Save]| {
                saves
                    .iter()
                    .filter(|save| save.summary.is_some())
                    .map(|save| save.folder.clone())
                    .collect::<Vec<_>>()
            };
            match is_doubtful.then(|| self.scan(cancel)).transpose()? {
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
    ) -> Result<Option<Loaded>> {
        let committed: Vec<_> =
            saves.iter().rev().filter_map(|save| Some((save, save.summary.as_ref()?))).collect();
        let summaries = || committed.iter().map(|(_, summary)| *summary);
        let step = match which {
            _ if committed.is_empty() => return Ok(None),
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
        let mut problems = Vec::new();
        for (save, summary) in committed.iter().filter(|(save, _)| step.is_none_or(|step| step == save.step))
        {
            match self.read_whole(save, summary, cancel) {
                Ok(loaded) => {
                    let warn = |problem| format!("{problem}. Step {} was loaded instead", save.step);
                    return Ok(Some(Loaded { warnings: problems.into_iter().map(warn).collect(), ..loaded }));
                }
                Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => {
                    problems.push(error.to_string())
                }
                Err(error) => return Err(error),
            }
        }
        let mut steps: Vec<_> = summaries().map(|summary| summary.step).rev().collect();
        steps.dedup();
        Err(match (problems.first(), step) {
            (None, _) => ErrorKind::NotFound.at(&self.root, format!("it has no step {}, only {steps:?}. Load one of those", step.unwrap_or_default())),
            (Some(problem), Some(_)) => ErrorKind::Data.error(format!("{problem}. Load another step, of {steps:?}")),
            (Some(problem), None) => ErrorKind::Data.error(format!(
                "{problem}. No other checkpoint of {} is whole either. Restore one, or start in another folder",
                self.root
            )),
        })
    }

    fn read_whole(&self, save: &Save, summary: &Summary, cancel: &Cancel) -> Result<Loaded> {
        if let Some(problem) = &summary.problem {
            return Err(ErrorKind::Data.error(problem));
        }
        let object = &save.files[MANIFEST];
        let (manifest, reads) =
            (Manifest::parse(&self.read(object, cancel)?, &object.location)?, cancel.child());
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
        Ok(Loaded {
            summary: summary.clone(),
            state: manifest.state.get().into(),
            tensors,
            warnings: Vec::new(),
        })
    }
}
