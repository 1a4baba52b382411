//! Reads the first frame of a GIF as Pillow does, where a transparent pixel keeps its palette's colour.

use crate::buffer::check_allocation;
use crate::error::ImageError;
use crate::geometry::Size;

pub(super) struct FirstFrame {
    /// The palette index of each pixel of the whole picture.
    pub indices: Vec<u8>,
    /// The RGBA colour of each index.
    pub colours: [[u8; 4]; 256],
}

impl FirstFrame {
    pub fn read(bytes: &[u8], size: Size) -> Result<Self, ImageError> {
        let damaged = |error| ImageError::damaged("GIF", error);
        check_allocation(2 * size.area())?;
        let mut options = gif::DecodeOptions::new();
        options.check_frame_consistency(true);
        options.set_memory_limit(gif::MemoryLimit::Unlimited);
        let mut decoder = options.read_info(bytes).map_err(damaged)?;
        let global_palette = decoder.global_palette().unwrap_or_default().to_vec();
        let frame = decoder.read_next_frame().map_err(damaged)?;
        let frame = frame.ok_or_else(|| ImageError::damaged("GIF", "it has no frame"))?;

        let mut indices = vec![frame.transparent.unwrap_or(0); size.area()];
        let rows = indices.chunks_exact_mut(size.width).skip(frame.top.into());
        for (row, drawn) in rows.zip(frame.buffer.chunks_exact(usize::from(frame.width).max(1))) {
            row[frame.left.into()..][..drawn.len()].copy_from_slice(drawn);
        }
        let mut colours = [[0, 0, 0, 255]; 256];
        let palette = frame.palette.as_ref().unwrap_or(&global_palette);
        colours.iter_mut().zip(palette.as_chunks::<3>().0).for_each(|(to, rgb)| to[..3].copy_from_slice(rgb));
        frame.transparent.inspect(|&index| colours[usize::from(index)][3] = 0);
        Ok(Self { indices, colours })
    }
}
