//! Reads a tar as a packed folder, where its files are not WebDataset's samples.

use feedline_core::path::{file_name, folder_of};
use feedline_core::{DecodeError, Result};
use feedline_store::Object;

use super::container::Tar;
use super::indexer::{Indexer, Settings};
use crate::container::Container;
use crate::content::Content;
use crate::context::Context;
use crate::digest::TAR_BLOCK;
use crate::files::{Archive, File, Storage, Table, TreeRules};
use crate::list::{HEAD_BYTES, is_usual_list, mentions_image};
use crate::names::LABEL;
use crate::record::{Member, Record};
use crate::shard::Shard;

const RULES: TreeRules = TreeRules {
    lone_folder_is_class: false,
    is_selection: false,
    has_encoded_names: false,
    glob_advice: "unpack the tar and open FOLDER",
};

/// A tar whose samples were made by the rules for folders.
pub(super) struct TarFolder {
    pub tar: Tar,
    table: Table,
}

/// Whether a dataset's only tar is plainly a packed folder: of tars, of images with dots in their names, or of images
/// and a label list. Such a tar makes no sense as a WebDataset shard.
pub(super) fn is_packed_folder(context: &Context, shard: &Shard) -> Result<bool> {
    let is_wanted = |member: &str| context.selectors.iter().any(|selector| selector.names(member));
    if shard.has(LABEL) || shard.samples == 0 {
        return Ok(false);
    }
    if matches!(&shard.names[..], [only] if only.text == "tar") {
        return Ok(!is_wanted("tar"));
    }
    // `cat/cat.1.jpg` and `cat/cat.2.jpg` would be two members of one sample.
    let dotted = || shard.names.iter().filter(|name| name.is_image && name.text.contains('.'));
    let mut record = Record::default();
    shard.container.locate(shard.samples / 2, &mut record);
    if dotted().count() as u64 > shard.samples && record.key.contains(&b'/') && record.members.len() > 1 {
        let is_in_class_folder = file_name(&record.key).eq_ignore_ascii_case(folder_name(&record.key));
        return Ok((is_in_class_folder || is_wanted(LABEL)) && !dotted().any(|name| is_wanted(&name.text)));
    }
    let is_one_image = |member: &Member| shard.names[member.name].is_image;
    let has_lists = shard.names.iter().any(|name| is_usual_list(format!("labels.{}", name.text).as_bytes()));
    if has_lists && matches!(&record.members[..], [only] if is_one_image(only) || shard.samples == 2) {
        return has_label_list(context, shard);
    }
    Ok(false)
}

fn folder_name(path: &[u8]) -> &[u8] {
    file_name(folder_of(path).strip_suffix(b"/").unwrap_or_default())
}

/// Whether the images all lie in one folder, and so have no class folders, and a list with a usual name names them.
fn has_label_list(context: &Context, shard: &Shard) -> Result<bool> {
    let (mut list, mut folder, mut has_classes) = (None, None, false);
    shard.container.locate_all(&mut |Record { key, members, .. }| {
        for member in members {
            let name = &shard.names[member.name];
            if name.is_image {
                has_classes |= folder.get_or_insert_with(|| folder_of(key).to_vec()) != folder_of(key);
            } else if is_usual_list(&[key, &b"."[..], name.text.as_bytes()].concat()) {
                list = member.range();
            }
        }
    });
    let (Some(list), Some(object), false) = (list, shard.container.object(), has_classes) else {
        return Ok(false);
    };
    let start = list.start + TAR_BLOCK;
    Ok(mentions_image(&context.read_range(object, start..list.end.min(start + HEAD_BYTES as u64))?))
}

/// Lists the files of `shard`, which must be a tar.
pub(super) fn into_archive<'a>(context: &'a Context, shard: Shard) -> Result<Archive<'a>> {
    let tar: Tar = shard.into_container().expect("the shard is a tar");
    let index = Indexer::new(context, Settings::new()?).list_files(&tar)?;
    let mut files = Vec::new();
    let walked =
        index.walk(0..index.summary.samples, &mut Record::default(), |Record { key, members, .. }| {
            let (Member { size, detail: [check, inline, ..], .. }, range) = (members[0], members[0].range());
            let storage = Storage::Embedded { range: range.unwrap_or_default(), detail: [check, inline, 0] };
            files.push(File { path: key.clone(), size, storage });
        });
    walked.expect("the index has been checked");
    let (data, warnings) = (tar.data.clone(), index.summary.warnings.clone());
    Ok(Archive {
        kind: "tar",
        files,
        rules: RULES,
        encoding_warning: None,
        read: Box::new(move |_, file| match &file.storage {
            Storage::Embedded { range, .. } => context.read_range(&data, range.start + TAR_BLOCK..range.end),
            _ => unreachable!("a tar's files are inside it"),
        }),
        into_shard: Box::new(|mut builder, kind| {
            builder.warnings.extend(warnings);
            builder.finish(kind, |table| TarFolder { tar, table })
        }),
    })
}

impl Container for TarFolder {
    fn plain_after(&self) -> Option<u64> {
        self.tar.plain_after()
    }

    fn samples(&self) -> u64 {
        self.table.samples()
    }

    fn locate(&self, sample: u64, record: &mut Record) {
        self.table.read(sample, record);
    }

    fn object(&self) -> Option<&Object> {
        self.tar.object()
    }

    fn content<'a>(
        &'a self,
        member: &Member,
        stored: &'a [u8],
        scratch: &'a mut Vec<u8>,
        limit: u64,
    ) -> Result<Content<'a>, DecodeError> {
        self.tar.content(member, stored, scratch, limit)
    }
}
