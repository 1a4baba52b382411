//! The order in which the items of one piece are used.

use std::ops::Range;

use crate::hash::hash;
use crate::permutation::Permutation;

/// A piece is used up a stretch at a time, from one end or the other, and shuffled within each
/// stretch. So a resumed job fetches little more of it than it has left.
const STRETCHES: u64 = 4;
const MIN_STRETCH_LEN: u64 = 4;

/// A piece, and how far the current row has got through it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    items: Range<u64>,
    /// The number of items that earlier rows took.
    turn: u64,
    /// The key of the shuffle. Its lowest bit picks the end to start from. `None` keeps the items in order.
    key: Option<u64>,
    /// The strand that the piece lies in, if its source is shuffled by units.
    pub strand: Option<u64>,
}

impl Piece {
    pub(crate) fn new(items: Range<u64>, turn: u64, key: Option<u64>) -> Self {
        Self { items, turn, key, strand: None }
    }

    pub fn items(&self) -> Range<u64> {
        self.items.clone()
    }

    /// An identifier that is unique among the source's pieces in this epoch.
    pub fn id(&self) -> u64 {
        self.items.start
    }

    /// Whether the current row takes the piece's last item.
    pub fn is_spent(&self) -> bool {
        self.turn + 1 == self.len()
    }

    /// The current row's item, followed by the items that later rows take.
    pub fn remaining(&self) -> impl Iterator<Item = u64> {
        (self.turn..self.len()).map(|turn| self.item_at(turn))
    }

    /// The stretch that holds the current row's item, and whether this row finishes that stretch.
    pub fn stretch(&self) -> (Range<u64>, bool) {
        let first = self.turn - self.turn % self.stretch_len();
        let end = (first + self.stretch_len()).min(self.len());
        let items = if self.key.is_none_or(|key| key & 1 == 0) {
            self.items.start + first..self.items.start + end
        } else {
            self.items.end - end..self.items.end - first
        };
        (items, self.turn + 1 == end)
    }

    fn stretch_len(&self) -> u64 {
        self.len().div_ceil(STRETCHES).max(MIN_STRETCH_LEN)
    }

    pub(crate) fn item(&self) -> u64 {
        self.item_at(self.turn)
    }

    /// The number of items from the current row's on.
    pub(crate) fn left(&self) -> u64 {
        self.len() - self.turn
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
