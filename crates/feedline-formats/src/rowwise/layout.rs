//! The trait through which a format says where its rows lie, and what their cells hold.

use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cell::Cell;

pub(crate) struct Column {
    pub heading: String,
    /// Whether its type is a kind of integer, so that it may hold classes.
    pub is_integer: bool,
    /// Whether its type says that it holds pictures. The first rows are looked at too.
    pub is_image: bool,
}

pub(crate) trait Layout: Sized + Send + Sync + 'static {
    /// The part of a file's index that is kept as JSON.
    type Head: Clone + Serialize + DeserializeOwned;

    /// Takes a file's index, which is fresh from a scan or from the cache.
    fn new(head: Self::Head, body: Vec<u8>) -> Result<Self, String>;

    fn columns(&self) -> Vec<Column>;

    fn rows(&self) -> u64;

    /// The stored size of all the rows.
    fn bytes(&self) -> u64;

    /// For a column's number: the range that holds its cell of `row`, and the number of columns that share that range.
    fn ranges(&self, row: u64) -> impl Fn(usize) -> (Range<u64>, usize);

    /// Finds a column's cell in the `stored` bytes of its range. The error says what is wrong with them.
    fn cell<'a>(&self, column: usize, stored: &'a [u8]) -> Result<Cell<'a>, String>;
}
