//! Files of weights, and the names and layouts by which PyTorch and `mindspore.nn` differ.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use feedline_core::path::has_ending;
use feedline_core::{Cancel, ErrorKind, Result};
use feedline_store::{FileReader, FileWriter, Location, Store};
use serde::{Deserialize, Serialize};

use crate::tensor::Tensor;
use crate::{memory, mindspore, tensor_file};

/// The last part of a name in PyTorch, and in MindSpore.
const PAIRS: [(&str, &str); 5] = [
    ("weight", "gamma"),
    ("bias", "beta"),
    ("running_mean", "moving_mean"),
    ("running_var", "moving_variance"),
    ("weight", "embedding_table"),
];
const COUNTER: &str = "num_batches_tracked";

#[derive(Clone, Default)]
pub struct Weights {
    pub tensors: Vec<(String, Tensor)>,
    /// The names of entries that are no tensors.
    pub others: Vec<String>,
}

/// Whose names and layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Names {
    Torch,
    MindSpore,
    /// As they are in the source.
    Keep,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Conversion {
    pub written: usize,
    /// From the source's name to the new one.
    pub renamed: Vec<(String, String)>,
    /// The source's entries that were left out, since nothing matches them.
    pub unmatched: Vec<String>,
    /// Those of the model to match that nothing was found for.
    pub missing: Vec<String>,
    /// Written, but by a rule that only the model could confirm.
    pub unsure: Vec<String>,
}

/// A zip or a pickle, which only PyTorch can read.
fn is_pytorch_file(start: &[u8]) -> bool {
    matches!(start, [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..]) && start.get(8) != Some(&b'{')
}

/// Everything up to the last dot, that included, and the rest.
fn split(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').map_or(0, |dot| dot + 1))
}

impl Weights {
    /// A safetensors or MindSpore file, told by its content. `None` is a PyTorch file.
    pub fn read(store: &Arc<Store>, url: &str, cancel: &Cancel) -> Result<Option<Self>> {
        let object = store.stat(&Location::parse(url)?, cancel)?;
        let (mut reader, mut start) = (FileReader::new(store.clone(), object.clone())?, [0; 9]);
        reader.read_at(0, &mut start, cancel)?;
        if is_pytorch_file(&start) {
            Ok(None)
        } else if start[4..] == [0, 0, 0, 0, b'{'] {
            Ok(Some(Self { tensors: tensor_file::read(store, &object, cancel)?.0, others: Vec::new() }))
        } else {
            // The file is held whole while its tensors are copied out.
            memory::check(object.size.saturating_mul(2), format_args!("reading {}", object.location))?;
            let mut file = feedline_core::Buffer::new(object.size as usize)?;
            reader
                .read_at(0, &mut file, cancel)
                .and_then(|_| mindspore::parse(&file, &object.location))
                .map(Some)
        }
    }

    /// As MindSpore's format if `url` ends in `.ckpt`, and else as safetensors.
    pub fn write(self, store: &Store, url: &str, cancel: &Cancel) -> Result<()> {
        let target = Location::parse(url)?;
        if !has_ending(target.path(), &["ckpt"]) {
            return tensor_file::write(store, target, self.tensors, cancel).map(drop);
        }
        let mut writer = FileWriter::new(store, target)?;
        mindspore::write(&mut writer, &self.tensors, cancel).and_then(|()| writer.commit(cancel)).map(drop)
    }
}

/// The last part of the name that the other framework most likely has, and whether that is only a guess.
fn likeliest<'a>(name: &'a str, to: Names, shapes: &HashMap<String, Vec<usize>>) -> (&'a str, bool) {
    let ((layer, last), shape) = (split(name), |last: &str| shapes.get(&format!("{}{last}", split(name).0)));
    let axes = |last: &str| shape(last).map(Vec::len);
    match (to, last) {
        // A lone `gamma` is a layer's scale, in both.
        (Names::Torch, "gamma" | "beta") if shape("gamma").is_none() || shape("beta").is_none() => {
            (last, false)
        }
        (Names::Torch, _) => {
            (PAIRS.iter().find(|(_, theirs)| *theirs == last).map_or(last, |(ours, _)| ours), false)
        }
        (Names::MindSpore, "running_mean") => ("moving_mean", false),
        (Names::MindSpore, "running_var") => ("moving_variance", false),
        (Names::MindSpore, "weight") if axes("weight") == Some(1) => ("gamma", shape("bias").is_none()),
        (Names::MindSpore, "bias") if axes("weight") == Some(1) => ("beta", false),
        // An embedding's table looks like a linear layer's weight with no bias.
        (Names::MindSpore, "weight") if axes("weight") == Some(2) && shape("bias").is_none() => {
            let is_table = ["emb", "wte", "wpe"]
                .iter()
                .any(|word| split(layer.trim_end_matches('.')).1.to_lowercase().contains(word));
            (if is_table { "embedding_table" } else { last }, is_table)
        }
        _ => (last, false),
    }
}

