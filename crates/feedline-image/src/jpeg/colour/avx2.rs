//! Converts YCbCr to RGB with AVX2.

use std::arch::x86_64::*;

use bytemuck::cast;

/// The number of pixels that are converted at once.
pub(super) const RUN: usize = 16;

/// Converts a row of at least [`RUN`] pixels.
#[target_feature(enable = "avx2")]
pub(super) fn convert_row(y: &[u8], cb: &[u8], cr: &[u8], out: &mut [[u8; 4]]) {
    let (ys, cbs, crs) = (y.as_chunks().0, cb.as_chunks().0, cr.as_chunks().0);
    for (((out, y), cb), cr) in out.as_chunks_mut().0.iter_mut().zip(ys).zip(cbs).zip(crs) {
        *out = convert(y, cb, cr);
    }
    // The last run overlaps the one before it.
    let last = |row: &[u8]| *row.last_chunk().expect("the row has a whole run");
    *out.last_chunk_mut().expect("the row has a whole run") = convert(&last(y), &last(cb), &last(cr));
}

#[target_feature(enable = "avx2")]
#[inline]
fn convert(y: &[u8; RUN], cb: &[u8; RUN], cr: &[u8; RUN]) -> [[u8; 4]; RUN] {
    // This order is undone by the unpacking at the end, which cannot cross the halves of a vector.
    let order = cast([0u16, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15].map(|at| at | 0x8000));
    let widen = |bytes: &[u8; RUN]| _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(cast(*bytes)), order);
    let all = |value| _mm256_set1_epi16(value);
    let (y, cb, cr) = (widen(y), widen(cb), widen(cr));
    let both = _mm256_or_si256(cb, _mm256_slli_epi16::<8>(cr));
    let (cb, cr) = (_mm256_sub_epi16(cb, all(128)), _mm256_sub_epi16(cr, all(128)));

    // These factors have one bit less than libjpeg's, and round every byte alike.
    let red = _mm256_add_epi16(_mm256_add_epi16(y, cr), _mm256_mulhrs_epi16(cr, all(13173)));
    let blue = _mm256_add_epi16(_mm256_add_epi16(y, cb), _mm256_mulhrs_epi16(cb, all(25297)));
    // Green's two products are rounded together, so each factor is split into a high and a low byte.
    let weigh = |factors: [i8; 2]| _mm256_maddubs_epi16(both, cast([factors; RUN]));
    let sum = _mm256_add_epi16(weigh([-88, 73]), _mm256_srai_epi16::<8>(weigh([-26, 46])));
    // The constant rounds, and makes up for the 128 that is still in `both`.
    let fraction = _mm256_srai_epi16::<8>(_mm256_add_epi16(sum, all(2038)));
    let green = _mm256_add_epi16(_mm256_sub_epi16(y, cr), fraction);

    let (red_blue, green_alpha) = (_mm256_packus_epi16(red, blue), _mm256_packus_epi16(green, all(255)));
    let red_green = _mm256_unpacklo_epi8(red_blue, green_alpha);
    let blue_alpha = _mm256_unpackhi_epi8(red_blue, green_alpha);
    cast([_mm256_unpacklo_epi16(red_green, blue_alpha), _mm256_unpackhi_epi16(red_green, blue_alpha)])
}
