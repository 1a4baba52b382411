//! Decoded and shrunk pictures, kept for later epochs in memory or in a nameless file.
//!
//! A picture is shrunk whether or not there is room for it, so no result depends on what has been kept. Nothing is
//! evicted: every epoch reads every sample once, so no picture is worth more than another.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use feedline_core::{Error, ErrorKind, Result, memory};
use feedline_image::{Input, Pipeline};
use serde::Deserialize;

use crate::dataset::Dataset;
use crate::field::Field;

/// Slots are made a page at a time, so that a huge dataset costs only what the budget holds of it.
const PAGE: u64 = 256;
/// What a picture's slot is charged.
const SLOT_BYTES: u64 = size_of::<OnceLock<Kept>>() as u64;

/// Keeps decoded pictures, as if each field's transforms began by shrinking them.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct ImageCacheOptions {
    /// The most bytes to keep.
    pub size: u64,
    /// A picture whose shorter side is longer than this is shrunk to it.
    pub side: u32,
    /// Keep them on the disk, in this folder, rather than in memory.
    pub folder: Option<PathBuf>,
}

impl ImageCacheOptions {
    pub fn new(size: u64) -> Self {
        Self { size, side: 256, folder: None }
    }

    pub(crate) fn check(&self, data: &Dataset) -> Result<()> {
        let fields = data.parts.iter().flat_map(|part| &part.fields);
        let shrunk: Vec<_> = fields.filter_map(|field| shrinking(field, self.side)).collect();
        if self.side == 0 || shrunk.is_empty() || shrunk.contains(&None) {
            return Err(ErrorKind::Argument.error(
                "image_cache needs a side from 1 up, and Image fields with 8 bits a channel. Leave it out",
            ));
        }
        self.open().map(drop)
    }

    fn open(&self) -> Result<Option<File>> {
        let open = |folder: &PathBuf| {
            let file = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
            file.map_err(|error| Error::io(format!("{} (for image_cache)", folder.display()), &error))
        };
        self.folder.as_ref().map(open).transpose()
    }
}

/// The outer `None` is for a field that is no image, and the inner for one that cannot be kept.
fn shrinking(field: &Field, side: u32) -> Option<Option<Pipeline>> {
    field.pipeline().map(|pipeline| pipeline.shrinking(side))
}

struct Kept {
    /// Height, width and channels.
    shape: [usize; 3],
    place: Place,
}

enum Place {
    Memory(Box<[u8]>),
    File(u64),
}

type Page = Box<[OnceLock<Kept>]>;

/// One image field of one source.
pub(crate) struct Shelf {
    /// From a file to what is kept.
    pub shrinking: Pipeline,
    pages: Box<[OnceLock<Page>]>,
}

pub(crate) struct ImageCache {
    /// By source and field.
    shelves: Vec<Vec<Option<Shelf>>>,
    file: Result<Option<File>>,
    budget: u64,
    used: AtomicU64,
}

pub(crate) fn levels(levels: &[u8], [height, width, _]: [usize; 3]) -> Input<'_> {
    Input::Levels { levels, width, height, planar: false }
}

impl ImageCache {
    pub fn new(options: &ImageCacheOptions, data: &Dataset) -> Self {
        let shelves = data.parts.iter().map(|part| {
            let shelf = |field| {
                let shrinking = shrinking(field, options.side)??;
                Some(Shelf {
                    shrinking,
                    pages: (0..part.len().div_ceil(PAGE)).map(|_| OnceLock::new()).collect(),
                })
            };
            part.fields.iter().map(shelf).collect()
        });
        Self { shelves: shelves.collect(), file: options.open(), budget: options.size, used: 0.into() }
    }

    pub fn shelf(&self, source: usize, field: usize) -> Option<&Shelf> {
        self.shelves[source][field].as_ref()
    }

    /// The picture, if it is kept. One on the disk is read into `scratch`.
    pub fn get<'a>(&'a self, shelf: &'a Shelf, sample: u64, scratch: &'a mut Vec<u8>) -> Option<Input<'a>> {
        let Kept { shape, place } =
            shelf.pages[(sample / PAGE) as usize].get()?[(sample % PAGE) as usize].get()?;
        match place {
            Place::Memory(bytes) => Some(levels(bytes, *shape)),
            Place::File(offset) => {
                scratch.resize(shape.iter().product(), 0);
                // If the disk fails, the picture is decoded instead.
                self.file.as_ref().ok()?.as_ref()?.read_exact_at(scratch, *offset).ok()?;
                Some(levels(scratch, *shape))
            }
        }
    }

    /// Where `bytes` more start, if the budget has room for them.
    fn charge(&self, bytes: u64) -> Option<u64> {
        let add = |used: u64| used.checked_add(bytes).filter(|&total| total <= self.budget);
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).ok()
    }

    /// Keeps the picture if there is room. A full disk or memory only ends the cache's growth.
    pub fn put(&self, shelf: &Shelf, sample: u64, shape: [usize; 3], bytes: &[u8]) -> Result<()> {
        let (file, page) =
            (self.file.as_ref().map_err(Clone::clone)?, &shelf.pages[(sample / PAGE) as usize]);
        let slots = if page.get().is_none() { PAGE * SLOT_BYTES } else { 0 };
        let Some(offset) = self.charge(bytes.len() as u64 + slots) else { return Ok(()) };
        let place = match file {
            None => memory::copy(bytes).ok().map(|copy| Place::Memory(copy.into())),
            Some(file) => file.write_all_at(bytes, offset).ok().map(|()| Place::File(offset)),
        };
        let Some(place) = place else {
            self.used.store(self.budget, Ordering::Relaxed);
            return Ok(());
        };
        let page = page.get_or_init(|| (0..PAGE).map(|_| OnceLock::new()).collect());
        let _ = page[(sample % PAGE) as usize].set(Kept { shape, place });
        Ok(())
    }
}
