//! The passes' operations in AVX-512.
//!
//! Three instructions are written in assembly. LLVM would replace each with two or three others, which makes
//! the passes a third slower.

#![allow(unsafe_op_in_unsafe_fn, reason = "each method is a few instructions, under its trait's contract")]

use std::arch::asm;
use std::arch::x86_64::*;

use super::passes::Row;
use super::vector::Vector;

/// The mask that keeps the low byte of each `i16`.
const LOW_BYTES: u64 = 0x5555_5555_5555_5555;

/// # Safety
/// As for [`Row::run`].
#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vbmi,avx512vnni")]
pub(super) unsafe fn run(row: Row) {
    row.run::<__m512i>();
}

/// The picks that pair the first byte of each lane with the byte that lies `distance` after it.
#[inline(always)]
unsafe fn first_bytes_with(distance: u32) -> __m512i {
    let firsts = _mm512_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60);
    firsts.add(_mm512_slli_epi32::<16>(firsts.add(__m512i::splat(distance))))
}

/// As [`Vector::pick`], from a window of two vectors.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
unsafe fn pick_from_two(low: __m512i, high: __m512i, mut picks: __m512i) -> __m512i {
    asm!(
        "vpermi2b {} {{{}}} {{z}}, {}, {}",
        inout(zmm_reg) picks, in(kreg) LOW_BYTES, in(zmm_reg) low, in(zmm_reg) high,
        options(pure, nomem, nostack, preserves_flags),
    );
    picks
}

impl Vector for __m512i {
    const LANES: usize = 16;
    const WINDOW_OUTPUTS: usize = 16;

    #[inline(always)]
    unsafe fn splat(lane: u32) -> Self {
        _mm512_set1_epi32(lane as i32)
    }

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        _mm512_loadu_si512(from.cast())
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        _mm512_storeu_si512(to.cast(), self);
    }

    #[inline(always)]
    unsafe fn store_low_half(self, to: *mut u8) {
        _mm512_castsi512_si256(self).store(to);
    }

    #[inline(always)]
    unsafe fn high_half(self) -> Self {
        _mm512_zextsi256_si512(_mm512_extracti64x4_epi64::<1>(self))
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        _mm512_add_epi32(self, other)
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512vnni")]
    unsafe fn add_products(mut self, values: Self, weights: Self) -> Self {
        asm!(
            "vpdpwssd {}, {}, {}",
            inout(zmm_reg) self, in(zmm_reg) values, in(zmm_reg) weights,
            options(pure, nomem, nostack, preserves_flags),
        );
        self
    }

    #[inline(always)]
    unsafe fn shift(self, bits: Self) -> Self {
        _mm512_srav_epi32(self, bits)
    }

    #[inline(always)]
    unsafe fn pair_channels(self, other: Self) -> [Self; 3] {
        let (red, next) = (first_bytes_with(64), Self::splat(0x0001_0001));
        [
            pick_from_two(self, other, red),
            pick_from_two(self, other, red.add(next)),
            pick_from_two(self, other, red.add(next).add(next)),
        ]
    }

    #[inline(always)]
    unsafe fn pair_bytes(self, other: Self) -> [Self; 4] {
        let (low, high) = (_mm512_unpacklo_epi8(self, other), _mm512_unpackhi_epi8(self, other));
        let zero = _mm512_setzero_si512();
        [
            _mm512_unpacklo_epi8(low, zero),
            _mm512_unpackhi_epi8(low, zero),
            _mm512_unpacklo_epi8(high, zero),
            _mm512_unpackhi_epi8(high, zero),
        ]
    }

    #[inline(always)]
    unsafe fn narrow([a, b, c, d]: [Self; 4]) -> Self {
        _mm512_packus_epi16(_mm512_packs_epi32(a, b), _mm512_packs_epi32(c, d))
    }

    #[inline(always)]
    unsafe fn concatenate(self) -> Self {
        _mm512_permutexvar_epi32(
            _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
            self,
        )
    }

    #[inline(always)]
    unsafe fn interleave(self) -> Self {
        let order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
        _mm512_shuffle_epi8(self, _mm512_broadcast_i32x4(order))
    }

    #[inline(always)]
    unsafe fn load_windows(plane: *const u8, starts: *const u32) -> Self {
        Self::load(plane.add(*starts as usize))
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
    unsafe fn pick(self, mut picks: Self) -> Self {
        asm!(
            "vpermb {} {{{}}} {{z}}, {}, {}",
            lateout(zmm_reg) picks, in(kreg) LOW_BYTES, in(zmm_reg) picks, in(zmm_reg) self,
            options(pure, nomem, nostack, preserves_flags),
        );
        picks
    }

    #[inline(always)]
    unsafe fn gather(plane: *const u8, starts: *const u32) -> [Self; 2] {
        let (low, high) = (__m256i::gather(plane, starts), __m256i::gather(plane, starts.add(8)));
        [
            _mm512_inserti64x4::<1>(_mm512_castsi256_si512(low[0]), high[0]),
            _mm512_inserti64x4::<1>(_mm512_castsi256_si512(low[1]), high[1]),
        ]
    }

    #[inline(always)]
    unsafe fn widen(self) -> [Self; 2] {
        let first = first_bytes_with(1);
        [self.pick(first), self.pick(first.add(Self::splat(0x0002_0002)))]
    }
}
