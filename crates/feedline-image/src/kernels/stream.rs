//! Writes rows past the cache, with non-temporal stores.
//!
//! A batch of large pictures is far bigger than the cache, and this core will not read it. An ordinary store
//! would first fetch each line that it overwrites, and would push out the tables and pixels that are still needed.

use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_stream_si256};
use std::marker::PhantomData;

use bytemuck::Pod;

use crate::simd::{Level, level};

/// The number of values that are converted and stored at once. Of 32 bits each, they fill a cache line.
const RUN: usize = 16;
const LINE_BYTES: usize = 64;
/// A batch of pictures smaller than this may still be in the cache when it is used.
const MIN_BYTES: usize = 128 << 10;

/// Rows that stay borrowed until this is dropped, which orders their stores before all later ones.
pub(crate) struct Stream<'a, T> {
    out: &'a mut [T],
    width: usize,
    /// The fence works only on the thread that stored.
    not_send: PhantomData<*mut ()>,
}

impl<'a, T: Pod> Stream<'a, T> {
    /// `None` unless streaming pays. That takes AVX2, and a large output whose rows of `width` values are whole
    /// cache lines, since memory takes a part of one slowly.
    #[inline(always)]
    pub fn new(out: &'a mut [T], width: usize) -> Option<Self> {
        let has_whole_lines = size_of::<[T; RUN]>().is_multiple_of(LINE_BYTES)
            && width.is_multiple_of(RUN)
            && out.as_ptr().addr().is_multiple_of(LINE_BYTES);
        let pays = has_whole_lines && size_of_val(out) >= MIN_BYTES && level() >= Level::Avx2;
        pays.then(|| Self { out, width, not_send: PhantomData })
    }

    /// Converts `pixels` into row `y`, from the last to the first if `flip` is set.
    ///
    /// Call this inside `accelerated`, or else each store is a call.
    ///
    /// # Safety
    /// No row may be written twice.
    #[inline(always)]
    pub unsafe fn write<P: Copy>(&mut self, y: usize, pixels: &[P], flip: bool, convert: impl Fn(P) -> T) {
        let runs = self.out[y * self.width..][..self.width].as_chunks_mut::<RUN>().0;
        let pixels = pixels.as_chunks::<RUN>().0;
        let mut values = [T::zeroed(); RUN];
        if flip {
            for (run, pixels) in runs.iter_mut().zip(pixels.iter().rev()) {
                values
                    .iter_mut()
                    .zip(pixels.iter().rev())
                    .for_each(|(value, &pixel)| *value = convert(pixel));
                // SAFETY: `new` checked the level and the alignment, and `drop` fences before the next access.
                unsafe { store(run, &values) };
            }
        } else {
            for (run, pixels) in runs.iter_mut().zip(pixels) {
                values.iter_mut().zip(pixels).for_each(|(value, &pixel)| *value = convert(pixel));
                // SAFETY: as above.
                unsafe { store(run, &values) };
            }
        }
    }
}

/// # Safety
/// The processor must have AVX, `to` must be whole cache lines, and a fence must come before its next use.
#[inline(always)]
unsafe fn store<T: Pod>(to: &mut [T; RUN], values: &[T; RUN]) {
    let (from, to) = (values.as_ptr().cast::<__m256i>(), to.as_mut_ptr().cast::<__m256i>());
    for at in 0..size_of_val(values) / size_of::<__m256i>() {
        // SAFETY: both arrays hold this many vectors, and the caller vouches for the rest.
        unsafe { _mm256_stream_si256(to.add(at), from.add(at).read_unaligned()) };
    }
}

impl<T> Drop for Stream<'_, T> {
    fn drop(&mut self) {
        // SAFETY: every x86-64 processor has SSE.
        unsafe { _mm_sfence() };
    }
}
