//! Entry points to the private parsers, for the fuzzer. Each returns whether its input was accepted, and panics on a
//! wrong result.

use std::io::Write;

use feedline_core::{Cancel, ErrorKind};
use feedline_store::{Location, StorageOptions, Store};

use crate::cifar::pickle::Pickle;
use crate::content::objects::{Skeleton, parse_annotation};
use crate::content::{Content, npy};
use crate::lines::csv_scan::CsvScan;
use crate::lines::json_scan::{JsonScan, value_at};
use crate::list::grid::Grid;
use crate::list::{labels, rows};
use crate::record::Record;
use crate::rowwise::{Cell, Layout};
use crate::table::{Offsets, OffsetsBuilder};
use crate::tar::{Index, scan_file};
use crate::tokens::megatron;
use crate::{encoding, mds, mindrecord, tfrecord};

fn scan(bytes: &[u8]) -> Option<Index> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let (store, cancel) = (Store::new(&StorageOptions::default()), Cancel::default());
    let location = Location::Local(file.path().into());
    let index = scan_file(&store, &store.stat(&location, &cancel).unwrap(), &location, &cancel);
    index.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Data, "{error}")).ok()
}

/// The index of a valid tar, as a seed for [`index`].
pub fn index_bytes(tar: &[u8]) -> Vec<u8> {
    scan(tar).unwrap().to_bytes()
}

pub fn tar(bytes: &[u8]) -> bool {
    scan(bytes).inspect(|found| assert!(index(&found.to_bytes()))).is_some()
}

/// Corrects the checksum first, or no damage would get past it.
pub fn index(bytes: &[u8]) -> bool {
    let mut bytes = bytes.to_vec();
    bytes.resize(bytes.len().max(20), 0);
    Index::seal(&mut bytes);
    let Some(index) = Index::parse(bytes).filter(|index| index.is_valid(u64::MAX)) else { return false };
    let (size, mut record) = (index.summary.shard_size, Record::default());
    for sample in 0..index.summary.samples {
        index.read(sample, &mut record);
        assert!(record.members.iter().all(|member| member.range().unwrap().end <= size));
    }
    assert!(index.probes(size).iter().all(|probe| probe.end <= size));
    true
}

pub fn list(bytes: &[u8]) -> bool {
    for name in ["gb18030", "shift_jis", "euc-jp", "big5", "cp437"] {
        let text = encoding::by_name(name).unwrap().decode(bytes);
        assert!(text.is_none_or(|text| text.chars().count() <= bytes.len()));
    }
    let Ok((text, _)) = encoding::decode_document(bytes, None) else { return false };
    let Ok(grid) = rows::parse(&text, &|path| path.starts_with("images/"), None, Grid::new("line").unwrap())
    else {
        return false;
    };
    assert!(grid.rows().is_sorted_by(|a, b| a.line < b.line));
    assert!(
        grid.rows().flat_map(|row| row.cells()).map(|(_, cell)| cell.len()).sum::<usize>() <= 8 * text.len()
    );
    labels::find_column(&grid, None).is_ok()
}

/// The rows of `file`, which start at `offsets`.
fn rows_of(file: &[u8], mut offsets: OffsetsBuilder) -> Vec<&[u8]> {
    offsets.push(file.len() as u64).unwrap();
    let offsets = Offsets::new(offsets.steps).unwrap();
    let ranges = (0..offsets.rows()).map(|row| offsets.range(row));
    ranges.map(|range| &file[range.start as usize..range.end as usize]).collect()
}

pub fn csv(bytes: &[u8]) -> bool {
    let mut scan = CsvScan::new(bytes.len() % 2 == 1, true, None);
    let Ok(used) = scan.add(bytes, 0, true) else { return false };
    assert_eq!(used, bytes.len());
    rows_of(bytes, scan.offsets)
        .into_iter()
        .all(|row| scan.dialect.take_record(&mut str::from_utf8(row).unwrap(), &mut Vec::new()).is_ok())
}

/// Checks that the rows do not depend on where a window ends, and reads every cell.
pub fn json_lines(bytes: &[u8]) -> bool {
    let (mut whole, mut halves, mut array) = <(JsonScan, JsonScan, JsonScan)>::default();
    let is_sound = |scan: JsonScan, is_line| {
        let cells = |row| scan.keys.names.iter().all(|key| value_at(row, key, is_line).is_ok());
        rows_of(bytes, scan.offsets).into_iter().all(cells)
    };
    if array.add_array(bytes).is_ok() {
        return is_sound(array, false);
    } else if whole.add_lines(bytes, 0, true).is_err() {
        return false;
    }
    let used = halves.add_lines(&bytes[..bytes.len() / 2], 0, false).unwrap();
    halves.add_lines(&bytes[used..], used as u64, true).unwrap();
    assert_eq!((&whole.offsets.steps, &whole.keys.names), (&halves.offsets.steps, &halves.keys.names));
    is_sound(whole, true)
}

