//! MDS, the format of MosaicML's `streaming`: a folder of shards, which its `index.json` lists.

mod encoding;
mod format;
pub(crate) mod layout;
mod manifest;
mod pixels;

pub(crate) use format::MdsFormat;
pub(crate) use manifest::{MANIFEST, listed_shards};
