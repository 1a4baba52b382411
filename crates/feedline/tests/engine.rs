//! The engine from Rust alone. The Python suite covers the rest of it, through the same code.

use feedline::{
    BatchSize, Cancel, Dataset, ErrorKind, Field, Loader, LoaderOptions, OpenOptions, ShardWriter,
    WriterOptions,
};

fn labels(loader: &Loader, steps: usize) -> feedline::Result<Vec<i64>> {
    let batches = loader.pass().take(steps).collect::<Result<Vec<_>, _>>()?;
    Ok(batches.iter().flat_map(|batch| batch.columns[0].values::<i64>().unwrap().to_vec()).collect())
}

#[test]
fn writes_reads_resumes_and_reports() -> feedline::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    // SAFETY: this is the only test in its process, and it has started no thread yet.
    unsafe { std::env::set_var("FEEDLINE_CACHE", folder.path().join("cache")) };
    let (cancel, mut options) = (Cancel::default(), WriterOptions::default());
    options.max_count = 7;
    let mut writer = ShardWriter::new(folder.path().join("%02d.tar").to_str().unwrap(), options)?;
    for number in (0..30).map(|number| number.to_string()) {
        writer.write(&number, &[("cls", number.as_bytes())], &cancel)?;
    }
    writer.close(&cancel)?;

    let loader = |member| {
        let mut options = LoaderOptions::new(BatchSize::Global(4));
        (options.shuffle, options.world_size) = (true, Some(1));
        Loader::new(
            Dataset::open(writer.shards(), vec![Field::int(member)], &OpenOptions::default())?,
            options,
        )
    };
    let (stopped, resumed) = (loader("cls")?, loader("cls")?);
    let before = labels(&stopped, 3)?;
    resumed.load_state(&stopped.state(None)?)?;
    let mut epoch = [before, labels(&resumed, usize::MAX)?].concat();
    assert_eq!(epoch, labels(&stopped, usize::MAX)?);
    epoch.sort_unstable();
    assert_eq!(epoch, (0..30).collect::<Vec<_>>());

    let failures: Vec<_> = loader("id")?.pass().map(|batch| batch.err().map(|error| error.kind())).collect();
    assert_eq!(failures, [Some(ErrorKind::MissingField)]);
    Ok(())
}
