//! The encodings of MDS columns.

use feedline_core::{DType, memory};

use super::pixels::{pixels, take_u32};
use crate::content::Number;
use crate::rowwise::Cell;

pub(super) enum Encoding {
    Bytes,
    Text,
    Json,
    /// A float, written as Python prints it.
    FloatText,
    /// An integer of any size, written in digits.
    IntText,
    /// A JPEG or a PNG.
    ImageFile,
    Pixels,
    /// What is not given here is stored before each array's numbers. A single number has no axes.
    Array(Option<DType>, Option<Vec<usize>>),
    /// After this many unused bytes come a count, each item's size, and the items.
    List(usize, &'static Encoding),
}

impl Encoding {
    /// Reads a name such as `int` or `ndarray:float32:3,4`.
    pub fn parse(name: &str) -> Option<Self> {
        let dtype = |name: &str| DType::ALL.into_iter().find(|dtype| dtype.name() == name);
        Some(match name.split(':').collect::<Vec<_>>()[..] {
            // A pickle can run any code, so it is left to the caller.
            ["bytes" | "pkl"] => Self::Bytes,
            ["str" | "str_decimal"] => Self::Text,
            ["json"] => Self::Json,
            ["str_float"] => Self::FloatText,
            ["str_int"] => Self::IntText,
            ["jpeg" | "png"] => Self::ImageFile,
            ["pil"] => Self::Pixels,
            ["list[pil]"] => Self::List(4, &Self::Pixels),
            ["list[jpeg]" | "list[png]"] => Self::List(4, &Self::ImageFile),
            ["jpeg_array" | "jpegarray"] => Self::List(0, &Self::ImageFile),
            ["ndarray"] | ["ndarray", ""] => Self::Array(None, None),
            ["ndarray", name] => Self::Array(Some(dtype(name)?), None),
            ["ndarray", name, axes] => {
                let axes = axes.split(',').map(|axis| axis.trim().parse().ok());
                Self::Array(Some(dtype(name)?), Some(axes.collect::<Option<_>>()?))
            }
            ["int"] => Self::Array(Some(DType::Int64), Some(Vec::new())),
            [name] => Self::Array(Some(dtype(name)?), Some(Vec::new())),
            _ => return None,
        })
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::IntText)
            || matches!(self, Self::Array(Some(dtype), _) if dtype.int_range().is_some())
    }

    pub fn is_image(&self) -> bool {
        matches!(self, Self::ImageFile | Self::Pixels)
    }

    pub fn cell<'a>(&self, mut bytes: &'a [u8]) -> Result<Cell<'a>, String> {
        match self {
            Self::Bytes | Self::ImageFile => Ok(Cell::Bytes(bytes)),
            Self::Text => Ok(Cell::Text(bytes)),
            Self::Json | Self::IntText => Ok(Cell::Json(bytes)),
            Self::FloatText => {
                let number = str::from_utf8(bytes).ok().and_then(|text| text.parse().ok());
                Cell::number(Number::Float(number.ok_or("its text is no float")?), DType::Float64)
            }
            Self::Pixels => pixels(bytes),
            Self::Array(dtype, axes) => {
                let dtype = dtype.or_else(|| take_dtype(&mut bytes)).ok_or("its array has no known type")?;
                match axes {
                    Some(axes) => Cell::array(bytes, dtype, axes),
                    None => {
                        let axes = take_axes(&mut bytes).ok_or("its array ends early")?;
                        Cell::array(bytes, dtype, &axes)
                    }
                }
            }
            Self::List(unused, item) => {
                const CUT: &str = "its list ends early";
                let count = bytes.split_off(..*unused).and_then(|_| take_u32(&mut bytes)).ok_or(CUT)?;
                let (mut sizes, mut items) = (bytes.split_off(..4 * count).ok_or(CUT)?, Vec::new());
                memory::reserve(&mut items, count)?;
                while let Some(size) = take_u32(&mut sizes) {
                    items.push(item.cell(bytes.split_off(..size).ok_or(CUT)?)?);
                }
                Ok(Cell::List(items))
            }
        }
    }
}

/// The byte is the type's bits, plus 0 if it is unsigned, 1 if it is signed and 2 if it is a float.
fn take_dtype(rest: &mut &[u8]) -> Option<DType> {
    let code = usize::from(*rest.split_off_first()?);
    DType::of(*['u', 'i', 'f'].get(code % 8)?, code / 8)
}

/// A byte holds the number of axes and, in its low two bits, whether each takes 1, 2, 4 or 8 bytes.
fn take_axes(rest: &mut &[u8]) -> Option<Vec<usize>> {
    let code = *rest.split_off_first()?;
    let axis = |bytes: &[u8]| bytes.iter().rfold(0, |axis, &byte| axis << 8 | usize::from(byte));
    (0..code >> 2).map(|_| rest.split_off(..1 << (code & 3)).map(axis)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_array_has_its_stored_type_and_axes_and_any_cut_is_refused(
            axes in prop::collection::vec(1..5usize, 1..4),
            width in 0..4u8,
            (code, dtype) in prop::sample::select(&[(8, DType::UInt8), (18, DType::Float16), (65, DType::Int64)][..]),
        ) {
            let mut stored = vec![code, (axes.len() as u8) << 2 | width];
            axes.iter().for_each(|axis| stored.extend(&axis.to_le_bytes()[..1 << width]));
            stored.resize(stored.len() + dtype.bytes_for(&axes), 7);
            let encoding = Encoding::parse("ndarray").unwrap();
            let Ok(Cell::Array(_, found, shape)) = encoding.cell(&stored) else { panic!("it is refused") };
            prop_assert_eq!((found, &*shape), (dtype, &axes[..]));
            prop_assert!((0..stored.len()).all(|len| encoding.cell(&stored[..len]).is_err()));
        }
    }
}
