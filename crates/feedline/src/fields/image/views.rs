//! Decides which of a sample's pictures share their random draws and their geometry, as a photo and its mask do.
//!
//! Saved states depend on the view numbers. By default, a field's number is how many earlier image fields name the
//! same member.

use std::cmp::Reverse;

use feedline_core::{ErrorKind, Result};
use feedline_formats::Selector;
use feedline_image::{Mode, Pipeline, Relation};
use xxhash_rust::xxh3::xxh3_64;

use crate::read::Located;

/// How one image field draws.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct View {
    /// Fields with the same number get the same random draws.
    pub number: u64,
    /// The field whose geometry this one follows.
    pub leader: Option<(usize, Relation)>,
    /// The field seems to be a mask, but it is not clear of which picture.
    pub is_in_doubt: bool,
}

/// The views of one dataset's fields. They hold for as long as its samples' pictures are the same members.
#[derive(Default)]
pub(super) struct Views {
    /// For each image field, the member that it read.
    members: Vec<Option<usize>>,
    views: Vec<View>,
}

impl Views {
    /// Assigns the views anew if `sample` calls for it. `pipelines` has an item for each field: `None` unless it is an image.
    pub fn update<'a>(
        &mut self,
        pipelines: impl Iterator<Item = Option<&'a Pipeline>> + Clone,
        selectors: &[Selector],
        sample: &Located,
    ) {
        let has_several = pipelines.clone().flatten().nth(1).is_some();
        let members = pipelines.clone().zip(selectors).map(|(pipeline, selector)| match pipeline {
            Some(_) if has_several => sample.select(selector).ok().map(|found| found[0].name),
            _ => pipeline.map(|_| 0),
        });
        if !members.clone().eq(self.members.iter().copied()) {
            self.members = members.collect();
            self.views = assign(&pipelines.collect::<Vec<_>>(), selectors, &self.members);
        }
    }

    pub fn of(&self, field: usize) -> View {
        self.views[field]
    }
}

/// Fails if `pipeline` cannot have the same geometry as those of the `others` that name its view.
pub(super) fn check<'a>(pipeline: &Pipeline, mut others: impl Iterator<Item = &'a Pipeline>) -> Result<()> {
    let Some(view) = &pipeline.view else { return Ok(()) };
    if others.any(|other| other.view == pipeline.view && !other.signature().matches(&pipeline.signature())) {
        return Err(ErrorKind::Argument.error(format!(
            "the fields of view {view:?} cannot share their geometry. Give them the same crops, borders, flips and \
             rotations in the same order (sizes, filters and fills may differ), or different views"
        )));
    }
    Ok(())
}

/// An image field, and the stored member that it reads in the sample at hand.
#[derive(Clone, Copy)]
struct ImageField<'a> {
    at: usize,
    member: usize,
    pipeline: &'a Pipeline,
}

impl ImageField<'_> {
    /// The higher this is, the more likely the field is a mask rather than a photo.
    fn mask_score(&self) -> u8 {
        u8::from(self.pipeline.mode == Mode::L) + 2 * u8::from(self.pipeline.mode.keeps_values())
    }

    fn relation_to(&self, leader: &Self) -> Relation {
        match self.mask_score() > leader.mask_score() {
            true if self.pipeline.mode.keeps_values() || self.pipeline.asks_for_nearest() => Relation::Mask,
            true => Relation::MaybeMask,
            false => Relation::Unknown,
        }
    }

    /// How well the two fields' sizes agree: 2 for all their transforms, 1 for the output alone, and else 0.
    fn likeness(&self, other: &Self) -> u8 {
        self.pipeline.signature().size_agreement(&other.pipeline.signature())
    }
}

/// Gives each field a view. `members` says which of the sample's members each image field reads.
fn assign(pipelines: &[Option<&Pipeline>], selectors: &[Selector], members: &[Option<usize>]) -> Vec<View> {
    let default_view = |at: usize| {
        let is_alike = |&other: &usize| {
            pipelines[other].is_some() && selectors[other].member() == selectors[at].member()
        };
        View { number: (0..at).filter(is_alike).count() as u64, leader: None, is_in_doubt: false }
    };
    let mut views: Vec<_> = (0..pipelines.len()).map(default_view).collect();
    let fields = (0..pipelines.len())
        .filter_map(|at| Some(ImageField { at, member: members[at]?, pipeline: pipelines[at]? }));
    let (named, mut unnamed): (Vec<_>, Vec<_>) = fields.partition(|one| one.pipeline.view.is_some());

    for one in &named {
        let view = named.iter().filter(|other| other.pipeline.view == one.pipeline.view);
        let leader = view.min_by_key(|other| other.mask_score()).filter(|leader| leader.at != one.at);
        let number = xxh3_64(one.pipeline.view.as_deref().unwrap_or_default().as_bytes());
        views[one.at] =
            View { number, leader: leader.map(|leader| (leader.at, Relation::SameView)), is_in_doubt: false };
    }

    // The photo's fields are settled first, so that they keep their draws and masks follow them.
    let all = unnamed.clone();
    let fields_of = |member: usize| all.iter().filter(move |one| one.member == member);
    unnamed.sort_by_key(|one| {
        let same = || fields_of(one.member);
        (
            same().map(ImageField::mask_score).min(),
            usize::MAX - same().count(),
            same().next().map(|first| first.at),
        )
    });
    for (count, one) in unnamed.iter().enumerate() {
        let settled = &unnamed[..count];
        // Two fields for one member are two views of it.
        let siblings = || settled.iter().filter(|other| other.member == one.member);
        // A leader reads another member, follows no field itself, and leads no sibling of this one.
        let is_free = |other: &&ImageField| {
            other.member != one.member
                && views[other.at].leader.is_none()
                && !siblings().any(|sibling| views[sibling.at].leader.is_some_and(|(at, _)| at == other.at))
        };
        let candidates = settled
            .iter()
            .filter(is_free)
            .filter(|other| one.pipeline.signature().can_follow(&other.pipeline.signature()));
        let candidates: Vec<_> = candidates.collect();
        let leader = candidates.iter().min_by_key(|other| Reverse(one.likeness(other)));
        let is_in_doubt = one.pipeline.has_random_geometry()
            && match leader {
                Some(leader) => one.likeness(leader) == 0 && candidates.len() > fields_of(one.member).count(),
                None => settled.iter().chain(&named).filter(is_free).any(|other| {
                    other.pipeline.has_random_geometry() && one.relation_to(other) == Relation::Mask
                }),
            };
        views[one.at].is_in_doubt = is_in_doubt;
        if let Some(leader) = leader {
            views[one.at].number = views[leader.at].number;
            views[one.at].leader = Some((leader.at, one.relation_to(leader)));
        } else if one.pipeline.is_random()
            && siblings()
                .any(|other| other.pipeline.is_random() && views[other.at].number == views[one.at].number)
        {
            views[one.at].number = (pipelines.len() + one.at) as u64;
        }
    }
    views
}
