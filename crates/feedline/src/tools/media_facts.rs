//! Reads the headers of sounds and videos for `inspect`.

use feedline_audio::Header;
use feedline_formats::{Member, Selector};
use serde::Serialize;

use super::member_kind::MemberKind;
use crate::fields::video::Timeline;
use crate::read::{Located, MemberReader};

/// The least and the most of each quantity among some files, after its unit.
#[derive(Clone, Debug, Serialize)]
pub struct MediaFacts(pub Vec<(&'static str, [f64; 2])>);

impl MediaFacts {
    pub(super) fn widen(&mut self, other: &Self) {
        for ((_, [least, most]), (_, [low, high])) in self.0.iter_mut().zip(&other.0) {
            (*least, *most) = (least.min(*low), most.max(*high));
        }
    }
}

/// The facts of each sound and video of `sample` that can be read, after its member's name.
pub(super) fn probe_media(reader: &mut MemberReader, sample: &Located) -> Vec<(String, MediaFacts)> {
    let facts = |member: &Member| {
        let (name, kind) = (sample.name_of(member), MemberKind::of(&sample.shard.names[member.name]));
        matches!(kind, MemberKind::Sound | MemberKind::Video).then_some(())?;
        let quantities = reader.with_media(sample, member, &Selector::exactly(name), |file| {
            if kind == MemberKind::Sound {
                return Header::of(file).map(|one| {
                    vec![("s", one.seconds()), ("Hz", one.rate.into()), ("channels", one.channels as f64)]
                });
            }
            let Timeline { times, size: [width, height] } = Timeline::of(file, None)?;
            let (count, last) = (times.len() as f64, times[times.len() - 1]);
            let step = last / (count - 1.0).max(1.0);
            let rate = if step > 0.0 { 1.0 / step } else { 0.0 };
            Ok(vec![("s", last + step), ("fps", rate), ("wide", width as f64), ("high", height as f64)])
        });
        Some((
            name.into(),
            MediaFacts(quantities.ok()?.into_iter().map(|(unit, value)| (unit, [value; 2])).collect()),
        ))
    };
    sample.members().filter_map(facts).collect()
}
