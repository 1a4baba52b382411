//! A format and a field from outside get every guarantee of the loader.

use std::path::Path;
use std::sync::{Arc, Mutex};

use feedline::{
    Batch, BatchSize, BatchTransform, Column, Dataset, ErrorKind, Field, Loader, LoaderOptions, OnError,
    OpenOptions, PadToLongest, Result,
};
use feedline_extension::{Excerpt, ExcerptStart, PagesFormat, encode_page};
use tempfile::TempDir;

const ROWS: usize = 600;
const PAGE_ROWS: usize = 50;
const LONGEST: usize = 12;

fn text(row: usize) -> String {
    format!("{row}:{}", &"abcdefghijklmnopqrstuvwxyz"[..row % 27])
}

fn file() -> Vec<u8> {
    let rows: Vec<_> = (0..ROWS).map(text).collect();
    rows.chunks(PAGE_ROWS).flat_map(|page| encode_page(page).unwrap()).collect()
}

fn folder_with(content: &[u8]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.pages"), content).unwrap();
    folder
}

fn open_with(source: &Path, fields: Vec<Field>) -> Result<Dataset> {
    let mut options = OpenOptions::default();
    options.formats.push(Arc::new(PagesFormat));
    Dataset::open(&[source.to_str().unwrap()], fields, &options)
}

/// The start is listed before the excerpt that it follows.
fn open(source: &Path) -> Result<Dataset> {
    let (start, excerpt) = (ExcerptStart { field: 2 }, Excerpt { longest: LONGEST });
    open_with(source, vec![Field::Key, Field::custom(start), Field::custom(excerpt)])
}

fn options(rank: u64, world_size: u64) -> LoaderOptions {
    let mut options = LoaderOptions::new(BatchSize::Global(12));
    (options.rank, options.world_size, options.shuffle) = (Some(rank), Some(world_size), true);
    options
}

fn batches(data: &Dataset, options: LoaderOptions) -> Result<Vec<Batch>> {
    Loader::new(data.clone(), options)?.pass().collect()
}

/// Each row's number, start and excerpt.
fn rows(batch: &Batch) -> Vec<(usize, usize, Vec<u8>)> {
    let [Column::Keys(keys), starts, Column::Ragged(excerpts)] = &batch.columns[..] else {
        panic!("other columns")
    };
    let row = |(at, key): (usize, &Vec<u8>)| {
        let excerpt = &excerpts.values.bytes()[excerpts.offsets[at]..excerpts.offsets[at + 1]];
        let number = str::from_utf8(key).unwrap()["row-".len()..].parse().unwrap();
        (number, starts.values::<u64>().unwrap()[at] as usize, excerpt.to_vec())
    };
    keys.iter().enumerate().map(row).collect()
}

#[test]
fn every_row_comes_once_with_the_excerpt_that_its_start_names() -> Result<()> {
    let folder = folder_with(&file());
    for source in [folder.path().into(), folder.path().join("a.pages"), folder.path().join("*.pages")] {
        let data = open(&source)?;
        assert_eq!((data.len(), data.shards()[0].kind), (ROWS as u64, "pages"));
        let mut all: Vec<_> = batches(&data, options(0, 1))?.iter().flat_map(rows).collect();
        assert!(!all.is_sorted() && all.iter().any(|(_, start, _)| *start > 0));
        all.sort();
        assert_eq!(all.len(), ROWS);
        for (row, (number, start, excerpt)) in all.into_iter().enumerate() {
            let text = text(row);
            assert_eq!((number, &excerpt[..]), (row, &text.as_bytes()[start..][..text.len().min(LONGEST)]));
        }
    }
    Ok(())
}

#[test]
fn a_state_resumes_on_another_number_of_ranks_and_threads() -> Result<()> {
    let folder = folder_with(&file());
    let data = open(folder.path())?;
    let whole: Vec<_> = batches(&data, options(0, 1))?.iter().map(rows).collect();
    let state = Loader::new(data.clone(), options(0, 1))?.state(Some(7))?;

    let mut resumed = vec![Vec::new(); whole.len() - 7];
    for rank in 0..3 {
        let mut options = options(rank, 3);
        options.threads = Some(rank + 1);
        let loader = Loader::new(data.clone(), options)?;
        loader.load_state(&state)?;
        for (step, batch) in loader.pass().enumerate() {
            resumed[step].extend(rows(&batch?));
        }
    }
    assert_eq!(resumed, whole[7..]);
    Ok(())
}

