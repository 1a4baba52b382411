//! Converts arrays between dtypes, in loops that the compiler vectorises.
//!
//! These loops only recognise the values that are plainly fine. For any other, `Number::write`
//! has the last word, and words the error.

use bytemuck::Pod;
use feedline_core::DType;
use feedline_image::accelerated;
use half::f16;
use half::slice::HalfFloatSliceExt;

/// The numbers that pass through `f32` at a time, on their way to or from `f16`.
const BLOCK: usize = 512;

/// Fills `out` with the leading numbers of `bytes`. If it returns false, the content of `out` means nothing.
pub(super) fn try_cast(bytes: &[u8], from: DType, out: &mut [u8], to: DType) -> bool {
    match from {
        DType::Bool | DType::UInt8 => cast::<u8>(bytes, out, to),
        DType::UInt16 => cast::<u16>(bytes, out, to),
        DType::UInt32 => cast::<u32>(bytes, out, to),
        DType::UInt64 => cast::<u64>(bytes, out, to),
        DType::Int8 => cast::<i8>(bytes, out, to),
        DType::Int16 => cast::<i16>(bytes, out, to),
        DType::Int32 => cast::<i32>(bytes, out, to),
        DType::Int64 => cast::<i64>(bytes, out, to),
        DType::Float16 => cast_from_halves(bytes, out, to),
        DType::Float32 => cast::<f32>(bytes, out, to),
        DType::Float64 => cast::<f64>(bytes, out, to),
        _ => false,
    }
}

trait Source: Pod {
    /// The number as an integer, and whether that is surely its value.
    fn to_integer(self) -> (i64, bool);
    fn to_float(self) -> f64;
    fn is_finite(self) -> bool;
}

macro_rules! integer_sources {
    ($($source:ty),*) => {$(
        impl Source for $source {
            fn to_integer(self) -> (i64, bool) {
                (self as i64, i64::try_from(self).is_ok())
            }

            fn to_float(self) -> f64 {
                self as f64
            }

            fn is_finite(self) -> bool {
                true
            }
        }
    )*};
}
integer_sources!(u8, u16, u32, u64, i8, i16, i32, i64);

macro_rules! float_sources {
    ($($source:ty),*) => {$(
        impl Source for $source {
            fn to_integer(self) -> (i64, bool) {
                // This sum has the nearest integer in its low bits. `as` would saturate, which does not vectorise.
                const SHIFT: f64 = (3u64 << 51) as f64;
                let (value, sum) = (self.to_float(), self.to_float() + SHIFT);
                let is_exact = (sum - SHIFT == value) & (value.abs() < SHIFT / 3.0);
                (sum.to_bits().wrapping_sub(SHIFT.to_bits()) as i64, is_exact)
            }

            fn to_float(self) -> f64 {
                self.into()
            }

            fn is_finite(self) -> bool {
                self.abs() <= Self::MAX
            }
        }
    )*};
}
float_sources!(f32, f64);

/// Converts every number, even after one has failed, since a loop with an early exit would not vectorise.
#[inline(always)]
fn convert<S: Pod, T: Pod>(bytes: &[u8], out: &mut [u8], one: impl Fn(S) -> (T, bool)) -> bool {
    accelerated(
        #[inline(always)]
        || {
            let mut all_fit = true;
            for (bytes, out) in bytes.chunks_exact(size_of::<S>()).zip(out.chunks_exact_mut(size_of::<T>())) {
                let (value, fits) = one(bytemuck::pod_read_unaligned(bytes));
                out.copy_from_slice(bytemuck::bytes_of(&value));
                all_fit &= fits;
            }
            all_fit
        },
    )
}

