//! The extension module `feedline._native`. Each call converts its arguments, runs the engine and converts back.
//!
//! Options and fields arrive as JSON, so that only the engine's types define their shape.

mod batch;
mod boundary;
mod checkpoint;
mod choices;
mod dataset;
mod files;
mod in_memory;
mod loader;
mod names;
mod numpy;
mod storage;
mod tokens;
mod workers;
mod writer;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use feedline::{ErrorKind, Field, Transform};
    use pyo3::prelude::*;
    use pyo3::types::PyBytes;

    #[pymodule_export]
    use crate::batch::{Batch, Memory};
    use crate::boundary::{attached, detached, from_json};
    #[pymodule_export]
    use crate::checkpoint::{
        Checkpoints, Tensor, checksum, convert_names, fail_at_exit, read_weights, write_weights,
    };
    #[pymodule_export]
    use crate::choices::choices;
    #[pymodule_export]
    use crate::dataset::Dataset;
    #[pymodule_export]
    use crate::files::{FileReader, FileWriter};
    #[pymodule_export]
    use crate::in_memory::Request;
    #[pymodule_export]
    use crate::loader::{Loader, Pass, find_rank};
    #[pymodule_export]
    use crate::names::{alternatives, split_key};
    #[pymodule_export]
    use crate::storage::Store;
    #[pymodule_export]
    use crate::tokens::{TokenWriter, load_tokenizer, token_id};
    #[pymodule_export]
    use crate::workers::{exit_with_parent, map_shared};
    #[pymodule_export]
    use crate::writer::ShardWriter;

    #[pymodule_export]
    const SIDECAR_SUFFIX: &str = feedline_formats::SIDECAR_SUFFIX;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_module: &Bound<PyModule>) -> PyResult<()> {
        feedline_core::spell_for_python();
        Ok(())
    }

    #[pyfunction]
    fn check_transform(transform: &str) -> PyResult<()> {
        attached(|| {
            from_json::<Transform>("transform", transform)?
                .check()
                .map_err(|problem| ErrorKind::Argument.error(problem))
        })
    }

    /// Validates a field. Returns a warning if it is valid but may not do what was meant.
    #[pyfunction]
    fn check_field(field: &str) -> PyResult<Option<String>> {
        attached(|| from_json::<Field>("field", field)?.check())
    }

    #[pyfunction]
    fn expand_braces(pattern: &str) -> PyResult<Vec<String>> {
        attached(|| feedline_store::expand_braces(pattern))
    }

    /// The four words that seed a `PCG64`, as bytes for `np.frombuffer`.
    #[pyfunction]
    fn pcg64_seed(py: Python<'_>, first: u32, second: u32, seed: u64) -> Bound<'_, PyBytes> {
        PyBytes::new(py, feedline_order::pcg64_seed(first, second, seed).map(u64::to_ne_bytes).as_flattened())
    }

    #[pyfunction]
    fn set_helper_commands(pillow: Vec<OsString>, pyav: Vec<OsString>) {
        feedline_image::set_pillow_command(pillow);
        feedline::PYAV.set_command(pyav);
    }

    #[pyfunction]
    fn cache_folder() -> OsString {
        feedline_store::cache_folder().into()
    }

    #[pyfunction]
    fn share_of_cores() -> usize {
        feedline::share_of_cores()
    }

    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> PyResult<u8> {
        detached(py, |cancel| Ok(feedline_cli::run(arguments, cancel)))
    }
}
