//! The kinds of source, and how each becomes a shard.

mod cifar;
pub mod idx;
mod left_out;
pub mod list;
mod open;
mod recognise;
mod table;
mod tree;
mod zip;

use std::io::Read;

use feedline_core::path::{file_name, has_ending};
use feedline_core::{Cancel, Error, ErrorKind, Limit, Result};
use feedline_store::{Listing, Location, Object, Store};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use crate::content::inflate;
use crate::encoding;
use crate::names::{is_image_file, lower};
use crate::selector::Selector;
use crate::shard_set::OpenOptions;
use crate::tar::Compression;
use crate::window::Window;

pub use self::left_out::LeftOut;
pub use self::open::{Opened, open_all};
pub use self::recognise::{Recognised, recognise, unfinished_pack};
pub use self::tree::is_split_name;

/// What one shard is made from. Patterns have been expanded, so a file that appears later changes nothing.
#[derive(Clone, Serialize, Deserialize)]
pub enum Source {
    File(Object),
    /// A folder or a label list within a zip.
    Inside(Object, String),
    /// With what lies directly in it, if that has been listed.
    Folder(Location, #[serde(skip)] Option<Listing>),
    /// The files that a glob matched.
    Matches(Vec<Object>),
    Paths {
        paths: Vec<String>,
        labels: Option<Vec<String>>,
    },
}

impl Source {
    pub fn forget_listing(&mut self) {
        if let Self::Folder(_, listing) = self {
            *listing = None;
        }
    }

    /// The same sources as they are now.
    pub fn refresh(sources: &mut [Self], store: &Store, cancel: &Cancel) -> Result<()> {
        let objects = sources.iter_mut().filter_map(|source| match source {
            Self::File(object) | Self::Inside(object, _) => Some(object),
            _ => None,
        });
        let objects: Vec<_> = objects.collect();
        let locations: Vec<_> = objects.iter().map(|object| object.location.clone()).collect();
        for (object, found) in objects.into_iter().zip(store.find_all(&locations, cancel)?) {
            *object = found.map_or_else(|| store.stat(&object.location, cancel), Ok)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Tar,
    Zip,
    List,
    Idx,
    Cifar,
    Image,
}

impl Kind {
    fn of_name(path: &[u8]) -> Option<Self> {
        let name = || lower(file_name(path));
        let cifar = |name: String| {
            name.starts_with("data_batch_")
                || ["test_batch.bin", "train.bin", "test.bin"].contains(&&name[..])
        };
        Some(match () {
            () if has_ending(path, &["tar", "tar.gz", "tgz", "tar.zst", "tzst"]) => Self::Tar,
            () if has_ending(path, &["zip"]) => Self::Zip,
            () if is_image_file(path) => Self::Image,
            () if has_ending(path.strip_suffix(b".gz").unwrap_or(path), &list::ENDINGS) => Self::List,
            () if has_ending(path, &["bin"]) && cifar(name()) => Self::Cifar,
            () if path.strip_suffix(b".gz").unwrap_or(path).ends_with(b"ubyte") && name().contains("idx") => {
                Self::Idx
            }
            () => return None,
        })
    }

    /// Whether such a file holds samples, rather than being one or listing them.
    fn is_container(self) -> bool {
        !matches!(self, Self::List | Self::Image)
    }
}

/// What opening a source needs.
struct Context<'a> {
    store: &'a Store,
    options: &'a OpenOptions,
    /// What will be read of the samples.
    fields: &'a [Selector],
    cancel: &'a Cancel,
    charset: Option<encoding::Charset>,
    /// Counts the files that have been listed.
    files: &'a ProgressBar,
    unseen: ProgressBar,
}

impl Context<'_> {
    fn counted(&self, files: u64) {
        self.files.inc(files);
    }

    fn window<'w>(&'w self, object: &'w Object) -> Window<'w> {
        Window::new(self.store, object, self.cancel, &self.unseen)
    }

    /// Gives `work` the content of `object`, unpacked if it is compressed.
    fn stream<T>(&self, object: &Object, work: impl FnOnce(&mut dyn Read) -> Result<T>) -> Result<T> {
        let mut window = self.window(object);
        match Compression::detect(&mut window)? {
            Some(packed) => work(
                &mut packed.decoder(window.stream()).map_err(|error| Error::io(&object.location, &error))?,
            ),
            None => work(&mut window.stream()),
        }
    }

    /// All of that content.
    fn read(&self, object: &Object) -> Result<Vec<u8>> {
        self.stream(object, |stream| read_all(object, stream))
    }
}

/// All of `stream`, which is the content of `object`.
fn read_all(object: &Object, stream: impl Read) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), Limit::INFLATED_BYTES.get()?);
    let failed =
        |problem: String| ErrorKind::Data.at(&object.location, format!("it cannot be read: {problem}"));
    if object.size > limit {
        return Err(failed(format!("its size is {}", Limit::INFLATED_BYTES.exceeded(limit))));
    }
    inflate(stream, limit, &mut bytes)
        .map_err(|error| error.downcast::<Error>().unwrap_or_else(|error| failed(error.to_string())))?;
    bytes.shrink_to_fit();
    Ok(bytes)
}
