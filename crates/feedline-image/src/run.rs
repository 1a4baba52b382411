//! What one run of a pipeline is given besides its picture, and the memory that it works in.

use crate::canvas::Canvas;
use crate::codecs::Decoder;
use crate::jpeg::EntryPoints;
use crate::kernels::resample::Resizer;
use crate::plan::{Boxes, Leader, Moves, Plan};

/// The circumstances of one run.
#[derive(Default)]
pub struct Run<'a> {
    /// The random choices depend on this alone, and on any `boxes`.
    pub seed: u64,
    pub max_pixels: u64,
    /// A picture that was run with the same seed, by a pipeline that this one can follow.
    pub leader: Option<Leader<'a>>,
    /// For a class map, the moves of its picture, and the class of the pixels that they add.
    pub replay: Option<(&'a Moves, f64)>,
    /// The picture's objects, for the transforms that look at them.
    pub boxes: Boxes<'a>,
    /// What is known about the file from earlier runs. This run adds to it.
    pub learnt: Option<&'a mut EntryPoints>,
    pub sharing: Option<Sharing>,
}

/// Says that several runs in a row read one file in one way, so that it may be decoded once for all.
#[derive(Clone, Copy)]
pub struct Sharing {
    /// Equal for those runs, and for no others.
    pub key: [u64; 4],
    /// How many of them are left, this one included.
    pub runs: usize,
}

/// One thread's working memory, reused from picture to picture.
#[derive(Default)]
pub struct Scratch {
    pub(crate) decoder: Decoder,
    pub(crate) plan: Plan,
    pub(crate) resizer: Resizer,
    pub(crate) canvas: Canvas,
    pub(crate) spare: Canvas,
    /// A whole picture that runs share, and their key.
    pub(crate) whole: Canvas,
    pub(crate) whole_key: Option<[u64; 4]>,
}
