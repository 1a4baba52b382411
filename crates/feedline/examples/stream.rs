//! Streams `.jpg` + `.cls` shards through the usual training recipe, with no Python.
//!
//!     cargo run --release -p feedline --example stream -- 'train-{0000..0009}.tar'

use std::process::ExitCode;

use feedline::{BatchSize, Column, Dataset, Field, Loader, LoaderOptions, OpenOptions, Transform};

fn stream(sources: &[String]) -> feedline::Result<()> {
    let recipe = [
        Transform::random_resized_crop(224),
        Transform::RandomHorizontalFlip { p: 0.5 },
        Transform::Normalize { mean: vec![0.485, 0.456, 0.406], std: vec![0.229, 0.224, 0.225] },
    ];
    let fields = vec![Field::image("jpg;jpeg;png", recipe), Field::int("cls")];
    let data = Dataset::open(sources, fields, &OpenOptions::default())?;
    data.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));

    let mut options = LoaderOptions::new(BatchSize::PerRank(64));
    options.shuffle = true;
    let loader = Loader::new(data, options)?;
    for epoch in 0..2 {
        let (mut images, mut sum, mut shape) = (0, 0, None);
        for batch in loader.pass() {
            let batch = batch?;
            if let [Column::Array(pixels), labels] = &batch.columns[..] {
                shape.get_or_insert_with(|| pixels.shape().to_vec());
                sum += labels.values::<i64>().into_iter().flatten().sum::<i64>();
            }
            images += batch.rows();
        }
        let (steps, shape) = (loader.steps()?, shape.unwrap_or_default());
        println!(
            "epoch {epoch}: {images} images in {steps} batches, the first of shape {shape:?}; labels add up to {sum}"
        );
    }
    println!("state: {}", loader.state(None)?);
    Ok(())
}

fn main() -> ExitCode {
    match stream(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