fn cast<S: Source>(bytes: &[u8], out: &mut [u8], to: DType) -> bool {
    macro_rules! to_integer {
        ($target:ty, $most:expr) => {
            convert(bytes, out, |value: S| {
                let (integer, is_exact) = value.to_integer();
                (integer as $target, is_exact & (<$target>::MIN as i64..=$most as i64).contains(&integer))
            })
        };
    }
    match to {
        DType::Bool => to_integer!(u8, 1),
        DType::UInt8 => to_integer!(u8, u8::MAX),
        DType::UInt16 => to_integer!(u16, u16::MAX),
        DType::UInt32 => to_integer!(u32, u32::MAX),
        DType::UInt64 => to_integer!(u64, i64::MAX),
        DType::Int8 => to_integer!(i8, i8::MAX),
        DType::Int16 => to_integer!(i16, i16::MAX),
        DType::Int32 => to_integer!(i32, i32::MAX),
        DType::Int64 => to_integer!(i64, i64::MAX),
        DType::Float16 => cast_to_halves::<S>(bytes, out),
        DType::Float32 => convert(bytes, out, |value: S| {
            let single = value.to_float() as f32;
            (single, single.is_finite() | !value.is_finite())
        }),
        DType::Float64 => convert(bytes, out, |value: S| (value.to_float(), true)),
        _ => false,
    }
}

/// Only `half`'s functions for slices use the processor's vector instructions, so the numbers go in blocks.
fn cast_from_halves(bytes: &[u8], out: &mut [u8], to: DType) -> bool {
    let (mut halves, mut singles) = ([f16::ZERO; BLOCK], [0.0; BLOCK]);
    bytes.chunks(2 * BLOCK).zip(out.chunks_mut(to.size() * BLOCK)).all(|(bytes, out)| {
        let (halves, singles) = (&mut halves[..bytes.len() / 2], &mut singles[..bytes.len() / 2]);
        bytemuck::cast_slice_mut(halves).copy_from_slice(bytes);
        halves.convert_to_f32_slice(singles);
        cast::<f32>(bytemuck::cast_slice(singles), out, to)
    })
}

fn cast_to_halves<S: Source>(bytes: &[u8], out: &mut [u8]) -> bool {
    let (mut halves, mut doubles) = ([f16::ZERO; BLOCK], [0.0; BLOCK]);
    bytes.chunks(size_of::<S>() * BLOCK).zip(out.chunks_mut(2 * BLOCK)).all(|(bytes, out)| {
        let (halves, doubles) = (&mut halves[..out.len() / 2], &mut doubles[..out.len() / 2]);
        let all_fit = convert(bytes, bytemuck::cast_slice_mut(doubles), |value: S| {
            (value.to_float(), (value.to_float().abs() <= f16::MAX.to_f64_const()) | !value.is_finite())
        });
        halves.convert_from_f64_slice(doubles);
        out.copy_from_slice(bytemuck::cast_slice(halves));
        all_fit
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::content::number::Number;

    /// Numbers at and beside the ends of every type's range, and of the ranges that the loops take.
    fn edges() -> Vec<Number> {
        let powers = (0..=64).map(|power| 1i128 << power).chain([65_504, 65_520]);
        let integers = powers.flat_map(|power| [-power - 1, -power, 1 - power, power - 1, power, power + 1]);
        let odd =
            [-0.0, 0.5, -1.5, 1e-40, 1.00048828126, 3.5e38, 1e300, f64::INFINITY, -f64::INFINITY, f64::NAN];
        let halfway = (48..53).map(|power| (1u64 << power) as f64 + 0.5);
        integers.map(Number::Int).chain(odd.into_iter().chain(halfway).map(Number::Float)).collect()
    }

    #[test]
    fn every_cast_that_the_loops_accept_equals_that_of_a_single_number() {
        for (from, to) in DType::ALL.into_iter().flat_map(|from| DType::ALL.map(|to| (from, to))) {
            for number in edges() {
                // The number comes in the vectorised part of a second block, in bytes that are not aligned.
                let (mut bytes, at) = (vec![0; 1 + 700 * from.size()], 600);
                let stored = &mut bytes[1 + at * from.size()..][..from.size()];
                if number.write(stored, from).is_err() {
                    continue;
                }
                let (number, mut expected) = (Number::read(stored, from), vec![0; 699 * to.size()]);
                let fits = number.write(&mut expected[at * to.size()..][..to.size()], to).is_ok();
                let mut out = vec![0xff; expected.len()];
                if try_cast(&bytes[1..], from, &mut out, to) {
                    assert!(fits && out == expected, "{number} from {from:?} to {to:?}");
                } else {
                    assert!(!fits || number.to_f64().abs() > 65_504.0, "{number} from {from:?} to {to:?}");
                }
            }
        }
    }
}
