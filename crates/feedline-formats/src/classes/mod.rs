//! The classes of a dataset: their names, and the numbers that samples get for them.

mod digits;
mod folders;
mod numbering;

pub(crate) use numbering::Classes;
