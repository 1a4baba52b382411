//! Recognises other tools' checkpoints, so that a folder of them is not mistaken for a run that has yet to start.

use feedline_core::path::has_ending;
use feedline_core::{Cancel, ErrorKind, Result, map_in_parallel};
use feedline_store::{Location, Store};

use super::files::Run;
use super::layout::parse_folder_name;

/// Lightning's `lightning_logs/version_0/checkpoints/` is the deepest of the usual layouts.
const MAX_DEPTH: usize = 3;
const MAX_FOLDERS_PER_LEVEL: usize = 32;

const DISTRIBUTED_ENDING: &str = "distcp";
/// The endings of files that hold a training state or weights, each with the tool that reads them.
const READERS_BY_ENDING: [(&[&str], &str); 5] = [
    (
        &[DISTRIBUTED_ENDING],
        "torch.distributed.checkpoint.load and StorageReader from feedline.integrations.torch",
    ),
    (&["ckpt"], "Lightning's ckpt_path=, or load_checkpoint from feedline.integrations.mindspore"),
    (&["pt", "pth", "pth.tar"], "torch.load and fl.open"),
    (&["safetensors"], "the safetensors package, or Checkpoints on the folder of its run"),
    (&["keras", "pdparams", "msgpack", "ocdbt", "data-00000-of-00001"], "the tool that wrote it"),
];
/// The full names of other such files: Hugging Face's weights, Orbax's marker, and TensorFlow's or Flax's.
const KNOWN_NAMES: [&str; 3] = ["pytorch_model.bin", "_CHECKPOINT_METADATA", "checkpoint"];

/// The tool that reads the file called `name`, if that is part of a checkpoint.
fn reader_of(name: &[u8]) -> Option<&'static str> {
    let by_ending =
        READERS_BY_ENDING.iter().find(|(endings, _)| has_ending(name, endings)).map(|(_, reader)| *reader);
    by_ending.or(KNOWN_NAMES.iter().any(|known| known.as_bytes() == name).then_some("the tool that wrote it"))
}

/// A file that looks like part of another tool's checkpoint.
pub struct ForeignCheckpoint {
    pub file: Location,
    reader: &'static str,
    /// Whether the file is part of a distributed checkpoint in the run's folder or directly below it.
    is_distributed: bool,
}

impl ForeignCheckpoint {
    /// Searches `root` and a few levels below it. Entries of `root` whose names pass `is_own` are skipped.
    pub fn find(
        store: &Store,
        root: &Location,
        is_own: impl Fn(&[u8]) -> bool,
        cancel: &Cancel,
    ) -> Result<Option<Self>> {
        let (mut level, mut first) = (vec![root.clone()], None);
        for depth in 0..=MAX_DEPTH {
            // A folder that cannot be listed counts as empty.
            let list = |folder: &Location| Ok(store.list(folder, cancel).unwrap_or_default());
            let (listings, mut next_level) = (map_in_parallel(&level, cancel, list)?, Vec::new());
            let is_foreign = |name: &&Vec<u8>| depth > 0 || !is_own(name);
            for (folder, mut listing) in level.iter().zip(listings) {
                listing.files.sort_by(|a, b| a.path.cmp(&b.path));
                for name in listing.files.iter().map(|file| &file.path).filter(is_foreign) {
                    let Some(reader) = reader_of(name) else { continue };
                    let is_distributed = depth <= 1 && has_ending(name, &[DISTRIBUTED_ENDING]);
                    let found = Self { file: folder.child(name), reader, is_distributed };
                    if is_distributed {
                        return Ok(Some(found));
                    }
                    first.get_or_insert(found);
                }
                next_level.extend(listing.folders.iter().filter(is_foreign).map(|name| folder.child(name)));
            }
            // Folders with a digit in their names come first, since a checkpoint's folder is named after its step.
            next_level.sort_by_cached_key(|folder| {
                let name = folder.path().rsplit(|&byte| byte == b'/').nth(1).unwrap_or_default();
                (!name.iter().any(u8::is_ascii_digit), folder.clone())
            });
            next_level.truncate(MAX_FOLDERS_PER_LEVEL);
            level = next_level;
        }
        cancel.check().map(|()| first)
    }
}

impl Run {
    /// Returns a warning if this run, which has no checkpoint of its own, holds another tool's.
    ///
    /// A distributed checkpoint in the folder or directly below it is an error instead. Loose files may be the weights
    /// that a new run starts from, but a distributed checkpoint can only be the work that the job meant to resume.
    pub(super) fn check_for_foreign(&self, cancel: &Cancel) -> Result<Option<String>> {
        let is_own = |name: &[u8]| parse_folder_name(name).is_some();
        let found = ForeignCheckpoint::find(&self.store, &self.root, is_own, cancel)?;
        let Some(ForeignCheckpoint { file, reader, is_distributed }) = found else { return Ok(None) };
        let message = format!(
            "{}: it has no checkpoint that Checkpoints can load, but {file} looks like part of another \
             kind. To go on from that, read it with {reader}. To start afresh, use another folder",
            self.root
        );
        if is_distributed { Err(ErrorKind::State.error(message)) } else { Ok(Some(message)) }
    }
}
