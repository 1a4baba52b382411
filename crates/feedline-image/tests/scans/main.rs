//! Tests the baseline and the progressive decoder against each other, on generated files with the same coefficients.

mod baseline;
mod decoding;
mod entropy;
mod frame;
mod progressive;
mod script;
