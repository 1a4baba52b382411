//! Recognises a zip, and lists its files.

use feedline_core::path::has_ending;
use feedline_core::{ErrorKind, Limit, Result, memory};
use feedline_store::{Location, Object};

use super::container::{Zip, extract};
use super::directory::{Directory, read_directory};
use crate::context::Context;
use crate::files::{Archive, File, Storage, TableBuilder, TreeRules};
use crate::folder::open_archive;
use crate::format::{FileRole, Format};
use crate::record::Member;
use crate::shard::Shard;

const RULES: TreeRules = TreeRules {
    lone_folder_is_class: false,
    is_selection: false,
    has_encoded_names: true,
    glob_advice: "unpack the zip and open FOLDER",
};

pub(crate) struct ZipFormat;

impl Format for ZipFormat {
    fn name(&self) -> &'static str {
        "zip"
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        has_ending(path, &["zip"])
    }

    /// The three signatures begin an ordinary zip, an empty one and a multi-part one.
    fn matches_start(&self, _path: &[u8], start: &[u8]) -> bool {
        matches!(start, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..])
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        open_archive(context, &object.location, self.open_archive(context, object)?, "")
    }

    fn is_archive(&self) -> bool {
        true
    }

    fn open_archive<'a>(&self, context: &'a Context, object: &'a Object) -> Result<Archive<'a>> {
        let Directory { files, links, encoding_warning } = read_directory(context, object)?;
        let read = |root: &Location, file: &File| {
            let (range, detail) = match &file.storage {
                Storage::Embedded { range, detail } => (range, *detail),
                Storage::Unreadable(error) => return Err(*error.clone()),
                Storage::Separate { .. } => unreachable!("a zip's files are inside it"),
            };
            let member = Member::at(0, file.size, range.clone()).with_detail(detail);
            let (limit, stored) = (Limit::INFLATED_BYTES.get()?, context.read_range(object, range.clone())?);
            extract(&member, &stored, &mut Vec::new(), limit)
                .map_err(|problem| format!("{problem}. Copy the zip again"))
                .and_then(memory::copy)
                .map_err(|problem| ErrorKind::Data.at(root.join(&file.path), problem))
        };
        let into_shard = move |mut builder: TableBuilder, kind| {
            if let Some(first) = links.names.first() {
                builder.warnings.push(format!(
                    "{} symbolic links in it, such as {first}, are ignored. Make the zip without --symlinks",
                    links.count
                ));
                builder.ignored.count += links.count;
            }
            builder.finish(kind, |table| Zip { object: object.clone(), table })
        };
        let (read, into_shard) = (Box::new(read), Box::new(into_shard));
        Ok(Archive { kind: self.name(), files, rules: RULES, encoding_warning, read, into_shard })
    }

    fn role(&self) -> FileRole {
        FileRole::Archive
    }
}
