//! What a transform uses to plan one picture: the plan, the random generators and the leader to follow.

use feedline_order::{Rng, hash};

use super::follow::{Leader, PaddedCrop, Policy, Record, Relation};
use super::fusion::Plan;
use super::moves::Boxes;
use crate::error::ImageError;
use crate::geometry::Size;
use crate::kernels::border::{Padding, PaddingMode};
use crate::kernels::resample::Filter;

pub(crate) struct Planner<'a> {
    pub plan: &'a mut Plan,
    /// For draws that move pixels. They have their own generator, so a mask without colour changes draws the same.
    pub geometry_rng: Rng,
    /// For all other draws.
    pub colour_rng: Rng,
    /// Whether every remaining transform only erases or converts, so that no kernel will read the pixels again.
    pub kernels_are_done: bool,
    /// The boxes of the picture's objects, as they are stored.
    pub boxes: Boxes<'a>,
    following: Option<(Leader<'a>, Policy, Filter)>,
}

impl<'a> Planner<'a> {
    pub fn new(plan: &'a mut Plan, seed: u64, boxes: Boxes<'a>) -> Self {
        let (geometry_rng, colour_rng) = (Rng::new(seed), Rng::new(hash(&[seed, 1])));
        Self { plan, geometry_rng, colour_rng, kernels_are_done: false, boxes, following: None }
    }

    /// Makes the picture follow `leader`. `filter` is for any extra resizing that following takes.
    pub fn set_leader(&mut self, leader: Leader<'a>, has_random_geometry: bool, filter: Filter) {
        self.following =
            Some((leader, leader.policy(self.plan.geometry.moves.source, has_random_geometry), filter));
    }

    /// Plans a transform that pads or crops, and that gives a picture of `size`. Returns the border and the crop.
    ///
    /// Usually `own_crop` does the work, with the geometry generator. A follower replays its leader's crop
    /// instead, filling any border as `padding` says (or with black) and resizing with `filter` (or its
    /// pipeline's).
    pub fn follow_or_crop(
        &mut self,
        size: Size,
        padding: Option<&Padding>,
        filter: Option<Filter>,
        own_crop: impl FnOnce(&mut Plan, &mut Rng) -> Result<PaddedCrop, ImageError>,
    ) -> Result<PaddedCrop, ImageError> {
        let before = self.plan.size();
        let Some((record, pipeline_filter)) = self.record_to_follow() else {
            let crop = own_crop(self.plan, &mut self.geometry_rng)?;
            self.record(before, crop);
            return Ok(crop);
        };
        let filter = filter.unwrap_or(pipeline_filter);
        let (mut crop, is_exact) = record.scaled_to(before);
        // Rounding to a coarser picture's pixels would shift it against the leader, so enlarge it first.
        if !is_exact && before.area() < record.before.area() {
            self.plan.resize(record.before, filter);
            crop = record.crop;
        }
        match padding {
            Some(padding) => self.plan.pad(crop.sides, &padding.fill, padding.mode),
            None => self.plan.pad(crop.sides, &[0.0], PaddingMode::Constant),
        }
        self.plan.crop(crop.rect);
        self.plan.resize(size, filter);
        self.geometry_rng = record.rng.clone();
        self.record(record.before, record.crop);
        Ok(record.crop)
    }

    /// Plans a transform whose draws do not depend on the picture's size, such as a rotation.
    ///
    /// To move like its leader, a picture is first given the same proportions, or with `needs_size` the same size.
    pub fn warp_like_leader(&mut self, needs_size: bool, plan: impl FnOnce(&mut Plan, &mut Rng)) {
        let before = self.plan.size();
        if let Some((record, filter)) = self.record_to_follow()
            && (needs_size || !before.has_aspect_of(record.before))
        {
            self.plan.resize(record.before, filter);
        }
        plan(self.plan, &mut self.geometry_rng);
        self.record(before, PaddedCrop { sides: [0; 4], rect: before.whole() });
    }

    /// Records what a transform did to a picture of size `before`. Call it after the transform's draws.
    fn record(&mut self, before: Size, crop: PaddedCrop) {
        self.plan.geometry.records.push(Record { before, crop, rng: self.geometry_rng.clone() });
    }

    /// The leader's record of the current transform and the filter to resize with, if the picture must replay it.
    fn record_to_follow(&mut self) -> Option<(&'a Record, Filter)> {
        let (leader, policy, filter) = self.following?;
        let record = leader.geometry.records.get(self.plan.geometry.records.len())?;
        let (ours, theirs) = (self.plan.size(), record.before);
        if ours == theirs && leader.relation != Relation::SameView {
            return None;
        }
        // Resizing two pictures alike can leave their sizes a pixel apart, which is not worth a warning.
        let sizes_differ = ours.width.abs_diff(theirs.width).max(ours.height.abs_diff(theirs.height)) > 1;
        self.plan.is_misaligned |= policy == Policy::Warn && sizes_differ;
        (policy == Policy::Follow).then_some((record, filter))
    }
}
