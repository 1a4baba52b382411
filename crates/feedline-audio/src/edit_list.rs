//! Finds the part of an MP4 file's sound that is to be played. An encoder adds silence at both ends, which `symphonia` keeps.

use std::iter;
use std::ops::Range;

use crate::file::MediaFile;

/// The big-endian number of `len` bytes at `offset`.
fn number(file: MediaFile, offset: u64, len: usize) -> Option<u64> {
    let mut bytes = [0; 8];
    (file.read_at(offset, &mut bytes[8 - len..]).ok()? == len).then(|| u64::from_be_bytes(bytes))
}

/// The content of each box called `name` that lies directly in `parent`.
fn boxes(file: MediaFile, mut parent: Range<u64>, name: &[u8; 4]) -> impl Iterator<Item = Range<u64>> {
    let next = move || {
        let start = parent.start;
        let (head, size) = match number(file, start, 4)? {
            0 => (8, parent.end - start),
            1 => (16, number(file, start + 8, 8)?),
            size => (8, size),
        };
        parent.start = start.checked_add(size).filter(|&end| size >= head && end <= parent.end)?;
        Some((number(file, start + 4, 4)?, start + head..parent.start))
    };
    iter::from_fn(next)
        .filter(|(kind, _)| *kind == u64::from(u32::from_be_bytes(*name)))
        .map(|(_, content)| content)
}

/// The first frame of the sound in the MP4 `file` that is played, and for how many seconds, if an edit list says so.
///
/// The seconds are rounded, often to thousandths.
pub fn edited_span(file: MediaFile) -> Option<(u64, f64)> {
    let find = |parent, path: &[&[u8; 4]]| {
        path.iter().try_fold(parent, |parent, name| boxes(file, parent, name).next())
    };
    let movie = find(0..file.size(), &[b"moov"])?;
    let handler = |track: &Range<u64>| number(file, find(track.clone(), &[b"mdia", b"hdlr"])?.start + 8, 4);
    let track = boxes(file, movie.clone(), b"trak")
        .find(|track| handler(track) == Some(u32::from_be_bytes(*b"soun").into()))?;
    let (header, list) = (find(movie, &[b"mvhd"])?.start, find(track, &[b"edts", b"elst"])?.start);
    // In version 1 of a box, times take eight bytes.
    let width = |start| number(file, start, 1).map(|version| if version == 1 { 8 } else { 4 });
    let (ticks_per_second, width) = (number(file, header + 4 + 2 * width(header)?, 4)?, width(list)?);
    let (ticks, first) =
        (number(file, list + 8, width as usize)?, number(file, list + 8 + width, width as usize)?);
    (number(file, list + 4, 4)? == 1 && first < 1 << 31 && ticks_per_second > 0)
        .then(|| (first, ticks as f64 / ticks_per_second as f64))
}
