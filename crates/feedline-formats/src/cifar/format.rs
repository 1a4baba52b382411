//! Reads a batch of CIFAR-10 or CIFAR-100 into memory.
//!
//! In the binary version, each row is one or two bytes of labels, and then three planes of 32x32 pixels.

use std::sync::Arc;

use feedline_core::path::{file_name, folder_of, has_ending, split_ending};
use feedline_core::{DType, ErrorKind, Result};
use feedline_store::{Location, Object};

use super::python::{IMAGE_BYTES, read_batch};
use crate::context::Context;
use crate::format::{FileRole, Format, several_splits};
use crate::in_memory::from_columns;
use crate::names::{LABEL, lower};
use crate::shard::Shard;
use crate::values::{Memory, Values};

/// CIFAR-10 or CIFAR-100.
struct Edition {
    /// The member name and the number of classes of each label byte.
    labels: &'static [(&'static str, u8)],
    /// The file beside the batches that names the classes of the last label.
    class_file: &'static str,
}

const EDITIONS: [Edition; 2] = [
    Edition { labels: &[(LABEL, 10)], class_file: "batches.meta.txt" },
    Edition { labels: &[("coarse", 20), (LABEL, 100)], class_file: "fine_label_names.txt" },
];

impl Edition {
    fn row_bytes(&self) -> usize {
        self.labels.len() + IMAGE_BYTES
    }

    fn fits(&self, bytes: &[u8]) -> bool {
        let has_valid_labels =
            |row: &[u8]| self.labels.iter().zip(row).all(|((_, classes), label)| label < classes);
        !bytes.is_empty()
            && bytes.len().is_multiple_of(self.row_bytes())
            && bytes.chunks(self.row_bytes()).all(has_valid_labels)
    }

    /// The names in the class file in `folder`. There are none if the file is missing.
    fn class_names(&self, context: &Context, folder: &Location) -> Result<Vec<String>> {
        let found = context.store.find_all(&[folder.join(self.class_file.as_bytes())], context.cancel)?;
        let [Some(file)] = &found[..] else { return Ok(Vec::new()) };
        let bytes = context.read(file)?;
        // A hundred names take about a kilobyte.
        let text = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(1 << 16)]).0;
        Ok(text.lines().map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect())
    }
}

pub(crate) struct CifarFormat;

impl Format for CifarFormat {
    fn name(&self) -> &'static str {
        "cifar"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        let is_usual = |name: &str| {
            name.starts_with("data_batch_") || ["test_batch.bin", "train.bin", "test.bin"].contains(&name)
        };
        let (name, folder) = (lower(file_name(path)), folder_of(path));
        let is_pickle = name.strip_prefix("data_batch_").is_some_and(|number| number.parse::<u8>().is_ok())
            || name == "test_batch"
            || (matches!(&name[..], "train" | "test") && folder.ends_with(b"cifar-100-python/"));
        is_pickle || (has_ending(path, &["bin"]) && is_usual(&name))
    }

    /// CIFAR has no magic number, so it takes any `.bin` file that no earlier format has claimed.
    fn matches_start(&self, path: &[u8], _start: &[u8]) -> bool {
        has_ending(path, &["bin"])
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        let (bytes, location) = (context.read(object)?, &object.location);
        // CIFAR comes in several files, whose rows must not share their keys.
        let key_prefix = [split_ending(location.name()).0, b"/"].concat();
        // No label has the value with which a pickle starts.
        if bytes.starts_with(&[0x80]) && !has_ending(location.path(), &["bin"]) {
            let (columns, classes) = read_batch(context, object, &bytes)?;
            return Ok(Shard { classes, ..from_columns(location, self.name(), key_prefix, columns)? });
        }
        let Some(edition) = EDITIONS.iter().find(|edition| edition.fits(&bytes)) else {
            let problem = format!(
                "its {} bytes are not rows of CIFAR-10 (3,073 bytes each) or CIFAR-100 (3,074). Download the binary version again. If it holds token ids, give a Tokens field, or the format \"tokens\"",
                bytes.len()
            );
            return Err(ErrorKind::Data.at(location, problem));
        };
        let (rows, stride) = (bytes.len() / edition.row_bytes(), edition.row_bytes() as isize);
        let (memory, mut columns): (Memory, _) = (Arc::new(bytes), Vec::new());
        let view = |start, axes: &[usize], strides: &[isize]| {
            Values::view(memory.clone(), start, DType::UInt8, axes, strides, false)
        };
        for (at, &(name, _)) in edition.labels.iter().enumerate().rev() {
            columns.push((name.into(), view(at, &[rows], &[stride])?));
        }
        let images = view(edition.labels.len(), &[rows, 3, 32, 32], &[stride, 32 * 32, 32, 1])?;
        columns.push(("png".into(), images));
        let shard = from_columns(location, self.name(), key_prefix, columns)?;
        Ok(Shard { classes: edition.class_names(context, &location.folder())?, ..shard })
    }

    fn role(&self) -> FileRole {
        FileRole::Split
    }

    fn check_one_split(&self, folder: &Location, files: &[Object]) -> Result<()> {
        let count =
            |start: &[u8]| files.iter().filter(|file| file.location.name().starts_with(start)).count();
        if (1..files.len()).contains(&count(b"test")) {
            let count_binary = files.iter().filter(|file| has_ending(file.location.path(), &["bin"])).count();
            let glob = (count(b"data_batch") > 0).then_some(if count_binary > 0 {
                "data_batch_*.bin"
            } else {
                "data_batch_*"
            });
            return Err(several_splits(folder, &Vec::from_iter(files), glob));
        }
        Ok(())
    }
}
