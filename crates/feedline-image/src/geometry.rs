//! Sizes and rectangles, in pixels.

use serde::{Deserialize, Serialize};

use crate::error::ImageError;

/// The target size of a `Resize` transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum ResizeTo {
    /// Keeps the aspect ratio. The longer side is limited to `max_size`, if that is given.
    Shorter {
        shorter: u32,
        max_size: Option<u32>,
    },
    Exact {
        height: u32,
        width: u32,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Size {
    pub width: usize,
    pub height: usize,
}

impl From<[u32; 2]> for Size {
    fn from([height, width]: [u32; 2]) -> Self {
        Self { width: width as usize, height: height as usize }
    }
}

impl Size {
    pub fn area(self) -> usize {
        self.width * self.height
    }

    pub fn reduced(self, factor: usize) -> Self {
        Self { width: self.width.div_ceil(factor), height: self.height.div_ceil(factor) }
    }

    pub fn transposed(self) -> Self {
        Self { width: self.height, height: self.width }
    }

    pub fn padded(self, [left, top, right, bottom]: [usize; 4]) -> Self {
        Self { width: self.width + left + right, height: self.height + top + bottom }
    }

    /// The size after a resize, rounded as torchvision rounds it.
    pub fn resized(self, to: ResizeTo) -> Self {
        let (mut short, max_size) = match to {
            ResizeTo::Exact { height, width } => return Self::from([height, width]),
            ResizeTo::Shorter { shorter, max_size } => (shorter as usize, max_size),
        };
        let mut long = short.saturating_mul(self.width.max(self.height)) / self.width.min(self.height);
        if let Some(max) = max_size.map(|max| max as usize).filter(|&max| long > max) {
            (short, long) = ((max * short / long).max(1), max);
        }
        let portrait = Self { width: short, height: long };
        if self.width <= self.height { portrait } else { portrait.transposed() }
    }

    /// Whether both have the same aspect ratio, apart from rounding to whole pixels.
    pub fn has_aspect_of(self, other: Self) -> bool {
        let longest = self.width.max(self.height).max(other.width).max(other.height);
        (self.width * other.height).abs_diff(other.width * self.height) < longest
    }

    /// The x and y of the middle.
    pub fn middle(self) -> [f64; 2] {
        [self.width as f64 / 2.0, self.height as f64 / 2.0]
    }

    pub fn whole(self) -> Rect {
        Rect { x: 0, y: 0, size: self }
    }

    /// Fails if the area is over `limit` pixels.
    pub fn within(self, limit: u64) -> Result<Self, ImageError> {
        match (self.width as u64).checked_mul(self.height as u64) {
            Some(area) if area <= limit => Ok(self),
            _ => Err(ImageError::TooLarge { width: self.width, height: self.height, limit }),
        }
    }
}

/// Whether two sizes, each a width and a height, have the same aspect ratio, apart from rounding to whole pixels.
pub fn has_same_aspect(one: [usize; 2], other: [usize; 2]) -> bool {
    let [one, other] = [one, other].map(|[width, height]| Size { width, height });
    one.has_aspect_of(other)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rect {
    pub x: usize,
    pub y: usize,
    pub size: Size,
}

impl Rect {
    /// Converts `inner`, which is relative to this rectangle's corner, to the coordinates of the whole picture.
    pub fn sub(self, inner: Rect) -> Rect {
        Rect { x: self.x + inner.x, y: self.y + inner.y, size: inner.size }
    }
}
