//! `Resize` scales the picture to an exact size, or to a given shorter side.

use crate::check;
use crate::error::ImageError;
use crate::geometry::ResizeTo;
use crate::kernels::resample::Filter;
use crate::op::{Effects, Op};
use crate::plan::Planner;
use crate::signature::Step;

pub(crate) struct Resize {
    pub to: ResizeTo,
    pub filter: Filter,
}

impl Op for Resize {
    fn effects(&self) -> Effects {
        Effects::GEOMETRY
    }

    fn check(&self) -> Result<(), String> {
        match self.to {
            ResizeTo::Exact { height, width } => check::size("Resize", [height, width]),
            ResizeTo::Shorter { shorter, max_size } => {
                check::size("Resize", [shorter; 2])?;
                let problem = format!("Resize: max_size must be greater than size ({shorter})");
                check::require(max_size.is_none_or(|longer| longer > shorter), problem)
            }
        }
    }

    fn plan(&self, Planner { plan, .. }: &mut Planner) -> Result<(), ImageError> {
        plan.resize(plan.size().resized(self.to), self.filter);
        Ok(())
    }

    fn signature(&self) -> Option<Step> {
        Some(Step { output_size: Some(self.to), only_resizes: true, ..Step::new("Resize", &[]) })
    }

    fn resize_filter(&self) -> Option<Filter> {
        Some(self.filter)
    }
}
