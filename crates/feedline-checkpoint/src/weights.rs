//! Reads and writes a model's weights as a safetensors or MindSpore file.

use std::sync::Arc;

use feedline_core::path::has_ending;
use feedline_core::{Buffer, Cancel, Result};
use feedline_store::{FileReader, FileWriter, Location, Store};

use crate::tensor::Tensor;
use crate::{memory, mindspore, tensor_file};

#[derive(Clone, Default)]
pub struct Weights {
    pub tensors: Vec<(String, Tensor)>,
    /// The names of the file's entries that are not tensors.
    pub others: Vec<String>,
}

/// Whether a file starts like a zip or a pickle, which only PyTorch can read.
///
/// A safetensors header's length may look like either, but is followed by `{`.
fn is_pytorch_file(start: &[u8]) -> bool {
    matches!(start, [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..]) && start.get(8) != Some(&b'{')
}

impl Weights {
    /// Reads a safetensors or MindSpore file, recognised by its content. Returns `None` for a PyTorch file.
    pub fn read(store: &Arc<Store>, url: &str, cancel: &Cancel) -> Result<Option<Self>> {
        let object = store.stat(&Location::parse(url)?, cancel)?;
        let (mut reader, mut start) = (FileReader::new(store.clone(), object.clone())?, [0; 9]);
        reader.read_at(0, &mut start, cancel)?;
        if is_pytorch_file(&start) {
            Ok(None)
        } else if start[4..] == [0, 0, 0, 0, b'{'] {
            Ok(Some(Self { tensors: tensor_file::read(store, &object, cancel)?.0, others: Vec::new() }))
        } else {
            // The whole file stays in memory while its tensors are copied out.
            memory::check(object.size.saturating_mul(2), format_args!("reading {}", object.location))?;
            let mut file = Buffer::new(object.size as usize)?;
            reader.read_at(0, &mut file, cancel)?;
            let (tensors, others) = mindspore::parse(&file, &object.location)?;
            Ok(Some(Self { tensors, others }))
        }
    }

    /// Writes MindSpore's format if `url` ends in `.ckpt`, and safetensors otherwise.
    pub fn write(self, store: &Store, url: &str, cancel: &Cancel) -> Result<()> {
        let target = Location::parse(url)?;
        if !has_ending(target.path(), &["ckpt"]) {
            return tensor_file::write(store, target, self.tensors, cancel).map(drop);
        }
        let mut writer = FileWriter::new(store, target)?;
        mindspore::write(&mut writer, &self.tensors, cancel).and_then(|()| writer.commit(cancel)).map(drop)
    }
}
