//! The `bench` command: measures how fast a source loads, and says what limits it.

use std::time::{Duration, Instant};

use feedline::{
    BatchSize, CacheOptions, Cancel, Dataset, Field, ImageCacheOptions, Interpolation, Loader, LoaderOptions,
    OnError, Pipeline, Poll, ResizeTo, Result, Stats, Transform, tools,
};
use indicatif::{HumanBytes, HumanCount};
use serde_json::json;

use crate::arguments::Bench;
use crate::report::{Report, counted};

fn image_field(arguments: &Bench) -> Field {
    let mut transforms = arguments.augment.transforms(arguments.size);
    if transforms.is_empty() {
        let to = ResizeTo::Exact { height: arguments.size, width: arguments.size };
        transforms.push(Transform::Resize { to, interpolation: Interpolation::Bilinear, antialias: true });
    }
    transforms.push(Transform::ToTensor);
    let mut pipeline = Pipeline::new(transforms);
    pipeline.draft = arguments.draft;
    Field::Image { member: arguments.member.clone(), pipeline }
}

/// Sleeps for `time`, in steps short enough to notice Ctrl-C.
fn pause(time: Duration, cancel: &Cancel) -> Result<()> {
    let began = Instant::now();
    while let Some(left) = time.checked_sub(began.elapsed()) {
        cancel.check()?;
        std::thread::sleep(left.min(Cancel::INTERVAL));
    }
    Ok(())
}

/// Takes batches until the epochs or the seconds run out, and returns the time to the first batch.
fn consume(loader: &Loader, arguments: &Bench, cancel: &Cancel) -> Result<Duration> {
    let (began, mut first) = (Instant::now(), None);
    'epochs: for _ in 0..arguments.epochs {
        let pass = loader.pass();
        loop {
            cancel.check()?;
            match pass.poll(Cancel::INTERVAL)? {
                Poll::Ready(batch) => batch.mismatch().cloned().map_or_else(|| pass.commit(&batch), Err)?,
                Poll::Pending => continue,
                Poll::Done => break,
            }
            first.get_or_insert(began.elapsed());
            if began.elapsed() >= arguments.seconds {
                break 'epochs;
            }
            pause(arguments.step, cancel)?;
        }
    }
    Ok(first.unwrap_or_default())
}

fn table(stats: &Stats, opening: Duration, first: Duration) -> String {
    let rate = HumanCount(stats.samples_per_second.round() as u64);
    let throughput = HumanBytes(((stats.bytes_read + stats.bytes_from_cache) as f64 / stats.seconds) as u64);
    [
        format!(
            "rate       {rate} samples/s, {throughput}/s: {} in {:.2} s",
            counted(stats.samples, "sample"),
            stats.seconds
        ),
        format!(
            "start      {:.2} s to open, {:.2} s more to the first batch",
            opening.as_secs_f64(),
            first.as_secs_f64()
        ),
        format!(
            "consumer   {:.2} s waiting, {:.2} s taking batches over, {:.2} s in its steps",
            stats.wait_seconds, stats.handover_seconds, stats.consumer_seconds
        ),
        format!(
            "threads    {:.2} s decoding and {:.2} s reading on {}, {:.2} s planning",
            stats.decode_seconds, stats.read_seconds, stats.threads, stats.plan_seconds
        ),
        format!(
            "storage    {} in {}, {}, {} of them repeats",
            HumanBytes(stats.bytes_read),
            counted(stats.reads, "read"),
            counted(stats.requests, "request"),
            stats.retries
        ),
        format!(
            "caches     {} in {}, {}",
            HumanBytes(stats.bytes_from_cache),
            counted(stats.cache_hits, "hit"),
            counted(stats.image_cache_hits, "decoded image")
        ),
        stats.advice.clone(),
    ]
    .join("\n")
}

pub fn run(arguments: &Bench, cancel: &Cancel) -> Result<Report> {
    let (began, mut open) = (Instant::now(), arguments.sources.options(cancel));
    open.cache = arguments.cache.clone().map(|folder| {
        let mut cache = CacheOptions::default();
        cache.folder = Some(folder);
        cache
    });
    let mut data = Dataset::open(&arguments.sources.sources, vec![image_field(arguments)], &open)?;
    if arguments.member.is_none() {
        data = data.raw_unless_images()?;
    }
    let opening = began.elapsed();

    let mut options = LoaderOptions::new(BatchSize::PerRank(arguments.batch_size));
    (options.shuffle, options.world_size, options.on_error) = (!arguments.no_shuffle, Some(1), OnError::Skip);
    (options.threads, options.prefetch, options.trace) =
        (arguments.threads, arguments.prefetch, arguments.trace.is_some());
    options.image_cache = arguments.image_cache.map(|size| {
        let mut cache = ImageCacheOptions::new(size);
        cache.side = arguments.size * 8 / 7;
        cache
    });
    let loader = Loader::new(data.clone(), options)?;
    let first = consume(&loader, arguments, cancel)?;
    if let Some((url, trace)) = arguments.trace.as_ref().zip(loader.trace()) {
        tools::save(url, trace.as_bytes(), &data, cancel)?;
    }

    let stats = loader.stats();
    let skipped = loader.skipped().into_iter().map(|sample| format!("{}. It was skipped", sample.error));
    let warnings: Vec<_> = data.warnings().into_iter().chain(data.take_warnings()).chain(skipped).collect();
    let mut report = Report::new(table(&stats, opening, first), &stats, &warnings);
    report.json["open_seconds"] = json!(opening.as_secs_f64());
    report.json["first_batch_seconds"] = json!(first.as_secs_f64());
    Ok(report)
}
