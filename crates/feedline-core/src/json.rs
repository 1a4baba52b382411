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
    Bytes(Vec<u8>),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
    /// A table's cell of another type, by that type's name. A `decimal` has its digits, and a `tuple` its items. A
    /// `timestamp`, `date`, `time` or `duration` has a count, NumPy's name for its unit, and any time zone.
    Typed(&'static str, Vec<Json>),
}

impl Json {
    /// Appends the value as JSON. A decimal is a number, and a time is its count.
    #[doc(hidden)]
    pub fn write(&self, out: &mut Vec<u8>) -> Result<(), String> {
        let quoted = |text: &str| serde_json::to_string(text).unwrap_or_default();
        let text = match self {
            Self::Null => "null".into(),
            Self::Bool(truth) => truth.to_string(),
            Self::Int(number) => number.to_string(),
            Self::BigInt(digits) => digits.clone(),
            Self::Float(number) => format!("{number:?}").replace("inf", "Infinity"),
            Self::Text(text) => quoted(text),
            Self::Bytes(_) => {
                return Err(
                    "it holds bytes within a list or a struct. Name the struct's field, or give no fields"
                        .into(),
                );
            }
            Self::List(items) | Self::Typed("tuple", items) => {
                return write_all(out, *b"[]", items.iter().map(|item| (String::new(), item)));
            }
            Self::Object(pairs) => {
                return write_all(out, *b"{}", pairs.iter().map(|(key, value)| (quoted(key) + ":", value)));
            }
            Self::Typed(_, parts) => match parts.first().unwrap_or(&Self::Null) {
                Self::Text(digits) => digits.clone(),
                count => return count.write(out),
            },
        };
        out.extend(text.as_bytes());
        Ok(())
    }

    /// Adds the fields of `other` to this struct, at any depth.
    #[doc(hidden)]
    pub fn merge(&mut self, other: Self) {
        let (Self::Object(own), Self::Object(others)) = (self, other) else { return };
        for (key, value) in others {
            match own.last_mut().filter(|(last, _)| *last == key) {
                Some((_, last)) => last.merge(value),
                None => own.push((key, value)),
            }
        }
    }
}

fn write_all<'a>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl Iterator<Item = (String, &'a Json)>,
) -> Result<(), String> {
    out.push(open);
    for (at, (key, item)) in items.enumerate() {
        out.extend((at > 0).then_some(b',').into_iter().chain(key.bytes()));
        item.write(out)?;
    }
    out.push(close);
    Ok(())
}
