//! Turns samples into rows.

mod sample;
mod substitute;
mod worker;

pub(crate) use sample::Decoder;
pub(crate) use substitute::substitute;
pub(crate) use worker::run;
