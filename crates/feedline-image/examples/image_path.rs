//! Times the image path on one thread, beside zune-jpeg decoding only the rows of similar crops.
//!
//!     cargo run --release -p feedline-image --example image_path -- FOLDER_OF_JPEGS

use std::error::Error;
use std::time::Instant;

use feedline_core::Buffer;
use feedline_image::{Input, Pipeline, Scratch, Transform};
use feedline_order::Rng;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, ScanlineReadStatus};

type Outcome = Result<(), Box<dyn Error>>;

const PICTURE_BYTES: usize = 3 * 224 * 224 * size_of::<f32>();
/// Pictures go to the rows of two batches of 64 in turn, as in a loader, so the destination is never in cache.
const BATCH_ROWS: usize = 2 * 64;

/// Skips to a crop drawn as `RandomResizedCrop` draws it, and reads its rows.
fn zune_rows(file: &[u8], rng: &mut Rng, out: &mut Vec<u8>) -> Outcome {
    let options = DecoderOptions::default().jpeg_set_out_colorspace(ColorSpace::RGBA);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers()?;
    let (width, height) = decoder.dimensions().ok_or("no size")?;
    let mut tries = (0..10).map(|_| {
        let (area, aspect) =
            ((width * height) as f64 * rng.between(0.08, 1.0), rng.between(-0.2877, 0.2877).exp());
        ((area * aspect).sqrt() as usize, (area / aspect).sqrt() as usize)
    });
    let rows = tries.find(|&(w, h)| w <= width && h <= height).map_or(height, |crop| crop.1);
    let top = rng.below((height - rows + 1) as u64) as usize;
    out.resize(out.len().max(rows * width * 4), 0);

    let mut session = decoder.scanline_output();
    session.start()?;
    while session.output_scanline() < top + rows {
        let status = match session.output_scanline().checked_sub(top) {
            None => session.skip_scanlines(top - session.output_scanline())?,
            Some(done) => session.read_scanlines(&mut out[done * width * 4..rows * width * 4], width * 4)?,
        };
        if !matches!(status, ScanlineReadStatus::RowsProcessed { .. }) {
            return Err("the JPEG ends early".into());
        }
    }
    Ok(())
}

fn main() -> Outcome {
    let folder = std::env::args().nth(1).ok_or("give a folder of JPEG photos")?;
    let files: Vec<Vec<u8>> =
        std::fs::read_dir(folder)?.map(|entry| std::fs::read(entry?.path())).collect::<Result<_, _>>()?;
    let pipeline = Pipeline::new([
        Transform::random_resized_crop(224),
        Transform::RandomHorizontalFlip { p: 0.5 },
        Transform::Normalize { mean: vec![0.45], std: vec![0.225] },
    ]);
    let (mut scratch, mut rng, mut rows) = (Scratch::default(), Rng::new(0), Vec::new());
    let (mut batches, mut written) = (Buffer::new(BATCH_ROWS * PICTURE_BYTES)?, 0);
    batches.fill(1);
    let mut time = |work: &mut dyn FnMut(&[u8], &mut Rng) -> Outcome| -> Result<f64, Box<dyn Error>> {
        let start = Instant::now();
        files.iter().cycle().take(1000).try_for_each(|file| work(file, &mut rng))?;
        Ok(start.elapsed().as_secs_f64())
    };
    println!("ms a photo: feedline decode + resize + normalise | zune-jpeg decode alone");
    for _ in 0..5 {
        let ours = time(&mut |file, rng| {
            let out = &mut batches[written % BATCH_ROWS * PICTURE_BYTES..][..PICTURE_BYTES];
            pipeline.run(Input::File(file), rng.bits(), None, u64::MAX, &mut scratch)?.write(out);
            written += 1;
            Ok(())
        })?;
        let theirs = time(&mut |file, rng| zune_rows(file, rng, &mut rows))?;
        println!("{ours:.3} | {theirs:.3}");
    }
    Ok(())
}
