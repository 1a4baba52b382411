//! Converts the names and layouts of weights between PyTorch and `mindspore.nn`.

use std::collections::{BTreeSet, HashMap};

use feedline_core::{ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::tensor::Tensor;
use crate::weights::Weights;

/// The last parts of names that differ, in PyTorch and in MindSpore.
const NAME_PAIRS: [(&str, &str); 5] = [
    ("weight", "gamma"),
    ("bias", "beta"),
    ("running_mean", "moving_mean"),
    ("running_var", "moving_variance"),
    ("weight", "embedding_table"),
];
const BATCH_COUNTER: &str = "num_batches_tracked";

/// The shapes of a model's tensors, by name.
type Shapes = HashMap<String, Vec<usize>>;

/// The framework whose names and layouts the weights are converted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Names {
    Torch,
    MindSpore,
    /// Leaves them as they are in the source.
    Keep,
}

/// The report of a conversion.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Conversion {
    pub written: usize,
    /// Pairs of a name in the source and its new name.
    pub renamed: Vec<(String, String)>,
    /// The source's entries that were left out, since nothing matches them.
    pub unmatched: Vec<String>,
    /// The entries of the target model for which the source had nothing.
    pub missing: Vec<String>,
    /// The entries that were converted by a guess, which only the target model could confirm.
    pub unsure: Vec<String>,
}

/// Splits a tensor's name after its last dot, into the layer and the last part.
fn split_layer(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').map_or(0, |dot| dot + 1))
}

/// Infers the last part of `name` in the framework `to`, from the `shapes` of the same layer's tensors.
///
/// Also returns whether the result is only a guess.
fn infer_name<'a>(name: &'a str, to: Names, shapes: &Shapes) -> (&'a str, bool) {
    let (layer, last) = split_layer(name);
    let shape = |last: &str| shapes.get(&format!("{layer}{last}"));
    let axes = |last: &str| shape(last).map(Vec::len);
    match (to, last) {
        // A `gamma` without a `beta` is a layer's scale, which has that name in both frameworks.
        (Names::Torch, "gamma" | "beta") if shape("gamma").is_none() || shape("beta").is_none() => {
            (last, false)
        }
        (Names::Torch, _) => (
            NAME_PAIRS.iter().find(|(_, mindspore)| *mindspore == last).map_or(last, |(torch, _)| torch),
            false,
        ),
        (Names::MindSpore, "running_mean") => ("moving_mean", false),
        (Names::MindSpore, "running_var") => ("moving_variance", false),
        (Names::MindSpore, "weight") if axes("weight") == Some(1) => ("gamma", shape("bias").is_none()),
        (Names::MindSpore, "bias") if axes("weight") == Some(1) => ("beta", false),
        // An embedding's table looks like a linear layer's weight with no bias.
        (Names::MindSpore, "weight") if axes("weight") == Some(2) && shape("bias").is_none() => {
            let is_table = ["emb", "wte", "wpe"]
                .iter()
                .any(|word| split_layer(layer.trim_end_matches('.')).1.to_lowercase().contains(word));
            (if is_table { "embedding_table" } else { last }, is_table)
        }
        _ => (last, false),
    }
}

/// The shape that a one-dimensional convolution's weight has in the other framework. MindSpore's has one more axis.
fn other_layout(last: &str, shape: &[usize]) -> Vec<usize> {
    match (last, shape) {
        ("weight", &[outputs, inputs, width]) => vec![outputs, inputs, 1, width],
        ("weight", &[outputs, inputs, 1, width]) => vec![outputs, inputs, width],
        _ => shape.to_vec(),
    }
}

/// Finds the entry of `model` that has the tensor's name and shape, in either framework's form.
fn find_in_model(model: &Shapes, name: &str, shape: &[usize]) -> Option<(String, Vec<usize>)> {
    let (layer, last) = split_layer(name);
    let other_shape = other_layout(last, shape);
    let other_names =
        NAME_PAIRS.iter().filter_map(|&(a, b)| if a == last { Some(b) } else { (b == last).then_some(a) });
    [last].into_iter().chain(other_names).find_map(|last| {
        let name = format!("{layer}{last}");
        let found = model.get(&name).filter(|found| **found == shape || **found == other_shape)?;
        Some((name, found.clone()))
    })
}

/// Converts `weights` to the names and layouts of `to`, or to those of the model whose shapes are in `like`.
///
/// `replace` holds pieces of the source's names to swap first, for models whose layers are named differently.
pub fn convert_names(
    weights: Weights,
    to: Names,
    replace: &[(String, String)],
    like: Option<&Shapes>,
) -> Result<(Weights, Conversion)> {
    let replaced =
        |name: &str| replace.iter().fold(name.to_owned(), |name, (old, new)| name.replace(old, new));
    let shapes: Shapes =
        weights.tensors.iter().map(|(name, tensor)| (replaced(name), tensor.shape.clone())).collect();
    let is_mindspore_to_torch = to == Names::Torch
        && shapes.keys().any(|name| infer_name(name, to, &shapes).0 != split_layer(name).1);
    let mut report = Conversion { unmatched: weights.others, ..Conversion::default() };
    let mut tensors = Vec::new();
    for (source_name, mut tensor) in weights.tensors {
        let name = replaced(&source_name);
        let (layer, last) = split_layer(&name);
        let shape = &tensor.shape[..];
        let converted = match like {
            Some(model) => find_in_model(model, &name, shape),
            None if to == Names::MindSpore && last == BATCH_COUNTER => None,
            None => {
                let (new_last, is_guess) = infer_name(&name, to, &shapes);
                // MindSpore's Conv1d and a Conv2d with a kernel one row high have the same shape.
                let may_be_1d = is_mindspore_to_torch
                    && matches!((last, shape), ("weight", &[_, _, 1, width]) if width > 1);
                if is_guess || may_be_1d {
                    report.unsure.push(source_name.clone());
                }
                let needs_axis = to == Names::MindSpore && shape.len() == 3;
                let new_shape = if needs_axis { other_layout(last, shape) } else { shape.to_vec() };
                Some((format!("{layer}{new_last}"), new_shape))
            }
        };
        let Some((new_name, new_shape)) = converted else {
            report.unmatched.push(source_name);
            continue;
        };
        tensor.shape = new_shape;
        if new_name != source_name {
            report.renamed.push((source_name, new_name.clone()));
        }
        tensors.push((new_name, tensor));
    }

    let mut names = BTreeSet::new();
    if let Some((twice, _)) = tensors.iter().find(|(name, _)| !names.insert(name.clone())) {
        return Err(ErrorKind::Argument.error(format!("two tensors would be called {twice:?}. Rename one")));
    }
    // PyTorch's batch norms count their batches and MindSpore's do not, so missing counters are added as zeros.
    let batch_norms = names.iter().map(|name| split_layer(name)).filter(|(_, last)| *last == "running_var");
    let counters = batch_norms.map(|(layer, _)| format!("{layer}{BATCH_COUNTER}"));
    let is_wanted = |name: &String| {
        !names.contains(name) && like.map_or(is_mindspore_to_torch, |model| model.contains_key(name))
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
