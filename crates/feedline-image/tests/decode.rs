//! Tests that decoding a region matches decoding the whole picture, and that damaged input never panics.

use feedline_image::{ImageError, Interpolation, Layout, Mode, Pipeline, ResizeTo, Scratch, Transform};
use feedline_order::Rng;
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};

const SAMPLINGS: [SamplingFactor; 6] = {
    use SamplingFactor::*;
    [F_1_1, F_2_1, F_1_2, F_2_2, F_4_1, F_4_2]
};

fn pixels(width: usize, height: usize, rng: &mut Rng) -> Vec<u8> {
    let wave =
        |at: usize| ((at / 3 % width) as f64 * 0.11 + (at / 3 / width) as f64 * 0.07 + (at % 3) as f64).sin();
    (0..width * height * 3).map(|at| (128.0 + 90.0 * wave(at) + rng.between(-12.0, 12.0)) as u8).collect()
}

fn jpeg(rng: &mut Rng, sampling: SamplingFactor) -> Vec<u8> {
    let (width, height) = (1 + rng.below(90) as u16, 1 + rng.below(90) as u16);
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 30 + rng.below(71) as u8);
    encoder.set_sampling_factor(sampling);
    encoder.set_restart_interval((rng.below(2) * rng.below(12)) as u16);
    encoder.set_progressive(rng.below(6) == 0);
    encoder.encode(&pixels(width.into(), height.into(), rng), width, height, ColorType::Rgb).unwrap();
    file
}

fn png(rgb: &[u8], width: usize, height: usize) -> Vec<u8> {
    let mut file = std::io::Cursor::new(Vec::new());
    let image = image::RgbImage::from_raw(width as u32, height as u32, rgb.to_vec()).unwrap();
    image.write_to(&mut file, image::ImageFormat::Png).unwrap();
    file.into_inner()
}

type Decoded = (Vec<u8>, usize, usize);

fn run(
    file: &[u8],
    transforms: &[Transform],
    mode: Mode,
    seed: u64,
    scratch: &mut Scratch,
) -> Result<Decoded, ImageError> {
    let mut pipeline = Pipeline::new(transforms.to_vec());
    (pipeline.layout, pipeline.mode) = (Layout::Hwc, mode);
    let picture = pipeline.run(feedline_image::Input::File(file), seed, None, 1 << 20, scratch)?;
    let mut out = vec![0; picture.shape().iter().product()];
    picture.write(&mut out);
    Ok((out, picture.size().0, picture.size().1))
}

fn any_transform(rng: &mut Rng) -> Transform {
    use Interpolation::*;
    let interpolation = [Nearest, Bilinear, Bicubic, Box, Hamming, Lanczos][rng.below(6) as usize];
    let (size, antialias) = ([1 + rng.below(70) as u32, 1 + rng.below(70) as u32], rng.below(4) > 0);
    match rng.below(5) {
        0 => Transform::Resize {
            to: ResizeTo::Exact { height: size[0], width: size[1] },
            interpolation,
            antialias,
        },
        1 => Transform::Resize {
            to: ResizeTo::Shorter { shorter: size[0], max_size: Some(99) },
            interpolation,
            antialias,
        },
        2 => Transform::CenterCrop { size },
        3 => Transform::RandomHorizontalFlip { p: 0.5 },
        _ => Transform::RandomResizedCrop {
            size,
            scale: [0.01, 1.0],
            ratio: [0.3, 3.0],
            interpolation,
            antialias,
        },
    }
}

#[test]
fn a_region_of_a_jpeg_is_that_region_of_the_whole() {
    let (mut rng, mut scratch) = (Rng::new(1), Scratch::default());
    for sampling in SAMPLINGS.into_iter().cycle().take(300) {
        let file = jpeg(&mut rng, sampling);
        let (whole, width, height) = run(&file, &[], Mode::Rgb, 0, &mut Scratch::default()).unwrap();
        let lossless = png(&whole, width, height);
        for _ in 0..12 {
            let transforms: Vec<_> = (0..=rng.below(4)).map(|_| any_transform(&mut rng)).collect();
            let (mode, seed) = ([Mode::Rgb, Mode::L, Mode::Rgba][rng.below(3) as usize], rng.bits());
            let [part, reference] =
                [&file, &lossless].map(|file| run(file, &transforms, mode, seed, &mut scratch).unwrap());
            assert!(part == reference, "{sampling:?}, {width}x{height}, {transforms:?}");
        }
    }
}

#[test]
fn every_sampling_decodes_to_the_picture_that_was_encoded() {
    let original = pixels(75, 53, &mut Rng::new(2));
    for sampling in SAMPLINGS {
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, 95);
        encoder.set_sampling_factor(sampling);
        encoder.encode(&original, 75, 53, ColorType::Rgb).unwrap();
        let decoded = run(&file, &[], Mode::Rgb, 0, &mut Scratch::default()).unwrap().0;
        let error: usize = decoded.iter().zip(&original).map(|(a, b)| usize::from(a.abs_diff(*b))).sum();
        assert!(error < 12 * original.len(), "{sampling:?}: {}", error / original.len());
    }
}

#[test]
fn a_crop_after_a_resize_is_that_crop_of_the_whole_resize() {
    let (mut rng, mut scratch) = (Rng::new(3), Scratch::default());
    for _ in 0..3000 {
        let (width, height) = (1 + rng.below(120) as usize, 1 + rng.below(120) as usize);
        let file = png(&pixels(width, height, &mut rng), width, height);
        let resize = Transform::resize(1 + rng.below(60) as u32);
        let crop = Transform::CenterCrop { size: [1 + rng.below(60) as u32, 1 + rng.below(60) as u32] };
        let mut apply = |file: &[u8], transforms: &[Transform]| {
            run(file, transforms, Mode::Rgb, 0, &mut scratch).unwrap()
        };
        let fused = apply(&file, &[resize.clone(), crop.clone()]).0;
        let (resized, w, h) = apply(&file, std::slice::from_ref(&resize));
        // Each of the two passes may round a tie the other way.
        let stepwise = apply(&png(&resized, w, h), std::slice::from_ref(&crop)).0;
        assert!(
            fused.iter().zip(&stepwise).all(|(a, b)| a.abs_diff(*b) <= 2),
            "{width}x{height}, {resize:?}, {crop:?}"
        );
    }
}

#[test]
fn a_damaged_jpeg_gives_an_error_or_pixels_that_owe_nothing_to_earlier_pictures() {
    let (mut rng, mut used, mut refused) = (Rng::new(4), Scratch::default(), 0);
    for sampling in SAMPLINGS.into_iter().cycle().take(120) {
        let sound = jpeg(&mut rng, sampling);
        for _ in 0..100 {
            let mut file = sound.clone();
            for _ in 0..=rng.below(3) {
                let at = rng.below(file.len() as u64) as usize;
                match rng.below(8) {
                    0 => file.truncate(at + 1),
                    1 => file.insert(at, 0xff),
                    _ => file[at] = rng.bits() as u8,
                }
            }
            let (crop, seed) = ([Transform::random_resized_crop(9)], rng.bits());
            let outcome = run(&file, &crop, Mode::Rgb, seed, &mut used).ok();
            assert!(outcome == run(&file, &crop, Mode::Rgb, seed, &mut Scratch::default()).ok());
            refused += usize::from(outcome.is_none());
        }
    }
    assert!(refused > 4000, "only {refused} were refused");
}
