//! Parses the names of members and files by the engine's rules, so that Python has no copy of them.

use feedline_formats::{ReadAs, Selector, names};
use pyo3::prelude::*;

use crate::boundary::attached;

/// The lower-case names in a field's `member`, such as `jpg;png`, in the order that they are tried.
#[pyfunction]
pub fn alternatives(member: &str) -> PyResult<Vec<String>> {
    attached(|| Ok(Selector::named(member, ReadAs::Bytes)?.alternatives().map(String::from).collect()))
}

/// Splits the path of a file in a tar into its sample's key and its member name, if it has both.
#[pyfunction]
pub fn split_key(path: &[u8]) -> Option<(&[u8], &[u8])> {
    names::split_key(path).filter(|(_, member)| !member.is_empty())
}
