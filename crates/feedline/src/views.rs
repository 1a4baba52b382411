//! Which of a sample's pictures share their random draws and their geometry.
//!
//! Saved states depend on the numbers here: a field's is by default how many earlier fields spell its member alike.

use std::cmp::Reverse;

use feedline_core::{ErrorKind, Result};
use feedline_image::{Bond, Mode, Pipeline, ResizeTo, Transform};
use xxhash_rust::xxh3::xxh3_64;

use crate::field::Field;

/// How one image field draws.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct View {
    /// Fields with one number have the same random draws.
    pub number: u64,
    /// The field whose geometry it follows.
    pub leader: Option<(usize, Bond)>,
    /// It seems to be a mask, but it is not clear of which field.
    pub is_in_doubt: bool,
}

/// Fails if fields of one named view cannot have one geometry.
pub(crate) fn check(fields: &[Field]) -> Result<()> {
    let named = || fields.iter().filter_map(Field::pipeline).filter(|pipeline| pipeline.view.is_some());
    match named().find(|a| named().any(|b| a.view == b.view && a.moves(false) != b.moves(false))) {
        None => Ok(()),
        Some(pipeline) => Err(ErrorKind::Argument.error(format!(
            "the fields of view {:?} cannot share their geometry. Give them the same crops, borders, flips and \
             rotations in the same order (sizes, filters and fills may differ), or different views",
            pipeline.view.as_deref().unwrap_or_default()
        ))),
    }
}

/// An image field, and the stored member that it reads in the sample at hand.
#[derive(Clone, Copy)]
struct Reading<'a> {
    at: usize,
    member: usize,
    pipeline: &'a Pipeline,
}

impl Reading<'_> {
    /// Lower for what is more likely the photo than its mask.
    fn rank(&self) -> u8 {
        u8::from(self.pipeline.mode == Mode::L) + 2 * u8::from(self.pipeline.mode.keeps_values())
    }

    fn bond_to(&self, leader: &Self) -> Bond {
        match self.rank() > leader.rank() {
            true if self.pipeline.mode.keeps_values() || self.pipeline.asks_for_nearest() => Bond::Mask,
            true => Bond::Grey,
            false => Bond::Unsure,
        }
    }

    /// Higher the more their sizes agree: all of them, or else the last.
    fn likeness(&self, other: &Self) -> u8 {
        let (ours, theirs) = (self.pipeline.moves(true), other.pipeline.moves(true));
        u8::from(ours == theirs) + u8::from(last_size(&ours) == last_size(&theirs))
    }
}

fn last_size(moves: &[Transform]) -> Option<ResizeTo> {
    moves.iter().rev().find_map(|one| match *one {
        Transform::Resize { to, .. } => Some(to),
        Transform::CenterCrop { size: [height, width] }
        | Transform::RandomCrop { size: [height, width], .. }
        | Transform::RandomResizedCrop { size: [height, width], .. } => {
            Some(ResizeTo::Exact { height, width })
        }
        _ => None,
    })
}

/// A view for each field. `members` has, for each image field, which of the sample's members it reads.
pub(crate) fn assign(fields: &[Field], members: &[Option<usize>]) -> Vec<View> {
    let spelt_alike = |at: usize| {
        let earlier = fields[..at].iter().filter(|field| field.pipeline().is_some());
        earlier.filter(|field| field.member() == fields[at].member()).count() as u64
    };
    let mut views: Vec<_> = (0..fields.len())
        .map(|at| View { number: spelt_alike(at), leader: None, is_in_doubt: false })
        .collect();
    let readings = (0..fields.len())
        .filter_map(|at| Some(Reading { at, member: members[at]?, pipeline: fields[at].pipeline()? }));
    let (named, mut unnamed): (Vec<_>, Vec<_>) = readings.partition(|one| one.pipeline.view.is_some());

    for one in &named {
        let view = named.iter().filter(|other| other.pipeline.view == one.pipeline.view);
        let leader = view.min_by_key(|other| other.rank()).filter(|leader| leader.at != one.at);
        let number = xxh3_64(one.pipeline.view.as_deref().unwrap_or_default().as_bytes());
        views[one.at] =
            View { number, leader: leader.map(|leader| (leader.at, Bond::View)), is_in_doubt: false };
    }

    // The photo's fields are settled first, so that they keep their draws and masks follow them.
    let all = unnamed.clone();
    let fields_of = |member: usize| all.iter().filter(move |one| one.member == member);
    unnamed.sort_by_key(|one| {
        let same = || fields_of(one.member);
        (same().map(Reading::rank).min(), usize::MAX - same().count(), same().next().map(|first| first.at))
    });
    for (count, one) in unnamed.iter().enumerate() {
        let settled = &unnamed[..count];
        // Two fields for one member are two views of it.
        let siblings = || settled.iter().filter(|other| other.member == one.member);
        let is_free = |other: &&Reading| {
            other.member != one.member
                && views[other.at].leader.is_none()
                && !siblings().any(|sibling| views[sibling.at].leader.is_some_and(|(at, _)| at == other.at))
        };
        let candidates =
            settled.iter().filter(is_free).filter(|other| one.pipeline.can_follow(other.pipeline));
        let candidates: Vec<_> = candidates.collect();
        let leader = candidates.iter().min_by_key(|other| Reverse(one.likeness(other)));
        let is_in_doubt = one.pipeline.moves_at_random()
            && match leader {
                Some(leader) => one.likeness(leader) == 0 && candidates.len() > fields_of(one.member).count(),
                None => settled
                    .iter()
                    .chain(&named)
                    .filter(is_free)
                    .any(|other| other.pipeline.moves_at_random() && one.bond_to(other) == Bond::Mask),
            };
        views[one.at].is_in_doubt = is_in_doubt;
        if let Some(leader) = leader {
            views[one.at].number = views[leader.at].number;
            views[one.at].leader = Some((leader.at, one.bond_to(leader)));
        } else if one.pipeline.is_random()
            && siblings()
                .any(|other| other.pipeline.is_random() && views[other.at].number == views[one.at].number)
        {
            views[one.at].number = (fields.len() + one.at) as u64;
        }
    }
    views
}
