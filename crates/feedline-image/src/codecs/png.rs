//! Decodes a region of an ordinary colour PNG: 8-bit RGB or RGBA, and not interlaced.
//!
//! The `png` crate checks and inflates the whole file, so damage is found whatever the region. But the filters
//! are undone only as far as the region's right and bottom edges.

use png::{BitDepth, ColorType, Decoded, StreamingDecoder, UnfilterRegion, chunk};

use super::unfilter::{PAETH, ROWS, Unfilter};
use crate::canvas::{Canvas, luma};
use crate::geometry::Rect;
use crate::mode::Mode;

/// Wider pictures are left to the library, so that the buffers here stay small.
const MAX_WIDTH: u32 = 1 << 14;
/// The room for inflated data, beyond two strips of rows. Deflate's window takes 32 KiB of it.
const SPARE_BYTES: usize = 96 << 10;

/// The decoder's buffers, which are reused from picture to picture.
#[derive(Default)]
pub(super) struct PngDecoder {
    inflated: Vec<u8>,
    unfilter: Unfilter,
}

impl PngDecoder {
    /// Decodes `region` into `out`. Returns `None` for a file of another kind, or with any fault.
    pub fn decode(&mut self, file: &[u8], region: Rect, mode: Mode, out: &mut Canvas) -> Option<()> {
        let mut stream = Stream::open(file)?;
        let (stride, channels) = (stream.stride, stream.channels);
        self.inflated.resize(2 * ROWS * stride + SPARE_BYTES, 0);
        self.unfilter.reset(region.x + region.size.width);
        let (depth, opaque) = (mode.depth(false), if channels == 3 { 255 } else { 0 });
        let mut targets = out.reshape(region.size, depth).chunks_exact_mut(region.size.width * depth);
        for top in (0..stream.height).step_by(ROWS) {
            let rows =
                stream.next(ROWS.min(stream.height - top) * stride, &mut self.inflated)?.chunks_exact(stride);
            rows.clone().all(|row| row[0] <= PAETH).then_some(())?;
            if targets.len() == 0 {
                continue;
            }
            self.unfilter.push(rows, channels);
            for (row, target) in (region.y.saturating_sub(top)..ROWS).zip(&mut targets) {
                let pixels = self.unfilter.row(row, region.x);
                if depth == 1 {
                    target.iter_mut().zip(pixels).for_each(|(grey, pixel)| *grey = luma(pixel));
                } else {
                    let pixels = pixels.map(|pixel| (u32::from_le_bytes(pixel) | opaque << 24).to_le_bytes());
                    target.as_chunks_mut().0.iter_mut().zip(pixels).for_each(|(out, pixel)| *out = pixel);
                }
            }
        }
        stream.finish()
    }
}

/// A file's filtered rows, as they are inflated.
struct Stream<'a> {
    decoder: StreamingDecoder,
    rest: &'a [u8],
    channels: usize,
    /// The bytes in a row, with its filter's number.
    stride: usize,
    height: usize,
    /// How much of the buffer is filled, and how much of that has been handed out.
    region: UnfilterRegion,
    taken: usize,
    has_ended: bool,
}

impl<'a> Stream<'a> {
    fn open(mut rest: &'a [u8]) -> Option<Self> {
        let mut decoder = StreamingDecoder::new();
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        loop {
            let (used, event) = decoder.update(rest, None).ok().filter(|_| !rest.is_empty())?;
            rest = &rest[used..];
            if matches!(event, Decoded::ChunkBegin(_, chunk::IDAT)) {
                break;
            }
        }
        let info = decoder.info()?;
        let is_ordinary = matches!(info.color_type, ColorType::Rgb | ColorType::Rgba)
            && info.bit_depth == BitDepth::Eight
            && !info.interlaced
            && info.trns.is_none()
            && info.frame_control.is_none()
            && info.width <= MAX_WIDTH;
        let (channels, stride, height) =
            (info.color_type.samples(), info.raw_row_length(), info.height as usize);
        let region = UnfilterRegion::default();
        is_ordinary.then_some(Self {
            decoder,
            rest,
            channels,
            stride,
            height,
            region,
            taken: 0,
            has_ended: false,
        })
    }

    /// The next `len` bytes, which are inflated into `buffer`.
    fn next<'b>(&mut self, len: usize, buffer: &'b mut Vec<u8>) -> Option<&'b [u8]> {
        while self.region.filled < self.taken + len {
            if self.region.filled == buffer.len() {
                // What has been handed out, and has left deflate's window, makes room.
                let done = self.taken.min(self.region.available);
                (done > 0).then_some(())?;
                buffer.copy_within(done.., 0);
                self.region =
                    UnfilterRegion { available: self.region.available - done, filled: buffer.len() - done };
                self.taken -= done;
            }
            self.advance(Some(buffer))?;
        }
        self.taken += len;
        Some(&buffer[self.taken - len..self.taken])
    }

    /// Checks the remaining chunks of picture data.
    fn finish(mut self) -> Option<()> {
        while !self.has_ended {
            self.advance(None)?;
        }
        Some(())
    }

    fn advance(&mut self, buffer: Option<&mut Vec<u8>>) -> Option<()> {
        (!self.has_ended && !self.rest.is_empty()).then_some(())?;
        let mut room = buffer.map(|buffer| self.region.as_buf(buffer));
        let (used, event) = self.decoder.update(self.rest, room.as_mut()).ok()?;
        (self.rest, self.has_ended) = (&self.rest[used..], matches!(event, Decoded::ImageDataFlushed));
        Some(())
    }
}
