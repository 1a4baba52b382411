//! Safe wrappers for the parts of libwebp that read a file: its demuxer and its decoder.

use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use libwebp_sys::{self as sys, VP8StatusCode, WebPFormatFeature};

use crate::geometry::{Rect, Size};

/// The chunks of a complete and well-formed WebP file.
pub(super) struct Demuxer<'a> {
    raw: NonNull<sys::WebPDemuxer>,
    file: PhantomData<&'a [u8]>,
}

impl<'a> Demuxer<'a> {
    pub fn new(file: &'a [u8]) -> Option<Self> {
        let data = sys::WebPData { bytes: file.as_ptr(), size: file.len() };
        // SAFETY: `data` describes `file`, which outlives the demuxer. The state is optional.
        let raw = unsafe { sys::WebPDemuxInternal(&data, 0, ptr::null_mut(), sys::WebPGetDemuxABIVersion()) };
        Some(Self { raw: NonNull::new(raw)?, file: PhantomData })
    }

    fn feature(&self, feature: WebPFormatFeature) -> u32 {
        // SAFETY: the demuxer is alive.
        unsafe { sys::WebPDemuxGetI(self.raw.as_ptr(), feature) }
    }

    pub fn size(&self) -> Size {
        use WebPFormatFeature::{WEBP_FF_CANVAS_HEIGHT, WEBP_FF_CANVAS_WIDTH};
        Size::from([self.feature(WEBP_FF_CANVAS_HEIGHT), self.feature(WEBP_FF_CANVAS_WIDTH)])
    }

    pub fn has_alpha(&self) -> bool {
        self.feature(WebPFormatFeature::WEBP_FF_FORMAT_FLAGS) & sys::WebPFeatureFlags::ALPHA_FLAG as u32 != 0
    }

    /// Where the first frame lies in the picture, and its coded data.
    pub fn first_frame(&self) -> Option<(Rect, &'a [u8])> {
        // SAFETY: zeros are a valid iterator, which owns nothing. A frame that is found points into the file.
        let (frame, data) = unsafe {
            let mut frame: sys::WebPIterator = std::mem::zeroed();
            (sys::WebPDemuxGetFrame(self.raw.as_ptr(), 1, &mut frame) != 0).then_some(())?;
            (frame, std::slice::from_raw_parts(frame.fragment.bytes, frame.fragment.size))
        };
        let size = Size { width: frame.width as usize, height: frame.height as usize };
        Some((Rect { x: frame.x_offset as usize, y: frame.y_offset as usize, size }, data))
    }

    pub fn exif(&self) -> Option<&'a [u8]> {
        // SAFETY: zeros are a valid iterator, which owns nothing. A chunk that is found points into the file.
        unsafe {
            let mut found: sys::WebPChunkIterator = std::mem::zeroed();
            (sys::WebPDemuxGetChunk(self.raw.as_ptr(), c"EXIF".as_ptr(), 1, &mut found) != 0).then_some(())?;
            Some(std::slice::from_raw_parts(found.chunk.bytes, found.chunk.size))
        }
    }
}

impl Drop for Demuxer<'_> {
    fn drop(&mut self) {
        // SAFETY: the demuxer is alive, and is not used again.
        unsafe { sys::WebPDemuxDelete(self.raw.as_ptr()) }
    }
}

/// Decodes `crop` of a frame into `out`, as RGBA. The crop's corner must have even coordinates.
pub(super) fn decode_rgba(frame: &[u8], crop: Rect, out: &mut [u8]) -> VP8StatusCode {
    let mut config = sys::WebPDecoderConfig::new().expect("the bindings are those of the bundled library");
    let options = &mut config.options;
    options.use_cropping = 1;
    // A frame's sides are 16,384 at most.
    [options.crop_left, options.crop_top, options.crop_width, options.crop_height] =
        [crop.x, crop.y, crop.size.width, crop.size.height].map(|number| number as i32);
    config.output.colorspace = sys::WEBP_CSP_MODE::MODE_RGBA;
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        sys::WebPRGBABuffer { rgba: out.as_mut_ptr(), stride: 4 * crop.size.width as i32, size: out.len() };
    // SAFETY: both buffers are given with their lengths, and libwebp checks that the crop fits in `out`.
    unsafe { sys::WebPDecode(frame.as_ptr(), frame.len(), &mut config) }
}
