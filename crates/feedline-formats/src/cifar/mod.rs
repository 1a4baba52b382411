//! CIFAR-10 and CIFAR-100, in their binary and their Python versions.

mod format;
pub(crate) mod pickle;
mod python;

pub(crate) use format::CifarFormat;
