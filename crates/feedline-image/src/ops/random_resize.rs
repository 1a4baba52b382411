//! `ScaleJitter` and `RandomShortestSize` resize by a random factor, and keep the aspect ratio.

use feedline_order::Rng;

use crate::check;
use crate::error::ImageError;
use crate::geometry::Size;
use crate::kernels::resample::Filter;
use crate::op::{Effects, Op};
use crate::plan::Planner;
use crate::signature::Step;

pub(crate) enum Factor<'a> {
    /// A multiple within `range` of the factor that fits the picture into `target`, which is a width and a height.
    Jitter { target: [u32; 2], range: [f64; 2] },
    /// The factor that gives the shorter side one of `sides`, or the longer `max_size` if that is less.
    Shortest { sides: &'a [u32], max_size: Option<u32> },
}

pub(crate) struct RandomResize<'a>(pub Factor<'a>, pub Filter);

impl Factor<'_> {
    fn draw(&self, Size { width, height }: Size, rng: &mut Rng) -> f64 {
        let ratio = |to: u32, from: usize| f64::from(to) / from as f64;
        match *self {
            Self::Jitter { target, range } => {
                ratio(target[0], width).min(ratio(target[1], height)) * rng.between(range[0], range[1])
            }
            Self::Shortest { sides, max_size } => {
                let factor = ratio(sides[rng.below(sides.len() as u64) as usize], width.min(height));
                max_size.map_or(factor, |longest| factor.min(ratio(longest, width.max(height))))
            }
        }
    }
}

impl Op for RandomResize<'_> {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        match self.0 {
            Factor::Jitter { target, range } => {
                check::size("ScaleJitter", target)?;
                check::range("ScaleJitter: scale_range", range, 0.001, 1000.0)
            }
            Factor::Shortest { sides, max_size } => check::require(
                !sides.is_empty() && !sides.contains(&0) && max_size != Some(0),
                "RandomShortestSize: give one min_size or more, and no size below 1",
            ),
        }
    }

    fn plan(&self, planner: &mut Planner) -> Result<(), ImageError> {
        planner.warp_like_leader(true, |plan, rng| {
            let (size, factor) = (plan.size(), self.0.draw(plan.size(), rng));
            let [width, height] =
                [size.width, size.height].map(|side| ((side as f64 * factor) as u32).max(1));
            plan.resize([height, width].into(), self.1);
        });
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        Some(match self.0 {
            Factor::Jitter { range, .. } => Step::new("ScaleJitter", &range),
            Factor::Shortest { sides, .. } => Step::new("RandomShortestSize", &[sides.len() as f64]),
        })
    }

    fn resize_filter(&self) -> Option<Filter> {
        Some(self.1)
    }
}