/// `weights` under the names and layouts of `to` or, if it is given, of the model whose shapes are in `like`.
///
/// `replace` has pieces of the source's names to swap first, for models whose layers are called differently.
pub fn convert_names(
    weights: Weights,
    to: Names,
    replace: &[(String, String)],
    like: Option<&HashMap<String, Vec<usize>>>,
) -> Result<(Weights, Conversion)> {
    let swapped =
        |name: &str| replace.iter().fold(name.to_owned(), |name, (old, new)| name.replace(old, new));
    let shapes: HashMap<_, _> =
        weights.tensors.iter().map(|(name, tensor)| (swapped(name), tensor.shape.clone())).collect();
    let is_mindspores = shapes.keys().any(|name| likeliest(name, Names::Torch, &shapes).0 != split(name).1);
    let (mut report, mut tensors) =
        (Conversion { unmatched: weights.others, ..Conversion::default() }, Vec::new());
    for (given, mut tensor) in weights.tensors {
        let name = swapped(&given);
        let ((layer, last), own) = (split(&name), tensor.shape.clone());
        // A one-dimensional convolution has an axis more in MindSpore.
        let other = match (last, &own[..]) {
            ("weight", &[out, into, width]) => vec![out, into, 1, width],
            ("weight", &[out, into, 1, width]) => vec![out, into, width],
            _ => own.clone(),
        };
        let found = match like {
            Some(like) => {
                let twins = PAIRS
                    .iter()
                    .filter_map(|&(a, b)| if a == last { Some(b) } else { (b == last).then_some(a) });
                let mut names = [last].into_iter().chain(twins).map(|last| format!("{layer}{last}"));
                names.find_map(|name| {
                    like.get(&name)
                        .filter(|shape| [&own, &other].contains(shape))
                        .map(|shape| (name, shape.clone()))
                })
            }
            None if to == Names::MindSpore && last == COUNTER => None,
            None => {
                let (new, is_guess) = likeliest(&name, to, &shapes);
                let may_be_1d =
                    to == Names::Torch && is_mindspores && other.len() == 3 && own.len() == 4 && other[2] > 1;
                if is_guess || may_be_1d {
                    report.unsure.push(given.clone());
                }
                Some((
                    format!("{layer}{new}"),
                    if to == Names::MindSpore && own.len() == 3 { other } else { own },
                ))
            }
        };
        let Some((new, shape)) = found else {
            report.unmatched.push(given);
            continue;
        };
        tensor.shape = shape;
        report.renamed.extend((new != given).then(|| (given, new.clone())));
        tensors.push((new, tensor));
    }

    let mut names = BTreeSet::new();
    if let Some((twice, _)) = tensors.iter().find(|(name, _)| !names.insert(name.clone())) {
        return Err(ErrorKind::Argument.error(format!("two tensors would be called {twice:?}. Rename one")));
    }
    // PyTorch's batch norms count their batches, and MindSpore's do not.
    let counters = names
        .iter()
        .filter(|name| split(name).1 == "running_var")
        .map(|name| format!("{}{COUNTER}", split(name).0));
    let is_wanted = |name: &String| {
        !names.contains(name)
            && like.map_or(to == Names::Torch && is_mindspores, |like| like.contains_key(name))
    };
    for name in counters.filter(is_wanted).collect::<Vec<_>>() {
        names.insert(name.clone());
        tensors.push((name, Tensor::zeros("int64", Vec::new())?));
    }
    report.missing =
        like.into_iter().flat_map(HashMap::keys).filter(|name| !names.contains(*name)).cloned().collect();
    report.missing.sort();
    report.written = tensors.len();
    Ok((Weights { tensors, others: Vec::new() }, report))
}
