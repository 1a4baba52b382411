//! Opens a COCO file over the folder or the archive that has its pictures.

use std::sync::atomic::Ordering;

use feedline_core::{ErrorKind, Result};
use feedline_store::Object;

use super::list_root::open_root_archive;
use crate::annotated::Coco;
use crate::catalogue::Catalogue;
use crate::context::Context;
use crate::encoding::decode_document;
use crate::files::SeparateFiles;
use crate::list::{finder_in_archive, finder_in_store};
use crate::shard::Shard;

/// `None` if `object` only starts like COCO's JSON, and no format is given.
pub(super) fn open_coco(context: &Context, catalogue: &Catalogue, object: &Object) -> Result<Option<Shard>> {
    let (location, bytes) = (&object.location, context.read(object)?);
    let wrong = |problem: String| ErrorKind::Data.at(location, problem);
    let (text, guess_warning) = decode_document(&bytes, context.charset).map_err(wrong)?;
    let coco = match Coco::parse(&text).map_err(wrong)? {
        Err(_) if context.format.is_none() => return Ok(None),
        parsed => parsed.map_err(wrong)?,
    };
    if let Some(split) = context.split.filter(|split| !split.holds(location)) {
        return Err(ErrorKind::NotFound.at(location, split.missing()));
    }
    context.has_read_list.store(true, Ordering::Relaxed);
    let (mut root, mut bases) = (location.folder(), Coco::usual_bases(location.name()));
    if let Some(given) = context.root {
        (root, bases) = (root.join(given.as_bytes()).child(b""), vec![String::new()]);
    }
    let given = context.root.map(|given| location.folder().join(given.as_bytes()));
    let packed =
        given.map(|given| catalogue.archive_at(context.store, &given, context.cancel)).transpose()?;
    let mut shard = match packed.flatten() {
        Some((object, inner)) => {
            let (archive, folder) = open_root_archive(context, catalogue, &object, &inner)?;
            let finder = finder_in_archive(context, location, &object.location, &archive.files, folder);
            let builder = coco.read(context, location, &finder)?;
            drop(finder);
            (archive.into_shard)(builder, "coco")
        }
        None => coco
            .read(context, location, &finder_in_store(context, &root, bases))?
            .finish("coco", |table| SeparateFiles { root: root.clone(), table }),
    };
    shard.warnings.extend(guess_warning);
    Ok(Some(shard))
}
