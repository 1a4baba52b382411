//! `RandomIoUCrop` is the crop of SSD: it keeps enough of at least one of the picture's boxes.

use feedline_order::Rng;

use crate::check;
use crate::error::ImageError;
use crate::geometry::{Rect, Size};
use crate::op::{Effects, Op};
use crate::plan::{Planner, is_centred_in};
use crate::signature::Step;

/// The overlaps that are drawn for one picture before it is left whole. torchvision would go on for ever.
const MOST_ROUNDS: usize = 64;
const MOST_TRIALS: u32 = 10_000;

pub(crate) struct RandomIoUCrop<'a> {
    pub scale: [f64; 2],
    pub ratio: [f64; 2],
    pub overlaps: &'a [f64],
    pub trials: u32,
}

fn intersection_over_union([left, top, right, bottom]: [f64; 4], Rect { x, y, size }: Rect) -> f64 {
    let shared = |low: f64, high: f64, start: usize, len: usize| {
        (high.min((start + len) as f64) - low.max(start as f64)).max(0.0)
    };
    let both = shared(left, right, x, size.width) * shared(top, bottom, y, size.height);
    both / ((right - left) * (bottom - top) + size.area() as f64 - both)
}

impl RandomIoUCrop<'_> {
    /// `None` leaves the picture whole.
    fn draw(&self, picture: Size, boxes: &[[f64; 4]], rng: &mut Rng) -> Option<Rect> {
        for _ in (0..MOST_ROUNDS).take_while(|_| !boxes.is_empty()) {
            let overlap = self.overlaps[rng.below(self.overlaps.len() as u64) as usize];
            if overlap >= 1.0 {
                break;
            }
            let mut crops = (0..self.trials).filter_map(|_| self.draw_rect(picture, rng));
            let fits = |&rect: &Rect| {
                let keeps =
                    |&edges| is_centred_in(edges, rect) && intersection_over_union(edges, rect) >= overlap;
                boxes.iter().any(keeps)
            };
            if let Some(rect) = crops.find(fits) {
                return Some(rect);
            }
        }
        None
    }

    fn draw_rect(&self, picture: Size, rng: &mut Rng) -> Option<Rect> {
        let mut share_of = |len: usize, [low, high]: [f64; 2]| (len as f64 * rng.between(low, high)) as usize;
        let (width, height) = (share_of(picture.width, self.scale), share_of(picture.height, self.scale));
        let [x, y] = [picture.width - width, picture.height - height].map(|room| share_of(room, [0.0, 1.0]));
        let has_shape = (self.ratio[0]..=self.ratio[1]).contains(&(width as f64 / height as f64));
        has_shape.then_some(Rect { x, y, size: Size { width, height } })
    }
}

impl Op for RandomIoUCrop<'_> {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY | Effects::RANDOM | Effects::NEEDS_BOXES
    }

    fn check(&self) -> Result<(), String> {
        check::range("RandomIoUCrop: (min_scale, max_scale)", self.scale, 0.0, 1.0)?;
        check::range("RandomIoUCrop: (min_aspect_ratio, max_aspect_ratio)", self.ratio, 0.0, f64::MAX)?;
        check::require(
            !self.overlaps.is_empty() && (1..=MOST_TRIALS).contains(&self.trials),
            format!("RandomIoUCrop: give at least one of sampler_options, and 1 to {MOST_TRIALS} trials"),
        )
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        let stored = planner.boxes;
        planner.warp_like_leader(true, |plan, rng| {
            let boxes: Vec<_> = plan.geometry.moves.boxes(stored).flatten().collect();
            if let Some(rect) = self.draw(plan.size(), &boxes, rng) {
                plan.crop_by_centres(rect);
            }
        });
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        let arguments = [&self.scale, &self.ratio, self.overlaps, &[self.trials.into()]].concat();
        Some(Step::new("RandomIoUCrop", &arguments))
    }
}
