//! The plan for one picture, which fuses crops, resizes, borders and flips as transforms add them.
//!
//! A crop merges into the stage before it, and flips are deferred to the output pass, where they are free.
//! So the usual recipes need a single stage.

use super::follow::Geometry;
use super::moves::{Move, Moves};
use super::rows::Rows;
use super::stage::{Action, Stage};
use crate::canvas::Canvas;
use crate::error::ImageError;
use crate::geometry::{Rect, Size};
use crate::kernels::border::{Border, PaddingMode};
use crate::kernels::resample::{Filter, Interpolation, Resample, Resizer};
use crate::kernels::warp::Warp;
use crate::mode::Mode;
use crate::pixel_format::{PixelFormat, Scale};

/// A rectangle that the output pass overwrites, after normalising.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patch {
    pub area: Rect,
    pub value: [f64; 4],
    /// A seed for normal noise, which replaces `value`.
    pub noise_seed: Option<u64>,
    /// The scales that the value or the noise is given on.
    pub scales: [Scale; 4],
}

#[derive(Default)]
pub(crate) struct Plan {
    stages: Vec<Stage>,
    /// The format after the transforms that have been planned so far.
    pub format: PixelFormat,
    /// Whether a horizontal flip is pending.
    pub flip_x: bool,
    /// Whether a vertical flip is pending.
    pub flip_y: bool,
    pub patches: Vec<Patch>,
    pub geometry: Geometry,
    pub is_misaligned: bool,
    pub pads_before_normalising: bool,
}

impl Plan {
    /// Starts the plan for a picture of size `source`, reusing the allocations.
    pub fn reset(&mut self, source: Size, mode: Mode) {
        self.stages.clear();
        self.stages.push(Stage { crop: source.whole(), action: None });
        self.format = PixelFormat::new(mode);
        (self.flip_x, self.flip_y) = (false, false);
        self.patches.clear();
        self.geometry.moves.source = source;
        self.geometry.moves.list.clear();
        self.geometry.records.clear();
        (self.is_misaligned, self.pads_before_normalising) = (false, false);
    }

    /// The picture's size after the work that has been planned so far.
    pub fn size(&self) -> Size {
        self.stages[self.stages.len() - 1].output_size()
    }

    fn last_stage(&mut self) -> &mut Stage {
        self.stages.last_mut().expect("a plan starts with a stage")
    }

    /// The last stage, or a new one if the last already has an action.
    fn open_stage(&mut self) -> &mut Stage {
        if self.last_stage().action.is_some() {
            self.stages.push(Stage { crop: self.size().whole(), action: None });
        }
        self.last_stage()
    }

    /// Adds a pass. If it does not commute with flips, call [`Self::apply_pending_flips`] first.
    pub fn push(&mut self, action: Action) {
        self.open_stage().action = Some(action);
    }

    fn note(&mut self, made: Move) {
        self.geometry.moves.list.push(made);
    }

    pub fn flip(&mut self, is_vertical: bool) {
        self.note(Move::Flip { is_vertical });
        *(if is_vertical { &mut self.flip_y } else { &mut self.flip_x }) ^= true;
    }

    /// Turns the pending flips into a pass of their own.
    pub fn apply_pending_flips(&mut self) {
        let (x, y) = (std::mem::take(&mut self.flip_x), std::mem::take(&mut self.flip_y));
        if x || y {
            self.push(Action::Mirror { x, y });
        }
    }

    /// `wanted`, or nearest for palette indices, which must never be blended.
    pub fn allowed_interpolation(&self, wanted: Interpolation) -> Interpolation {
        if self.format.mode == Mode::P { Interpolation::Nearest } else { wanted }
    }

    /// Converts `fill` to a canvas pixel. If it is not grey, adds a pass that lets the canvas hold colour.
    pub fn prepare_fill(&mut self, fill: &[f64]) -> [u8; 4] {
        if self.format.mode.has_float_canvas() {
            return (fill[0] as f32).to_ne_bytes();
        }
        if fill.iter().any(|&value| value != fill[0]) {
            self.push(Action::ExpandGrey);
        }
        std::array::from_fn(|channel| fill[channel % fill.len()].round() as u8)
    }

    /// Crops to `rect`, which is in the coordinates that the picture has after its pending flips.
    pub fn crop(&mut self, mut rect: Rect) {
        self.note(Move::Crop(rect));
        let picture = self.size();
        if self.flip_x {
            rect.x = picture.width - rect.size.width - rect.x;
        }
        if self.flip_y {
            rect.y = picture.height - rect.size.height - rect.y;
        }
        match &mut self.last_stage().action {
            Some(Action::Resample(resample)) => resample.window = resample.window.sub(rect),
            Some(Action::Border(border)) => {
                border.x -= rect.x as isize;
                border.y -= rect.y as isize;
                border.size = rect.size;
            }
            _ => {
                let stage = self.open_stage();
                stage.crop = stage.crop.sub(rect);
            }
        }
    }

    /// Crops to `rect`, and drops the objects whose centres lie outside it.
    pub fn crop_by_centres(&mut self, rect: Rect) {
        self.note(Move::KeepCentres(rect));
        self.crop(rect);
    }

