//! Reconstructs a row of blocks into a plane, at full or reduced size, with the best instructions at hand.

use super::constants::{Block, Quantiser, Samples};
#[cfg(target_arch = "aarch64")]
use super::neon;
use super::portable;
#[cfg(target_arch = "x86_64")]
use super::{avx2, avx512};
use crate::simd::{Level, level};

/// Where the blocks go. The first one's corner is the first sample, and the others follow to its right.
pub(crate) struct Target<'a> {
    pub samples: &'a mut [u8],
    pub stride: usize,
}

/// Writes each block as `side` by `side` samples. A side of 1, 2 or 4 averages the 8 by 8.
pub(crate) fn inverse<'b>(
    blocks: impl Iterator<Item = &'b Block>,
    quantiser: &Quantiser,
    side: usize,
    target: Target,
) {
    if side == 1 {
        let mean = |block: &Block| ((i32::from(block.0[0]) * i32::from(quantiser[0]) + 4) >> 3) + 128;
        return blocks
            .zip(target.samples)
            .for_each(|(block, sample)| *sample = mean(block).clamp(0, 255) as u8);
    }
    match level() {
        Level::Portable => write_all(blocks, side, target, |block| portable::transform(block, quantiser)),
        // SAFETY: the processor supports the features of its level.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { with_avx2(blocks, quantiser, side, target) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { with_avx512(blocks, quantiser, side, target) },
        // SAFETY: as above.
        #[cfg(target_arch = "aarch64")]
        Level::Neon => unsafe { with_neon(blocks, quantiser, side, target) },
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn with_avx2<'b>(
    blocks: impl Iterator<Item = &'b Block>,
    quantiser: &Quantiser,
    side: usize,
    target: Target,
) {
    let quantiser = avx2::unzigzag(quantiser);
    write_all(blocks, side, target, |block| avx2::transform(block, &quantiser));
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vbmi,avx512vnni")]
fn with_avx512<'b>(
    blocks: impl Iterator<Item = &'b Block>,
    quantiser: &Quantiser,
    side: usize,
    target: Target,
) {
    write_all(blocks, side, target, |block| avx512::transform(block, quantiser));
}

#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "neon")]
fn with_neon<'b>(
    blocks: impl Iterator<Item = &'b Block>,
    quantiser: &Quantiser,
    side: usize,
    target: Target,
) {
    let quantiser = neon::unzigzag(quantiser);
    write_all(blocks, side, target, |block| neon::transform(block, &quantiser));
}

#[inline(always)]
fn write_all<'b>(
    mut blocks: impl Iterator<Item = &'b Block>,
    side: usize,
    Target { samples, stride }: Target,
    transform: impl Fn(&Block) -> Samples,
) {
    let mut x = 0;
    // A block's arithmetic is one long chain, so two at once keep the processor busier.
    while let Some(first) = blocks.next() {
        let (second, out) = (blocks.next(), &mut samples[x..]);
        let pair = [transform(first), transform(second.unwrap_or(first))];
        if side == 8 && second.is_some() {
            let out = &mut out[..7 * stride + 16];
            (0..8).for_each(|y| {
                out[y * stride..][..16].copy_from_slice([pair[0][y], pair[1][y]].as_flattened())
            });
        } else {
            for (at, rows) in pair.iter().enumerate().take(1 + usize::from(second.is_some())) {
                write_one(rows, side, &mut out[at * side..], stride);
            }
        }
        x += 2 * side;
    }
}

#[inline(always)]
fn write_one(rows: &Samples, side: usize, out: &mut [u8], stride: usize) {
    match side {
        2 => write_reduced::<2>(rows, out, stride),
        4 => write_reduced::<4>(rows, out, stride),
        _ => (0..8).for_each(|y| out[y * stride..][..8].copy_from_slice(&rows[y])),
    }
}

#[inline(always)]
fn write_reduced<const SIDE: usize>(rows: &Samples, out: &mut [u8], stride: usize) {
    const EVEN: u64 = 0x00ff_00ff_00ff_00ff;
    for (y, rows) in rows.chunks_exact(8 / SIDE).enumerate() {
        // Four 16-bit sums packed in one word, each over two columns.
        let sums: u64 =
            rows.iter().map(|&row| u64::from_le_bytes(row)).map(|row| (row & EVEN) + (row >> 8 & EVEN)).sum();
        let means = match SIDE {
            4 => (sums + 0x0002_0002_0002_0002) >> 2,
            _ => (sums + (sums >> 16) + 0x0000_0008_0000_0008) >> 4,
        };
        out[y * stride..][..SIDE]
            .copy_from_slice(&std::array::from_fn::<_, SIDE, _>(|x| (means >> (x * 64 / SIDE)) as u8));
    }
}

#[cfg(test)]
mod tests {
    use feedline_order::Rng;

    use super::*;
    use crate::simd::testing::same_at_every_level;

    #[test]
    fn every_instruction_set_gives_the_same_samples() {
        let mut rng = Rng::new(0);
        for round in 0..20_000 {
            let range = 1 << (round % 16 + 1);
            let mut coefficient = |_| (rng.below(range) as i64 - range as i64 / 2) as i16;
            let blocks = [(); 3].map(|()| Block(std::array::from_fn(&mut coefficient)));
            let quantiser = std::array::from_fn(|_| 1 + rng.below(1 + round % 40) as i16);
            same_at_every_level(|| {
                let mut samples = [0; 3 * 64];
                inverse(blocks.iter(), &quantiser, 8, Target { samples: &mut samples, stride: 24 });
                samples
            });
        }
    }
}
