//! A format from outside the crate is recognised wherever a built-in one is.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use feedline_core::{ErrorKind, Result};
use feedline_formats::{Container, Context, Format, Member, OpenOptions, Record, Shard, ShardSet};
use feedline_store::Object;
use tempfile::TempDir;

/// A file is `ROWS`, a count, and then that many samples of one byte.
struct RowsFormat {
    ending: &'static str,
}

impl Format for RowsFormat {
    fn name(&self) -> &'static str {
        "rows"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        path.ends_with(self.ending.as_bytes())
    }

    fn matches_start(&self, _path: &[u8], start: &[u8]) -> bool {
        start.starts_with(b"ROWS")
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        let rows = 5..5 + u64::from(context.read_range(object, 4..5)?[0]);
        Ok(Shard::new(&object.location, self.name(), &["byte"], Rows(rows)))
    }
}

struct Rows(Range<u64>);

impl Container for Rows {
    fn samples(&self) -> u64 {
        self.0.end - self.0.start
    }

    fn locate(&self, sample: u64, record: &mut Record) {
        let start = self.0.start + sample;
        record.start_numbered(b"", sample);
        record.members.push(Member::at(0, 1, start..start + 1));
    }
}

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

/// The kind and length of each shard of `source`, with the added format claiming `ending`.
fn open(folder: &Path, source: &str, ending: &'static str) -> Result<Vec<(&'static str, u64)>> {
    let mut options = OpenOptions::default();
    options.formats.push(Arc::new(RowsFormat { ending }));
    let shards = ShardSet::open(&[folder.join(source).to_str().unwrap()], &options, &[])?;
    Ok(shards.list.iter().map(|shard| (shard.kind, shard.samples)).collect())
}

#[test]
fn it_wins_in_files_globs_braces_and_folders() {
    let folder =
        folder_with(&[("0.rows", b"ROWS\x02ab"), ("1.rows", b"ROWS\x01c"), ("other.tar", b"damaged")]);
    assert_eq!(open(folder.path(), "1.rows", ".rows").unwrap(), [("rows", 1)]);
    for source in ["*", "*.rows", "{0..1}.rows", ""] {
        assert_eq!(open(folder.path(), source, ".rows").unwrap(), [("rows", 2), ("rows", 1)], "{source}");
    }
}

#[test]
fn it_can_claim_a_built_in_name_or_be_known_by_its_start() {
    let folder = folder_with(&[("a.zip", b"ROWS\x01a"), ("b.bin", b"ROWS\x02bc")]);
    assert_eq!(open(folder.path(), "{a.zip,b.bin}", ".zip").unwrap(), [("rows", 1), ("rows", 2)]);
}

#[test]
fn sources_of_several_formats_keep_their_order() {
    let files: [(_, &[u8]); 3] =
        [("a.rows", b"ROWS\x02ab"), ("texts/0.txt", b"hi"), ("list.csv", b"texts/0.txt,1")];
    let folder = folder_with(&files);
    let shards = open(folder.path(), "{a.rows,texts,list.csv,a.rows}", ".rows").unwrap();
    assert_eq!(shards, [("rows", 2), ("folder", 1), ("list", 1), ("rows", 2)]);
}

#[test]
fn its_files_in_a_subfolder_are_not_taken_for_samples() {
    let folder = folder_with(&[("part/0.rows", b"ROWS\x01a")]);
    let error = open(folder.path(), "", ".rows").unwrap_err();
    assert!(error.to_string().contains("add /**/*.rows"), "{error}");
}

#[test]
fn a_range_past_the_end_is_an_error_that_names_the_file() {
    let folder = folder_with(&[("cut.rows", b"ROWS")]);
    let error = open(folder.path(), "cut.rows", ".rows").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Data);
    assert!(error.to_string().contains("cut.rows: it is cut or damaged: bytes 4..5"), "{error}");
}
