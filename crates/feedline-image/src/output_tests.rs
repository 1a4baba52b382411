//! Compares the output pass at every level with the portable code.

use feedline_core::Buffer;
use feedline_order::Rng;

use crate::codecs::Input;
use crate::mode::Layout;
use crate::pipeline::Pipeline;
use crate::run::Scratch;
use crate::simd::testing::same_at_every_level;
use crate::transform::Transform;

/// Large planes of floats are streamed past the cache, and the last resize runs inside the output pass.
#[test]
fn the_output_pass_gives_the_same_values_at_every_level() {
    let (mut rng, mut scratch) = (Rng::new(5), Scratch::default());
    for round in 0..48 {
        let (width, height, channels) = (150 + round, 131, [3, 1][round % 2]);
        let pixels: Vec<_> = (0..width * height * channels).map(|_| rng.bits() as u8).collect();
        let mut pipeline = Pipeline::new(vec![
            Transform::random_resized_crop([224, 208, 201][round % 3]),
            Transform::RandomHorizontalFlip { p: 0.5 },
            Transform::RandomVerticalFlip { p: 0.5 },
            Transform::Normalize { mean: vec![0.4, 0.5, 0.6], std: vec![0.2, 0.3, 0.4] },
        ]);
        pipeline.layout = [Layout::Chw, Layout::Hwc][round / 40];
        let (input, seed) = (Input::Pixels { pixels: &pixels, width, height, planar: false }, rng.bits());
        same_at_every_level(|| {
            let picture = pipeline.run(input, seed, None, u64::MAX, &mut scratch).unwrap();
            let mut out = Buffer::new(size_of::<f32>() * picture.shape().iter().product::<usize>()).unwrap();
            picture.write(&mut out);
            out.to_vec()
        });
    }
}
