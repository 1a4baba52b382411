//! Neighbouring items that one rank reads close together in time.

use std::ops::Range;

use crate::{Permutation, hash};

/// A piece is used up a stretch at a time, from one end or the other, and shuffled within each
/// stretch. So a resumed job fetches little more of it than it has left.
const STRETCHES: u64 = 4;
const LEAST_STRETCH: u64 = 4;

/// A piece, as it stands at one of its draws.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    items: Range<u64>,
    /// Draws made before this one.
    turn: u64,
    /// `None` keeps the items in order.
    key: Option<u64>,
}

impl Piece {
    pub(crate) fn new(items: Range<u64>, turn: u64, key: Option<u64>) -> Self {
        Self { items, turn, key }
    }

    /// What tells it from its source's other pieces in this epoch.
    pub fn id(&self) -> u64 {
        self.items.start
    }

    /// Whether no later row draws on it.
    pub fn is_spent(&self) -> bool {
        self.turn + 1 == self.len()
    }

    /// This draw's item, and then those still to come.
    pub fn remaining(&self) -> impl Iterator<Item = u64> {
        (self.turn..self.len()).map(|turn| self.item_at(turn))
    }

    /// The neighbouring items that are used up together with this draw's, and whether it is the last of them.
    pub fn stretch(&self) -> (Range<u64>, bool) {
        let first = self.turn - self.turn % self.stretch_len();
        let (end, Range { start, end: stop }) =
            ((first + self.stretch_len()).min(self.len()), self.items.clone());
        let items = if self.key.is_none_or(|key| key & 1 == 0) {
            start + first..start + end
        } else {
            stop - end..stop - first
        };
        (items, self.turn + 1 == end)
    }

    fn stretch_len(&self) -> u64 {
        self.len().div_ceil(STRETCHES).max(LEAST_STRETCH)
    }

    pub(crate) fn item(&self) -> u64 {
        self.item_at(self.turn)
    }

    fn len(&self) -> u64 {
        self.items.end - self.items.start
    }

    fn item_at(&self, turn: u64) -> u64 {
        let Some(key) = self.key else { return self.items.start + turn };
        let stretch = self.stretch_len();
        let start = turn - turn % stretch;
        let place =
            start + Permutation::new(stretch.min(self.len() - start), hash(&[key, start])).get(turn - start);
        if key & 1 == 0 { self.items.start + place } else { self.items.end - 1 - place }
    }
}
