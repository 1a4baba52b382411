//! Kernels that pass each colour channel through a table, as those of Pillow's `ImageOps` do. Alpha is kept.

use super::pointwise::map;
use crate::canvas::Canvas;
use crate::geometry::Rect;

type Table = [u8; 256];
type Histogram = [u64; 256];

fn look_up(source: &Canvas, rect: Rect, [red, green, blue]: [&Table; 3], out: &mut Canvas) {
    match source.depth {
        1 => map(source, rect, out, |[grey]| [red[usize::from(grey)]]),
        _ => map(source, rect, out, |[r, g, b, a]: [u8; 4]| {
            [red[usize::from(r)], green[usize::from(g)], blue[usize::from(b)], a]
        }),
    }
}

/// Applies `change` to each level of each colour channel.
pub(super) fn map_levels(source: &Canvas, rect: Rect, out: &mut Canvas, change: impl Fn(u8) -> u8) {
    look_up(source, rect, [&std::array::from_fn(|level| change(level as u8)); 3], out);
}

/// Inverts the levels from `threshold` up, and so with 0 all of them.
pub(crate) fn solarize(source: &Canvas, rect: Rect, threshold: f64, out: &mut Canvas) {
    map_levels(source, rect, out, |level| if f64::from(level) < threshold { level } else { !level });
}

/// Adds `levels` to those below 128.
pub(crate) fn solarize_add(source: &Canvas, rect: Rect, levels: f64, out: &mut Canvas) {
    map_levels(
        source,
        rect,
        out,
        |level| if level < 128 { level.saturating_add(levels as u8) } else { level },
    );
}

/// Keeps the highest `bits` of each level.
pub(crate) fn posterize(source: &Canvas, rect: Rect, bits: f64, out: &mut Canvas) {
    let mask = (0xff00u16 >> (bits as u32).min(8)) as u8;
    map_levels(source, rect, out, |level| level & mask);
}

/// Stretches each channel to span 0..255.
pub(crate) fn autocontrast(source: &Canvas, rect: Rect, _amount: f64, out: &mut Canvas) {
    by_histogram(source, rect, out, |counts| {
        let (low, high) = used_levels(counts)?;
        let gain = 255.0 / (high - low) as f64;
        Some(std::array::from_fn(|level| (level as f64 * gain - low as f64 * gain) as u8))
    });
}

/// Flattens each channel's histogram.
pub(crate) fn equalize(source: &Canvas, rect: Rect, _amount: f64, out: &mut Canvas) {
    by_histogram(source, rect, out, |counts| {
        let step =
            Some(counts[..used_levels(counts)?.1].iter().sum::<u64>() / 255).filter(|&step| step > 0)?;
        let mut below = step / 2;
        Some(counts.map(|count| {
            below += count;
            ((below - count) / step).min(255) as u8
        }))
    });
}

/// The lowest and the highest level that occur, unless they are the same.
fn used_levels(counts: &Histogram) -> Option<(usize, usize)> {
    let (low, high) =
        (counts.iter().position(|&count| count > 0)?, counts.iter().rposition(|&count| count > 0)?);
    (low < high).then_some((low, high))
}

/// A channel for which `table_of` gives no table stays as it is.
fn by_histogram(
    source: &Canvas,
    rect: Rect,
    out: &mut Canvas,
    table_of: impl Fn(&Histogram) -> Option<Table>,
) {
    let mut counts = [[0; 256]; 3];
    for row in (0..rect.size.height).map(|y| source.row(rect, y)) {
        match source.depth {
            1 => row.iter().for_each(|&grey| counts[0][usize::from(grey)] += 1),
            _ => row.as_chunks::<4>().0.iter().for_each(|pixel| {
                counts.iter_mut().zip(pixel).for_each(|(counts, &level)| counts[usize::from(level)] += 1);
            }),
        }
    }
    let tables = counts.map(|counts| table_of(&counts).unwrap_or(std::array::from_fn(|level| level as u8)));
    look_up(source, rect, tables.each_ref(), out);
}
