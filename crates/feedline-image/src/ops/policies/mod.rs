//! The transforms that draw a few operations from a fixed set, such as `RandAugment`.

mod auto_augment;
mod learnt;
mod operation;
mod policy;
mod timm;
mod torchvision;

pub(crate) use auto_augment::AutoAugment;
pub use learnt::AutoAugmentPolicy;
pub(crate) use operation::Warping;
pub(crate) use policy::Policy;
pub(crate) use timm::TimmRandAugment;
pub(crate) use torchvision::{RandAugment, TrivialAugmentWide};