pub fn idx(bytes: &[u8]) -> bool {
    let Ok(values) = crate::idx::parse::parse(bytes, 1 << 24, &Location::Local("idx".into())) else {
        return false;
    };
    let mut scratch = Vec::new();
    let Ok(Content::Array(last)) = values.read(values.rows() - 1, &mut scratch) else {
        panic!("an IDX file holds numbers")
    };
    assert!(last.bytes.len() as u64 * values.rows() < bytes.len() as u64);
    true
}

pub fn pickle(bytes: &[u8]) -> bool {
    let Ok(pickle) = Pickle::read(bytes) else { return false };
    let array = pickle.get("data").and_then(|array| pickle.array_bytes(array));
    array.inspect(|array| assert!(array.len() < bytes.len())).is_some()
}

pub fn npy(bytes: &[u8]) -> bool {
    let mut scratch = Vec::new();
    let Ok(array) = npy::parse(bytes, &mut scratch) else { return false };
    assert_eq!(npy::parse(&npy::write(&array), &mut Vec::new()).unwrap().bytes, array.bytes);
    true
}

/// Reads every cell of `file` in both its forms, and returns whether all are sound.
fn all_cells<L: Layout>(file: &[u8], (head, body): (L::Head, Vec<u8>)) -> bool {
    let Ok(layout) = L::new(head, body) else { return false };
    assert!(layout.rows() <= file.len() as u64);
    let (columns, mut is_sound) = (layout.columns().len(), true);
    for (row, column) in (0..layout.rows()).flat_map(|row| (0..columns).map(move |column| (row, column))) {
        let (range, _) = layout.ranges(row)(column);
        let cell = || layout.cell(column, &file[range.start as usize..range.end as usize]);
        let mut scratch = Vec::new();
        if let Ok(Content::Array(array)) = cell().and_then(|cell| cell.into_content(&mut scratch)) {
            assert_eq!(array.shape.bytes(array.dtype), Some(array.bytes.len()));
        }
        is_sound &= cell().and_then(Cell::into_value).is_ok();
    }
    is_sound
}

pub fn mindrecord(bytes: &[u8]) -> bool {
    let mut fill = |offset: u64, out: &mut [u8]| {
        let stored = bytes.iter().skip(offset as usize).chain(std::iter::repeat(&0));
        out.iter_mut().zip(stored).for_each(|(out, byte)| *out = *byte);
        Ok(())
    };
    let location = Location::Local("mindrecord".into());
    let index = mindrecord::scan::scan(&location, bytes.len() as u64, &mut fill);
    index.is_ok_and(|index| all_cells::<mindrecord::layout::MindRecord>(bytes, index))
}

/// Reads the input as it is, and again with its checksums corrected, since little damage gets past them.
pub fn tfrecord(bytes: &[u8]) -> bool {
    use tfrecord::frame::{FOOTER_BYTES, HEADER_BYTES, checksum};
    let read = |file: &[u8]| {
        let mut scan = tfrecord::scan::Scan::new(file.len() as u64);
        let index = scan.add(file, 0).and_then(|_| scan.finish());
        index.is_ok_and(|index| all_cells::<tfrecord::layout::TfRecord>(file, index))
    };
    let (mut rest, mut mended) = (bytes, Vec::new());
    while let Some((len, _)) = rest.split_first_chunk() {
        let data = rest.get(HEADER_BYTES..).unwrap_or_default();
        let (data, after) = data.split_at(data.len().min(u64::from_le_bytes(*len) as usize));
        mended.extend([len, &checksum(len)[..], data, &checksum(data)].concat());
        rest = after.get(FOOTER_BYTES..).unwrap_or_default();
    }
    read(bytes) | read(&mended)
}

pub fn mds(bytes: &[u8]) -> bool {
    let read = |range: std::ops::Range<u64>| Ok(bytes[range.start as usize..range.end as usize].to_vec());
    let index = mds::layout::scan(&Location::Local("mds".into()), bytes.len() as u64, read);
    index.is_ok_and(|index| all_cells::<mds::layout::Mds>(bytes, index))
}

/// Parses an annotation of any kind, and draws its outlines.
pub fn objects(bytes: &[u8]) -> bool {
    let skeleton = Skeleton::new(2, true, None).ok().filter(|_| bytes.ends_with(b"2\n"));
    let Ok(annotation) = parse_annotation(bytes, None, skeleton.as_ref()) else { return false };
    let (size, mut plane) = ([7, 5], [0; 35]);
    for object in annotation.objects {
        assert!(object.edges.iter().all(|edge| edge.is_finite()));
        object.outline.iter().for_each(|outline| _ = outline.draw(size, [1.0; 2], 4, &mut plane));
    }
    assert!(plane.iter().all(|pixel| pixel & !4 == 0));
    true
}

/// Reads all of Megatron's index, for a `.bin` of 24 bytes.
pub fn megatron(bytes: &[u8]) -> bool {
    let read = |offset: u64, out: &mut [u8]| {
        out.copy_from_slice(&bytes[offset as usize..][..out.len()]);
        Ok(())
    };
    let Ok(header) = megatron::Header::read(&read, bytes.len() as u64, 24) else { return false };
    let starts = header.starts(&read, 0..header.documents);
    starts.inspect(|starts| assert!(starts.is_sorted() && starts.iter().all(|&start| start <= 24))).is_ok()
}
