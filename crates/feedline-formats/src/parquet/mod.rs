//! Parquet files, through the `parquet` crate. A column is fetched and decoded a page at a time, where its pages can be found.

mod decode;
mod footer;
mod format;
mod pages;

pub(crate) use format::ParquetFormat;
