//! The binary batches of CIFAR-10 and CIFAR-100.

mod format;

pub(crate) use format::CifarFormat;
