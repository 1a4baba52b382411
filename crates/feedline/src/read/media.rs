//! Gives a sound or a video to its decoder, which often needs only a part of it.

use feedline_audio::MediaFile;
use feedline_core::DecodeError;
use feedline_formats::{Member, Selector};
use feedline_store::LocalFile;

use super::located::Located;
use super::members::MemberReader;

/// A smaller member is read whole, in one call.
const SMALLEST_IN_PLACE: u64 = 512 << 10;

impl MemberReader {
    /// Calls `work` with what `selector` names of `member`. A large one in a local tar or folder is read as `work` asks.
    pub fn with_media<T>(
        &mut self,
        sample: &Located,
        member: &Member,
        selector: &Selector,
        work: impl FnOnce(MediaFile) -> Result<T, DecodeError>,
    ) -> Result<T, DecodeError> {
        let container = &sample.shard.container;
        let head = container
            .plain_after()
            .filter(|_| member.size >= SMALLEST_IN_PLACE && !sample.name_of(member).ends_with(".gz"));
        let place = head.zip(member.range()).and_then(|(head, range)| match container.volume(range.start) {
            Some((object, base)) => Some((object.clone(), range.start - base, head)),
            None => Some((container.file(sample.record, member)?, 0, head)),
        });
        let Some((object, start, head)) = place.filter(|(object, ..)| object.is_local()) else {
            return work(MediaFile::Bytes(self.read_selected(sample, member, selector, true)?.bytes()?));
        };
        let (file, mut checked) = (LocalFile::open(&object)?, vec![0; head as usize]);
        file.read(start, &mut checked)?;
        container.content(member, &checked, &mut Vec::new(), 0)?;
        let read = |offset, out: &mut [u8]| file.read(offset, out);
        work(MediaFile::Local {
            path: object.location.path(),
            start: start + head,
            len: member.size,
            read: &read,
        })
    }
}
