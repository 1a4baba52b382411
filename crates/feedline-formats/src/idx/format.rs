//! Opens an IDX file of images together with its file of labels.

use std::collections::HashSet;

use feedline_core::path::file_name;
use feedline_core::{ErrorKind, Limit, Result};
use feedline_store::{Location, Object};

use super::parse::{has_magic, parse};
use crate::content::Content;
use crate::context::Context;
use crate::format::{FileRole, Format, several_splits};
use crate::in_memory::from_columns;
use crate::names::{LABEL, lower};
use crate::shard::Shard;

pub(crate) struct IdxFormat;

impl Format for IdxFormat {
    fn name(&self) -> &'static str {
        "idx"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        path.strip_suffix(b".gz").unwrap_or(path).ends_with(b"ubyte")
            && lower(file_name(path)).contains("idx")
    }

    fn matches_start(&self, _path: &[u8], start: &[u8]) -> bool {
        has_magic(start)
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        let read = |object: &Object| {
            context.stream(object, |stream| parse(stream, Limit::INFLATED_BYTES.get()?, &object.location))
        };
        let (images, location) = (read(object)?, &object.location);
        let member = match images.read(0, &mut Vec::new()) {
            Ok(Content::Array(array)) if array.shape.is_empty() => {
                let problem = "it holds only labels. Name the file of images; its labels are found";
                return Err(ErrorKind::Argument.at(location, problem));
            }
            Ok(Content::Array(array)) if array.is_image() => "png",
            _ => "npy",
        };
        let label_files = context.store.find_all(&self.companions(location), context.cancel)?;
        let mut columns = Vec::new();
        if let Some(file) = label_files.iter().flatten().next() {
            let labels = read(file)?;
            if labels.rows() != images.rows() {
                let (labels, images) = (labels.rows(), images.rows());
                let problem = format!(
                    "it has {labels} labels for the {images} images of {location}. Download both again"
                );
                return Err(ErrorKind::Data.at(&file.location, problem));
            }
            columns.push((LABEL.into(), labels));
        }
        columns.push((member.into(), images));
        from_columns(location, self.name(), Vec::new(), columns)
    }

    fn role(&self) -> FileRole {
        FileRole::Split
    }

    /// Downloaders often leave a file's gzip beside it.
    fn remove_copies(&self, files: &mut Vec<Object>) {
        let gzips: HashSet<_> = files.iter().map(|file| file.location.with_suffix(".gz")).collect();
        files.retain(|file| !gzips.contains(&file.location));
    }

    fn check_one_split(&self, folder: &Location, files: &[Object]) -> Result<()> {
        let images: Vec<_> =
            files.iter().filter(|file| !self.companions(&file.location).is_empty()).collect();
        if images.len() > 1 { Err(several_splits(folder, &images, None)) } else { Ok(()) }
    }

    /// The label file of an image file, both plain and gzipped.
    fn companions(&self, file: &Location) -> Vec<Location> {
        let name = String::from_utf8_lossy(file.name());
        if !name.contains("images") {
            return Vec::new();
        }
        let plain =
            name.strip_suffix(".gz").unwrap_or(&name).replace("images", "labels").replace("idx3", "idx1");
        [plain.clone(), plain + ".gz"].map(|name| file.folder().join(name.as_bytes())).into()
    }
}
