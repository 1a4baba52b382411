//! The values of a JSON column.

/// A JSON value as Python reads it: keys keep their order, whole numbers have any size, and floats may be NaN.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Json {
    Null,
    Bool(bool),
    Int(i64),
    /// The digits of a whole number that is too large for [`Self::Int`].
    BigInt(String),
    Float(f64),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}
