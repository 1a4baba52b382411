//! Decodes a file whole, or a random region of it.

use feedline_image::{EntryPoints, ImageError, Input, Interpolation, Layout, Pipeline, Scratch, Transform};

type Outcome = Result<Vec<u8>, ImageError>;

/// With a `crop`, a region that depends on `seed` is resized to that size.
pub fn decode(file: &[u8], crop: Option<[u32; 2]>, seed: u64, scratch: &mut Scratch) -> Outcome {
    decode_learning(file, None, crop, seed, scratch)
}

pub fn decode_learning(
    file: &[u8],
    learnt: Option<&mut EntryPoints>,
    crop: Option<[u32; 2]>,
    seed: u64,
    scratch: &mut Scratch,
) -> Outcome {
    let crop = crop.map(|size| Transform::RandomResizedCrop {
        size,
        scale: [0.01, 1.0],
        ratio: [0.3, 3.0],
        interpolation: Interpolation::Bilinear,
        antialias: true,
    });
    let mut pipeline = Pipeline::new(Vec::from_iter(crop));
    pipeline.layout = Layout::Hwc;
    let picture = pipeline.run_learning(Input::File(file), learnt, seed, None, 1 << 24, scratch)?;
    let mut out = vec![0; picture.shape().iter().product()];
    picture.write(&mut out);
    Ok(out)
}
