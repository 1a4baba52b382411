//! `ColorJitter` changes brightness, contrast, saturation and hue in a random order.

use crate::check;
use crate::error::ImageError;
use crate::kernels::enhance::{brightness, contrast, hue, saturation};
use crate::kernels::pointwise::ColourKernel;
use crate::op::{Effects, Op};
use crate::pixel_format::PixelFormat;
use crate::plan::{Action, Planner};

const NAMES: [&str; 4] = ["brightness", "contrast", "saturation", "hue"];
const KERNELS: [ColourKernel; 4] = [brightness, contrast, saturation, hue];

pub(crate) struct ColorJitter {
    /// The range of each adjustment, in the order of [`NAMES`]. `None` leaves it out.
    pub ranges: [Option<[f64; 2]>; 4],
}

impl Op for ColorJitter {
    fn effects(&self) -> Effects {
        Effects::COLOUR | Effects::RANDOM
    }

    fn check(&self) -> Result<(), String> {
        NAMES.into_iter().zip(self.ranges).try_for_each(|(name, range)| {
            let (min, max) = if name == "hue" { (-0.5, 0.5) } else { (0.0, f64::MAX) };
            range.map_or(Ok(()), |range| check::range(&format!("ColorJitter: {name}"), range, min, max))
        })
    }

    fn check_input(&self, input: &PixelFormat) -> Result<(), String> {
        check::photographic("ColorJitter", input)
    }

    fn plan(&self, Planner { plan, colour_rng, .. }: &mut Planner) -> Result<(), ImageError> {
        let mut order = [0, 1, 2, 3];
        for last in (1..order.len()).rev() {
            order.swap(last, colour_rng.below(last as u64 + 1) as usize);
        }
        for index in order {
            if let Some([low, high]) = self.ranges[index] {
                plan.push(Action::Colour(KERNELS[index], colour_rng.between(low, high)));
            }
        }
        Ok(())
    }

    fn differs_on_raw_pixels(&self, input: &PixelFormat) -> Option<&'static str> {
        input.is_normalised.then_some("ColorJitter")
    }
}
