//! Compares the geometric transforms of two pipelines, to tell whether one picture can follow the other.

use crate::geometry::ResizeTo;

/// One geometric transform, without its filter and fill.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Step {
    pub name: &'static str,
    /// The arguments that are not sizes, such as a probability or a range of angles.
    pub arguments: Vec<f64>,
    pub output_size: Option<ResizeTo>,
    pub padding: [u32; 4],
    /// The steps inside a `RandomApply` or a `RandomChoice`.
    pub inner: Vec<Step>,
    /// Whether the step only resizes, and so never changes which part of the scene is shown.
    pub only_resizes: bool,
    /// Set from the transform's effects.
    pub is_random: bool,
}

impl Step {
    pub fn new(name: &'static str, arguments: &[f64]) -> Self {
        Self { name, arguments: arguments.to_vec(), ..Self::default() }
    }

    pub fn with_output_size(self, [height, width]: [u32; 2]) -> Self {
        Self { output_size: Some(ResizeTo::Exact { height, width }), ..self }
    }
}

/// A pipeline's geometric transforms, in order.
pub struct Signature(pub(crate) Vec<Step>);

impl Signature {
    /// Whether both have the same crops, borders, flips and rotations. Their sizes may differ.
    pub fn matches(&self, other: &Self) -> bool {
        without_sizes(&self.0) == without_sizes(&other.0)
    }

    /// Like [`Self::matches`], but one of the two may end with extra steps that are not random.
    pub fn can_follow(&self, other: &Self) -> bool {
        let (ours, theirs) = (without_sizes(&self.0), without_sizes(&other.0));
        let (short, long) = if ours.len() < theirs.len() { (ours, theirs) } else { (theirs, ours) };
        let extra = long.strip_prefix(&short[..]);
        !short.is_empty() && extra.is_some_and(|extra| !extra.iter().any(|step| step.is_random))
    }

    /// 2 if the steps and all their sizes are equal, 1 if only the final output size is, and otherwise 0.
    pub fn size_agreement(&self, other: &Self) -> u8 {
        let final_size = |steps: &[Step]| steps.iter().rev().find_map(|step| step.output_size);
        u8::from(self.0 == other.0) + u8::from(final_size(&self.0) == final_size(&other.0))
    }
}

fn without_sizes(steps: &[Step]) -> Vec<Step> {
    let strip = |step: &Step| Step {
        output_size: None,
        padding: [0; 4],
        inner: without_sizes(&step.inner),
        ..step.clone()
    };
    steps.iter().filter(|step| !step.only_resizes).map(strip).collect()
}
