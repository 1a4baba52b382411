//! A Rust caller's errors give advice in Rust's terms. The Python suite checks their Python spelling.

use feedline::{
    ArrayOptions, BatchSize, Cancel, Dataset, Field, InMemory, LastBatch, Loader, LoaderOptions, OpenOptions,
    Result, SplitBy, Values,
};

fn dataset(field: Field) -> Result<Dataset> {
    let rows = Values::files(vec![b"1 2 3".to_vec(), b"4 5".to_vec(), b"\xff six".to_vec()]);
    Dataset::from_held(InMemory::Columns(vec![("x".into(), rows)]), vec![field], &OpenOptions::default())
}

fn run(field: Field, change: impl FnOnce(&mut LoaderOptions)) -> Result<()> {
    let mut options = LoaderOptions::new(BatchSize::Global(2));
    (options.rank, options.world_size) = (Some(0), Some(1));
    change(&mut options);
    Loader::new(dataset(field)?, options)?.pass().try_for_each(|batch| batch.map(drop))
}

fn array(length: Option<u64>) -> Field {
    let mut options = ArrayOptions::default();
    options.length = length;
    Field::Array { member: "x".into(), options }
}

#[test]
fn no_error_advises_a_python_keyword() -> Result<()> {
    let split = |by| dataset(Field::Key)?.split(&[0.5, 0.5], 0, &by, &Cancel::default()).map(drop);
    let outcomes = [
        (run(Field::int("x"), |_| {}), "`OnError::Skip`"),
        (run(Field::Text { member: "x".into(), encoding: None }, |_| {}), "`encoding`"),
        (run(array(None), |_| {}), "`length`"),
        (run(array(Some(2)), |_| {}), "`truncate`"),
        (run(Field::Key, |options| options.rank = Some(5)), "`world_size`"),
        (run(Field::Key, |options| options.world_size = Some(3)), "a global batch of 2"),
        (
            run(Field::Key, |options| {
                (options.batch_size, options.last_batch) = (BatchSize::Global(9), LastBatch::Drop)
            }),
            "`LastBatch::Drop`",
        ),
        (split(SplitBy::Shard), "`SplitBy::Sample`"),
        (split(SplitBy::Class(None)), "`SplitBy::Class`"),
    ];
    for (outcome, advice) in outcomes {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(advice) && !message.contains('='), "{message}");
    }
    Ok(())
}
