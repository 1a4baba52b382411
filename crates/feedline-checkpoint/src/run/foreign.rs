//! Recognising other tools' checkpoints, so that a folder of them is not taken for a run that has yet to start.

use feedline_core::path::has_ending;
use feedline_core::{Cancel, ErrorKind, Result, map_in_parallel};
use feedline_store::{Location, Store};

use super::{Run, parse_folder_name};

/// Lightning's `lightning_logs/version_0/checkpoints/` is the deepest of the usual layouts.
const DEEPEST: usize = 3;
const MOST_FOLDERS_OF_A_LEVEL: usize = 32;

const DISTRIBUTED: &str = "distcp";
/// Endings of files that hold a training state or weights, and how to read them.
const KINDS: [(&[&str], &str); 5] = [
    (&[DISTRIBUTED], "torch.distributed.checkpoint.load and StorageReader from feedline.integrations.torch"),
    (&["ckpt"], "Lightning's ckpt_path=, or load_checkpoint from feedline.integrations.mindspore"),
    (&["pt", "pth", "pth.tar"], "torch.load and fl.open"),
    (&["safetensors"], "the safetensors package, or Checkpoints on the folder of its run"),
    (&["keras", "pdparams", "msgpack", "ocdbt", "data-00000-of-00001"], "the tool that wrote it"),
];
/// Whole names of such files: Hugging Face's weights, Orbax's marker, and TensorFlow's or Flax's.
const NAMES: [&str; 3] = ["pytorch_model.bin", "_CHECKPOINT_METADATA", "checkpoint"];

/// The way to read the file called `name`, if it is part of a checkpoint.
fn reader_of(name: &[u8]) -> Option<&'static str> {
    let by_ending = KINDS.iter().find(|(endings, _)| has_ending(name, endings)).map(|(_, reader)| *reader);
    by_ending.or(NAMES.iter().any(|known| known.as_bytes() == name).then_some("the tool that wrote it"))
}

/// A file that looks like part of another tool's checkpoint.
#[doc(hidden)]
pub struct Foreign {
    pub file: Location,
    reader: &'static str,
    /// It is part of a distributed checkpoint in the folder or just below it.
    is_distributed: bool,
}

impl Foreign {
    /// Looks in `root` and a few levels below it, but not at the files and folders of `root` that are `is_own`.
    pub fn find(
        store: &Store,
        root: &Location,
        is_own: impl Fn(&[u8]) -> bool,
        cancel: &Cancel,
    ) -> Result<Option<Self>> {
        let (mut level, mut first) = (vec![root.clone()], None);
        for depth in 0..=DEEPEST {
            // A folder that is closed to this user says nothing.
            let list = |folder: &Location| Ok(store.list(folder, cancel).unwrap_or_default());
            let (listings, mut below) = (map_in_parallel(&level, cancel, list)?, Vec::new());
            let is_foreign = |name: &&Vec<u8>| depth > 0 || !is_own(name);
            for (folder, mut listing) in level.iter().zip(listings) {
                listing.files.sort_by(|a, b| a.path.cmp(&b.path));
                for name in listing.files.iter().map(|file| &file.path).filter(is_foreign) {
                    let Some(reader) = reader_of(name) else { continue };
                    let is_distributed = depth <= 1 && has_ending(name, &[DISTRIBUTED]);
                    let found = Self { file: folder.child(name), reader, is_distributed };
                    if is_distributed {
                        return Ok(Some(found));
                    }
                    first.get_or_insert(found);
                }
                below.extend(listing.folders.iter().filter(is_foreign).map(|name| folder.child(name)));
            }
            // Folders of checkpoints have a step in their names.
            below.sort_by_cached_key(|folder| {
                let name = folder.path().rsplit(|&byte| byte == b'/').nth(1).unwrap_or_default();
                (!name.iter().any(u8::is_ascii_digit), folder.clone())
            });
            below.truncate(MOST_FOLDERS_OF_A_LEVEL);
            level = below;
        }
        cancel.check().map(|()| first)
    }
}

impl Run {
    /// For a run with no checkpoint of its own: a warning if it holds another tool's.
    ///
    /// A distributed checkpoint in the folder or just below it is an error. Loose files may well be the weights
    /// that a new run starts from, but that can only be the work that the job meant to resume.
    pub(super) fn look_for_foreign(&self, cancel: &Cancel) -> Result<Option<String>> {
        let is_own = |name: &[u8]| parse_folder_name(name).is_some();
        let found = Foreign::find(&self.store, &self.root, is_own, cancel)?;
        let Some(Foreign { file, reader, is_distributed }) = found else { return Ok(None) };
        let message = format!(
            "{}: it has no checkpoint that Checkpoints can load, but {file} looks like part of another \
             kind. To go on from that, read it with {reader}. To start afresh, use another folder",
            self.root
        );
        if is_distributed { Err(ErrorKind::State.error(message)) } else { Ok(Some(message)) }
    }
}
