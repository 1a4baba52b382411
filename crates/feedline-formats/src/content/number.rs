//! A number of any type, with conversions that refuse to change its value.

use std::fmt;

use feedline_core::{DType, Json};
use half::f16;

use super::text::excerpt;

const _: () = assert!(cfg!(target_endian = "little"), "numbers are narrowed by keeping their first bytes");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().map(Self::Int).or_else(|_| text.parse().map(Self::Float)).ok()
    }

    /// Reads one little-endian number of `dtype`, which takes all of `bytes`.
    pub fn read(bytes: &[u8], dtype: DType) -> Self {
        let negative = dtype.kind() == 'i' && bytes[bytes.len() - 1] >= 0x80;
        let mut wide = [if negative { 0xff } else { 0 }; 16];
        wide[..bytes.len()].copy_from_slice(bytes);
        let bits = i128::from_le_bytes(wide);
        match dtype {
            DType::Float16 => Self::Float(f16::from_bits(bits as u16).into()),
            DType::BFloat16 => Self::Float(half::bf16::from_bits(bits as u16).into()),
            DType::Float32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::Float64 => Self::Float(f64::from_bits(bits as u64)),
            _ => Self::Int(bits),
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(number) => number as f64,
            Self::Float(number) => number,
        }
    }

    /// Writes the number into `out` as `dtype`. Rounding to a floating-point type is allowed; any other change is an error.
    pub fn write(self, out: &mut [u8], dtype: DType) -> Result<(), String> {
        let too_large =
            || Err(format!("{self} does not fit in {}. Give the field a wider dtype", dtype.name()));
        let bits = match (self, dtype) {
            (_, DType::BFloat16) => half::bf16::from_f64(self.to_f64()).to_bits().into(),
            (_, DType::Float64) => self.to_f64().to_bits().into(),
            (_, DType::Float32 | DType::Float16) => {
                let value = self.to_f64();
                let (bits, finite) = match dtype {
                    DType::Float32 => ((value as f32).to_bits().into(), (value as f32).is_finite()),
                    _ => (f16::from_f64(value).to_bits().into(), f16::from_f64(value).is_finite()),
                };
                if value.is_finite() && !finite {
                    return too_large();
                }
                bits
            }
            (Self::Float(value), _) if value.fract() != 0.0 => {
                return Err(format!("{self} is not a whole number. Use Float, or a floating-point dtype"));
            }
            (Self::Float(value), _) => value as i128,
            (Self::Int(value), _) => value,
        };
        if !matches!(dtype.kind(), 'f' | 'V') && !dtype.int_range().unwrap_or(0..=1).contains(&bits) {
            return too_large();
        }
        out.copy_from_slice(&bits.to_le_bytes()[..out.len()]);
        Ok(())
    }

    /// Writes this number into every item of `out`. An empty `out` never fails.
    #[inline]
    pub fn fill(self, out: &mut [u8], dtype: DType) -> Result<(), String> {
        let mut filled = dtype.size();
        let Some(first) = out.get_mut(..filled) else { return Ok(()) };
        self.write(first, dtype)?;
        while filled < out.len() {
            out.copy_within(..filled.min(out.len() - filled), filled);
            filled *= 2;
        }
        Ok(())
    }
}

impl From<Number> for Json {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(number) => {
                number.try_into().map_or_else(|_| Self::BigInt(number.to_string()), Self::Int)
            }
            Number::Float(number) => Self::Float(number),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(number) => write!(out, "{number}"),
            Self::Float(number) => write!(out, "{number:?}"),
        }
    }
}

/// Parses the numbers in `text`, which white space, commas, semicolons or brackets separate.
pub fn parse_numbers(text: &str) -> impl Iterator<Item = Result<Number, String>> {
    // A gap between two commas is an error, since skipping it would shift every later number.
    let cells =
        text.trim().trim_end_matches([',', ';']).split([',', ';']).filter(|_| !text.trim().is_empty());
    let words = cells.flat_map(|cell| {
        let words = cell.split(|letter: char| letter.is_whitespace() || "[]()".contains(letter));
        words.filter(|word| !word.is_empty()).chain(cell.trim().is_empty().then_some(""))
    });
    words.map(|word| {
        Number::parse(word).ok_or_else(|| {
            format!(
                "{:?} is not a number. Array reads npy files, and numbers with spaces or commas between them",
                excerpt(word)
            )
        })
    })
}