    pub fn resize(&mut self, to: Size, wanted: Filter) {
        let (from, interpolation) = (self.size(), self.allowed_interpolation(wanted.interpolation));
        if to == from {
            return;
        }
        self.note(Move::Resize(to));
        // Nearest rounds in one direction, so it does not commute with flips.
        if interpolation == Interpolation::Nearest {
            self.apply_pending_flips();
        }
        // A mask that is forced to nearest samples at the pixels' centres, to stay aligned with its picture.
        let antialias = wanted.antialias || interpolation != wanted.interpolation;
        let filter = Filter { interpolation, antialias };
        self.push(Action::Resample(Resample { from, to, window: to.whole(), filter }));
    }

    pub fn pad(&mut self, sides @ [left, top, right, bottom]: [usize; 4], fill: &[f64], mode: PaddingMode) {
        if sides == [0; 4] {
            return;
        }
        self.note(Move::Pad(sides, mode));
        let (size, fill) = (self.size().padded(sides), self.prepare_fill(fill));
        let (x, y) = (if self.flip_x { right } else { left }, if self.flip_y { bottom } else { top });
        self.push(Action::Border(Border { x: x as isize, y: y as isize, size, fill, mode }));
    }

    /// Adds `warp`, which shows `fill` where it has no pixels.
    pub fn warp(&mut self, warp: Warp, fill: &[f64]) {
        let (interpolation, fill) = (self.allowed_interpolation(warp.interpolation), self.prepare_fill(fill));
        self.apply_pending_flips();
        self.note(Move::Warp(warp));
        self.push(Action::Warp(Warp { interpolation, fill, ..warp }));
    }

    /// Gives a class map the size of its picture and then that one's `moves`, without blending. New pixels get `fill`.
    pub fn replay(&mut self, moves: &Moves, fill: f64) {
        let (size, interpolation) = (self.size(), Interpolation::Nearest);
        self.is_misaligned = size == moves.source.transposed() && !size.has_aspect_of(moves.source);
        for &one in [Move::Resize(moves.source)].iter().chain(&moves.list) {
            match one {
                Move::Crop(rect) => self.crop(rect),
                Move::KeepCentres(_) => {}
                Move::Resize(size) => self.resize(size, Filter { interpolation, antialias: true }),
                Move::Pad(sides, mode) => self.pad(sides, &[fill], mode),
                Move::Flip { is_vertical } => self.flip(is_vertical),
                Move::Warp(warp) => self.warp(Warp { interpolation, ..warp }, &[fill]),
            }
        }
    }

    /// Fails if any stage would give more than `max_pixels`.
    pub fn check_size(&self, max_pixels: u64) -> Result<(), ImageError> {
        self.stages.iter().try_for_each(|stage| stage.output_size().within(max_pixels).map(drop))
    }

    /// Makes the first stage read a source that is 1, 2, 4 or 8 times smaller, and returns that factor.
    ///
    /// The factor is the largest with which the resize does not enlarge. The crop moves by half a pixel at most.
    pub fn use_draft(&mut self) -> usize {
        let Stage { crop, action: Some(Action::Resample(resample)) } = &mut self.stages[0] else { return 1 };
        let reduction =
            (resample.from.width / resample.to.width).min(resample.from.height / resample.to.height);
        let factor = 1 << reduction.clamp(1, 8).ilog2();
        let edge = |at: usize| (at + factor / 2) / factor;
        let (x, y) = (edge(crop.x), edge(crop.y));
        resample.from =
            Size { width: edge(crop.x + crop.size.width) - x, height: edge(crop.y + crop.size.height) - y };
        *crop = Rect { x, y, size: resample.from };
        factor
    }

    /// The region of the source that the result depends on.
    pub fn source_rect(&self) -> Rect {
        self.stages[0].input_rect()
    }

    /// Runs the stages on the `whole` source, or else on `canvas`, which then holds just [`Self::source_rect`].
    pub fn run<'a>(
        &self,
        resizer: &'a mut Resizer,
        mut whole: Option<&'a Canvas>,
        canvas: &'a mut Canvas,
        spare: &mut Canvas,
    ) -> Result<Rows<'a>, ImageError> {
        let mut rect = canvas.size.whole();
        for (index, stage) in self.stages.iter().enumerate() {
            if index > 0 || whole.is_some() {
                rect = stage.input_rect();
            }
            if let Some(Action::Resample(resample)) = stage.action
                && index + 1 == self.stages.len()
                && resample.prepare(&mut resizer.convolution, rect, self.format.mode)
            {
                return Ok(Rows::Resized(whole.unwrap_or(canvas), &mut resizer.convolution));
            }
            if let Some(action) = stage.action {
                spare.reserve(stage.output_size())?;
                action.apply(resizer, whole.take().unwrap_or(canvas), rect, self.format.mode, spare)?;
                std::mem::swap(canvas, spare);
                rect = canvas.size.whole();
            }
        }
        Ok(Rows::Stored(whole.unwrap_or(canvas), rect))
    }
}
