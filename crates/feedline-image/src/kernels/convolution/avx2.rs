//! The passes' operations in AVX2.

#![allow(unsafe_op_in_unsafe_fn, reason = "each method is a few instructions, under its trait's contract")]

use std::arch::x86_64::*;

use super::passes::Row;
use super::vector::Vector;

/// # Safety
/// As for [`Row::run`].
#[target_feature(enable = "avx2")]
pub(super) unsafe fn run(row: Row) {
    row.run::<__m256i>();
}

impl Vector for __m256i {
    const LANES: usize = 8;
    // A byte shuffle cannot reach beyond its block.
    const WINDOW_OUTPUTS: usize = 4;

    #[inline(always)]
    unsafe fn splat(lane: u32) -> Self {
        _mm256_set1_epi32(lane as i32)
    }

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        _mm256_loadu_si256(from.cast())
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        _mm256_storeu_si256(to.cast(), self);
    }

    #[inline(always)]
    unsafe fn store_low_half(self, to: *mut u8) {
        _mm_storeu_si128(to.cast(), _mm256_castsi256_si128(self));
    }

    #[inline(always)]
    unsafe fn high_half(self) -> Self {
        _mm256_zextsi128_si256(_mm256_extracti128_si256::<1>(self))
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        _mm256_add_epi32(self, other)
    }

    #[inline(always)]
    unsafe fn add_products(self, values: Self, weights: Self) -> Self {
        _mm256_add_epi32(self, _mm256_madd_epi16(values, weights))
    }

    #[inline(always)]
    unsafe fn shift(self, bits: Self) -> Self {
        _mm256_srav_epi32(self, bits)
    }

    #[inline(always)]
    unsafe fn pair_channels(self, other: Self) -> [Self; 3] {
        let red_green = _mm256_blend_epi16::<0xaa>(self, _mm256_slli_epi32::<16>(other));
        let blue = _mm256_blend_epi16::<0xaa>(_mm256_srli_epi32::<16>(self), other);
        let low = _mm256_set1_epi16(0xff);
        [_mm256_and_si256(red_green, low), _mm256_srli_epi16::<8>(red_green), _mm256_and_si256(blue, low)]
    }

    #[inline(always)]
    unsafe fn pair_bytes(self, other: Self) -> [Self; 4] {
        let (low, high) = (_mm256_unpacklo_epi8(self, other), _mm256_unpackhi_epi8(self, other));
        let zero = _mm256_setzero_si256();
        [
            _mm256_unpacklo_epi8(low, zero),
            _mm256_unpackhi_epi8(low, zero),
            _mm256_unpacklo_epi8(high, zero),
            _mm256_unpackhi_epi8(high, zero),
        ]
    }

    #[inline(always)]
    unsafe fn narrow([a, b, c, d]: [Self; 4]) -> Self {
        _mm256_packus_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d))
    }

    #[inline(always)]
    unsafe fn concatenate(self) -> Self {
        _mm256_permutevar8x32_epi32(self, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))
    }

    #[inline(always)]
    unsafe fn interleave(self) -> Self {
        let order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
        _mm256_shuffle_epi8(self, _mm256_broadcastsi128_si256(order))
    }

    #[inline(always)]
    unsafe fn load_windows(plane: *const u8, starts: *const u32) -> Self {
        _mm256_loadu2_m128i(plane.add(*starts.add(4) as usize).cast(), plane.add(*starts as usize).cast())
    }

    #[inline(always)]
    unsafe fn pick(self, picks: Self) -> Self {
        _mm256_shuffle_epi8(self, picks)
    }

    #[inline(always)]
    unsafe fn gather(plane: *const u8, starts: *const u32) -> [Self; 2] {
        // Plain loads are faster than the gather instructions on most processors.
        let read = |lane| plane.add(*starts.add(lane) as usize).cast::<i64>().read_unaligned();
        let a = _mm256_castsi256_ps(_mm256_setr_epi64x(read(0), read(1), read(4), read(5)));
        let b = _mm256_castsi256_ps(_mm256_setr_epi64x(read(2), read(3), read(6), read(7)));
        [
            _mm256_castps_si256(_mm256_shuffle_ps::<0b10_00_10_00>(a, b)),
            _mm256_castps_si256(_mm256_shuffle_ps::<0b11_01_11_01>(a, b)),
        ]
    }

    #[inline(always)]
    unsafe fn widen(self) -> [Self; 2] {
        let first = _mm_setr_epi8(0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13, -1);
        let first = _mm256_broadcastsi128_si256(first);
        [self.pick(first), self.pick(first.add(Self::splat(0x0002_0002)))]
    }
}
