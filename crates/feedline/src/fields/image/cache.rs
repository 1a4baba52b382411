//! Keeps decoded and shrunk pictures for later epochs, in memory or in a nameless file.
//!
//! A picture is shrunk whether or not there is room for it, so no result depends on what has been kept. Nothing is
//! evicted: every epoch reads every sample once, so no picture is worth more than another.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use feedline_core::{DType, DecodeError, Error, Result, memory};
use feedline_formats::content::{ArrayView, Shape};
use feedline_image::{Picture, Pipeline};
use serde::Deserialize;

/// Slots are allocated this many at a time, so that a huge dataset costs only what the budget holds of it.
const PAGE_SLOTS: u64 = 256;
const PAGE_BYTES: u64 = PAGE_SLOTS * size_of::<OnceLock<Entry>>() as u64;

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

    pub(super) fn open_file(&self) -> Result<Option<File>> {
        let open = |folder: &PathBuf| {
            let file = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
            file.map_err(|error| Error::io(format!("{} (for image_cache)", folder.display()), &error))
        };
        self.folder.as_ref().map(open).transpose()
    }
}

/// The budget and the file that all of a loader's image fields share.
#[derive(Debug)]
pub(crate) struct ImageCache {
    options: ImageCacheOptions,
    file: Result<Option<File>>,
    used: AtomicU64,
    hits: AtomicU64,
}

impl ImageCache {
    pub fn new(options: &ImageCacheOptions) -> Arc<Self> {
        Arc::new(Self { options: options.clone(), file: options.open_file(), used: 0.into(), hits: 0.into() })
    }

    /// The number of pictures that did not have to be decoded.
    pub fn hits(&self) -> u64 {
        self.hits.load(Ordering::Relaxed)
    }

    /// Stores `pixels` if the budget has room for them and for `overhead`. A full disk or memory only ends the growth.
    fn store(&self, pixels: &[u8], overhead: u64) -> Result<Option<Pixels>> {
        let (file, budget) = (self.file.as_ref().map_err(Clone::clone)?, self.options.size);
        let add =
            |used: u64| used.checked_add(pixels.len() as u64 + overhead).filter(|&total| total <= budget);
        let Ok(offset) = self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add) else {
            return Ok(None);
        };
        let stored = match file {
            None => memory::copy(pixels).ok().map(|copy| Pixels::Memory(copy.into())),
            Some(file) => file.write_all_at(pixels, offset).ok().map(|()| Pixels::File { offset }),
        };
        if stored.is_none() {
            self.used.store(budget, Ordering::Relaxed);
        }
        Ok(stored)
    }
}

#[derive(Debug)]
struct Entry {
    /// Height, width and channels.
    shape: [usize; 3],
    /// The width and the height before shrinking.
    stored: [usize; 2],
    pixels: Pixels,
}

#[derive(Debug)]
enum Pixels {
    Memory(Box<[u8]>),
    File { offset: u64 },
}

type Page = Box<[OnceLock<Entry>]>;

/// The cached pictures of one member of one dataset.
#[derive(Debug)]
pub(super) struct FieldCache {
    shared: Arc<ImageCache>,
    /// Makes the picture that is kept from a file.
    shrinking: Pipeline,
    pages: Box<[OnceLock<Page>]>,
}

impl FieldCache {
    /// `None` if the pictures of `pipeline` cannot be cached.
    pub fn new(shared: &Arc<ImageCache>, pipeline: &Pipeline, samples: u64) -> Option<Self> {
        let pages = (0..samples.div_ceil(PAGE_SLOTS)).map(|_| OnceLock::new()).collect();
        Some(Self { shared: shared.clone(), shrinking: pipeline.for_cache(shared.options.side)?, pages })
    }

    /// Whether this cache holds what `pipeline` would keep of the same member.
    pub fn serves(&self, pipeline: &Pipeline) -> bool {
        pipeline.for_cache(self.shared.options.side).as_ref() == Some(&self.shrinking)
    }

    /// The shrunk picture of `sample`, and its stored size. If it is not kept, `decode` runs the pipeline that it is given.
    pub fn get_or_insert<'a, 'p>(
        &'a self,
        sample: u64,
        scratch: &'a mut Vec<u8>,
        decode: impl FnOnce(&'p Pipeline) -> Result<Picture<'p>, DecodeError>,
    ) -> Result<(ArrayView<'a>, [usize; 2]), DecodeError>
    where
        'a: 'p,
    {
        let view = |bytes, shape: &[usize], stored| {
            Ok((ArrayView { bytes, dtype: DType::UInt8, shape: Shape::new(shape)? }, stored))
        };
        let (page, slot) = (&self.pages[(sample / PAGE_SLOTS) as usize], (sample % PAGE_SLOTS) as usize);
        if let Some(entry) = page.get().and_then(|page| page[slot].get())
            && self.load(entry, scratch)
        {
            self.shared.hits.fetch_add(1, Ordering::Relaxed);
            return view(
                if let Pixels::Memory(bytes) = &entry.pixels { bytes } else { scratch },
                &entry.shape,
                entry.stored,
            );
        }

        let picture = decode(&self.shrinking)?;
        let (shape, stored) = (picture.shape(), picture.geometry().moves.source());
        scratch.resize(shape.iter().product(), 0);
        picture.write(scratch);
        if let Some(pixels) = self.shared.store(scratch, if page.get().is_none() { PAGE_BYTES } else { 0 })? {
            let page = page.get_or_init(|| (0..PAGE_SLOTS).map(|_| OnceLock::new()).collect());
            let _ = page[slot].set(Entry { shape, stored, pixels });
        }
        view(scratch, &shape, stored)
    }

    /// Reads an entry that is on the disk into `scratch`. If the disk fails, the picture has to be decoded again.
    fn load(&self, entry: &Entry, scratch: &mut Vec<u8>) -> bool {
        let (Pixels::File { offset }, Ok(Some(file))) = (&entry.pixels, &self.shared.file) else {
            return true;
        };
        scratch.resize(entry.shape.iter().product(), 0);
        file.read_exact_at(scratch, *offset).is_ok()
    }
}
