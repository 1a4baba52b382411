//! Draws an object's polygons or run lengths, with exactly the pixels that pycocotools gives.

use std::ops::Range;

/// Polygons are traced on a grid that is so many times finer than the pixels.
const FINE: i64 = 5;
/// A corner may lie so many of the picture's sides from it, which bounds the time that tracing takes.
const FARTHEST: f64 = 8.0;

pub enum Outline {
    Polygons(Vec<Vec<[f64; 2]>>),
    /// The lengths of the runs of 0 and of 1 in turn, down each column of a picture with this width and height.
    Runs {
        size: [usize; 2],
        lengths: Vec<u64>,
    },
}

impl Outline {
    /// Unpacks COCO's string of run lengths.
    ///
    /// A character, less 48, has five bits of a signed number and a sixth that says whether more follow. From the
    /// fourth on, a number is the difference from the run of the same colour before it.
    pub(super) fn unpack_runs(packed: &str) -> Option<Vec<u64>> {
        let (mut lengths, mut value, mut bits) = (Vec::<u64>::new(), 0i64, 0);
        for byte in packed.bytes() {
            let code = byte.checked_sub(48).filter(|code| *code < 64 && bits < 60)?;
            (value, bits) = (value | i64::from(code & 31) << bits, bits + 5);
            if code & 32 == 0 {
                let base = if lengths.len() > 2 { lengths[lengths.len() - 2] } else { 0 };
                lengths.push(base.checked_add_signed(value << (64 - bits) >> (64 - bits))?);
                (value, bits) = (0, 0);
            }
        }
        (bits == 0).then_some(lengths)
    }

    /// Sets `bit` in the pixels of the object. `plane` has a byte for each pixel of a picture of `size`, row by row.
    ///
    /// A polygon's coordinates are multiplied by `scale`.
    pub fn draw(
        &self,
        size @ [width, height]: [usize; 2],
        scale: [f64; 2],
        bit: u8,
        plane: &mut [u8],
    ) -> Result<(), String> {
        let mut paint =
            |run: Range<usize>| run.for_each(|at| plane[at % height * width + at / height] |= bit);
        match self {
            Self::Polygons(polygons) => polygons.iter().try_for_each(|polygon| {
                let mut turns = crossings(polygon, size, scale)?;
                turns.sort_unstable();
                turns.as_chunks().0.iter().for_each(|&[start, end]| paint(start..end));
                Ok(())
            }),
            Self::Runs { size: own, lengths } => {
                let total = lengths.iter().fold(0, |sum: u64, &len| sum.saturating_add(len));
                if *own != size || total != (width * height) as u64 {
                    let [across, down] = own;
                    return Err(format!(
                        "its run lengths cover {total} pixels of {across}x{down}, but the picture is {width}x{height}. Mend them"
                    ));
                }
                let mut start = 0;
                for (number, &len) in lengths.iter().enumerate() {
                    if number % 2 == 1 {
                        paint(start..start + len as usize);
                    }
                    start += len as usize;
                }
                Ok(())
            }
        }
    }
}

/// Where the polygon's edges cross the middles of the columns, as places in a picture that is stored column by column.
fn crossings(
    polygon: &[[f64; 2]],
    size @ [width, height]: [usize; 2],
    scale: [f64; 2],
) -> Result<Vec<usize>, String> {
    let on_grid = |point: &[f64; 2]| {
        let [x, y] = [0, 1].map(|axis| point[axis] * scale[axis]);
        match x.abs().max(y.abs()) <= FARTHEST * size[0].max(size[1]) as f64 {
            true => Ok([x, y].map(|at| (FINE as f64 * at + 0.5) as i64)),
            false => Err(format!("its polygon has the corner {point:?}, far outside the picture. Mend it")),
        }
    };
    let corners = polygon.iter().map(on_grid).collect::<Result<Vec<_>, _>>()?;
    let mut places = Vec::new();
    for (&from, &to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
        // An edge is walked a step at a time along its longer axis, from its lower end.
        let long = usize::from((to[0] - from[0]).abs() < (to[1] - from[1]).abs());
        let (from, to) = if from[long] > to[long] { (to, from) } else { (from, to) };
        let slope = (to[1 - long] - from[1 - long]) as f64 / (to[long] - from[long]) as f64;
        let point = |step: i64| {
            let across = (from[1 - long] as f64 + slope * step as f64 + 0.5) as i64;
            if long == 0 { [from[0] + step, across] } else { [across, from[1] + step] }
        };
        for step in 0..to[long] - from[long] {
            let ([x0, y0], [x1, y1]) = (point(step), point(step + 1));
            let left = x0.min(x1) - FINE / 2;
            if x0 != x1 && left % FINE == 0 && (0..width as i64).contains(&(left / FINE)) {
                let row = (y0.min(y1) + FINE / 2).div_euclid(FINE).clamp(0, height as i64);
                places.push((left / FINE) as usize * height + row as usize);
            }
        }
    }
    Ok(places)
}
