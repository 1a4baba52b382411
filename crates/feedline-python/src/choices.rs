//! The values that each option takes, read from the engine's enums so that Python keeps no lists of them.

use feedline::checkpoint::{self, Names};
use feedline::{
    BoxFormat, DType, ErrorKind, LastBatch, Layout, Mode, OnError, PackMode, PaddingMode, Sample,
};
use pyo3::prelude::*;
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};

use crate::boundary::exception;

/// The spellings that the engine accepts for `option`, in the order that an error message lists them.
#[pyfunction]
pub fn choices(option: &str) -> PyResult<Vec<String>> {
    let dtypes = |kinds: &str| {
        DType::ALL.into_iter().filter(|dtype| kinds.contains(dtype.kind())).map(DType::name).collect()
    };
    Ok(match option {
        "dtype" => variants::<DType>(),
        "int_dtype" => dtypes("iu"),
        "float_dtype" => dtypes("f"),
        "image_dtype" => {
            let mut floats_first = variants::<Sample>();
            floats_first.sort_by_key(|name| !name.contains("float"));
            floats_first
        }
        "image_mode" => variants::<Mode>(),
        "box_format" => variants::<BoxFormat>(),
        "pack_mode" => variants::<PackMode>(),
        "layout" => variants::<Layout>(),
        "padding_mode" => variants::<PaddingMode>(),
        "last_batch" => variants::<LastBatch>(),
        "on_error" => variants::<OnError>(),
        "metric_mode" => variants::<checkpoint::Mode>(),
        "names" => variants::<Names>(),
        _ => {
            return Err(exception(ErrorKind::Internal.error(format!("no choices are known for {option:?}"))));
        }
    })
}

/// The names that serde gives to the variants of the enum `T`.
fn variants<T: DeserializeOwned>() -> Vec<String> {
    let mut names = Vec::new();
    // The attempt always fails, but `T` has listed its variants by then.
    _ = T::deserialize(VariantRecorder(&mut names));
    names
}

/// A deserializer with no data, which only records the variants that an enum offers it.
struct VariantRecorder<'a>(&'a mut Vec<String>);

impl<'de> Deserializer<'de> for VariantRecorder<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there is no data"))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.0.extend(variants.iter().map(ToString::to_string));
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