#[test]
fn a_page_is_read_once_for_all_its_rows_even_if_memory_is_short() -> Result<()> {
    let folder = folder_with(&file());
    let read = |memory_limit| -> Result<_> {
        let mut options = options(0, 1);
        (options.threads, options.memory_limit) = (Some(4), memory_limit);
        let loader = Loader::new(open(folder.path())?, options)?;
        let all = loader.pass().map(|batch| Ok(rows(&batch?))).collect::<Result<Vec<_>>>()?;
        Ok((all, loader.stats().reads as usize))
    };
    let ((plenty, reads), (short, rereads)) = (read(None)?, read(Some(4096))?);
    assert_eq!([reads, rereads], [ROWS / PAGE_ROWS; 2]);
    assert_eq!(plenty, short);
    Ok(())
}

#[derive(Debug, Default)]
struct NoteThread(Mutex<Vec<String>>);

impl BatchTransform for NoteThread {
    fn apply(&self, _: &mut Batch) -> Result<()> {
        self.0.lock().unwrap().push(std::thread::current().name().unwrap().into());
        Ok(())
    }
}

#[test]
fn batches_are_padded_to_their_longest_row_on_the_decode_threads() -> Result<()> {
    let folder = folder_with(&file());
    let (data, threads) = (open(folder.path())?, Arc::new(NoteThread::default()));
    let transformed = |column, value| {
        let mut options = options(0, 6);
        options.batch_transforms = vec![Arc::new(PadToLongest::new(column, value)), threads.clone()];
        batches(&data, options)
    };
    for (plain, padded) in batches(&data, options(0, 6))?.iter().zip(transformed(2, 255.0)?) {
        let mut expected: Vec<_> = rows(plain).into_iter().map(|(.., excerpt)| excerpt).collect();
        let longest = expected.iter().map(Vec::len).max().unwrap();
        expected.iter_mut().for_each(|row| row.resize(longest, 255));
        let Column::Array(array) = &padded.columns[2] else { panic!("it is still ragged") };
        assert_eq!((array.shape(), array.bytes()), (&[2, longest][..], &expected.concat()[..]));
    }
    assert_eq!(*threads.0.lock().unwrap(), ["feedline-decode"; ROWS / 12]);

    for (column, value, words) in
        [(1, 0.0, "is not ragged"), (9, 0.0, "is not ragged"), (2, -1.0, "no value of uint8")]
    {
        assert!(transformed(column, value).err().unwrap().to_string().contains(words));
    }
    Ok(())
}

#[test]
fn a_damaged_page_is_an_error_with_its_place_or_is_skipped() -> Result<()> {
    let mut content = file();
    *content.last_mut().unwrap() ^= 1;
    let folder = folder_with(&content);
    let (data, mut skipping) = (open(folder.path())?, options(0, 1));
    let message = batches(&data, options(0, 1)).err().unwrap().to_string();
    assert!(
        ["a.pages: row-5", ".txt: its page is damaged", "`OnError::Skip`"]
            .iter()
            .all(|words| message.contains(words))
    );

    (skipping.on_error, skipping.max_skipped) = (OnError::Skip, Some(PAGE_ROWS as u64));
    let loader = Loader::new(data, skipping)?;
    assert_eq!(loader.pass().map(|batch| Ok(batch?.rows())).sum::<Result<usize>>()?, ROWS);
    assert_eq!(loader.skipped().len(), PAGE_ROWS);
    Ok(())
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let content = encode_page(&["one", "two"]).unwrap();
    for end in 1..content.len() {
        let error = open(folder_with(&content[..end]).path()).err().unwrap();
        assert!(error.kind() == ErrorKind::Data && error.to_string().contains("a.pages"), "{error}");
    }
}

#[test]
fn a_field_that_follows_itself_or_nothing_is_an_error() -> Result<()> {
    let folder = folder_with(&file());
    for leaders in [[0, 0], [1, 0], [1, 2]] {
        let data =
            open_with(folder.path(), leaders.map(|field| Field::custom(ExcerptStart { field })).into())?;
        assert!(
            batches(&data, options(0, 1))
                .err()
                .unwrap()
                .to_string()
                .contains("Check the order of the fields")
        );
    }
    Ok(())
}
