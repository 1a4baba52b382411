//! The JSON at the start of a MindRecord file: its schema and its pages.

use std::collections::BTreeMap;

use feedline_core::DType;
use serde::{Deserialize, Serialize};

/// MindSpore's largest header.
pub(super) const MAX_BYTES: u64 = 1 << 27;

#[derive(Deserialize)]
pub(super) struct Header {
    version: String,
    pub header_size: u64,
    pub page_size: u64,
    /// It is null in a file with no rows.
    pub page: Option<Vec<Page>>,
    schema: [Schema; 1],
    /// The names of all the files that were written together.
    pub shard_addresses: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Page {
    pub page_id: u64,
    pub page_type: PageType,
    /// In a blob page, the number of the one row group that it holds.
    pub page_type_id: u64,
    /// The bytes that are in use.
    pub page_size: u64,
    pub start_row_id: u64,
    pub end_row_id: u64,
    /// In a raw page, where each of its row groups starts.
    pub row_group_ids: Option<Vec<GroupStart>>,
}

#[derive(Deserialize, PartialEq, Eq)]
pub(super) enum PageType {
    #[serde(rename = "RAW_DATA")]
    Raw,
    #[serde(rename = "BLOB_DATA")]
    Blob,
}

#[derive(Deserialize)]
pub(super) struct GroupStart {
    pub id: u64,
    pub offset: u64,
}

#[derive(Deserialize)]
struct Schema {
    blob_fields: Vec<String>,
    schema: BTreeMap<String, Declared>,
}

#[derive(Deserialize)]
struct Declared {
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(default)]
    shape: Vec<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Bytes,
    String,
    Int32,
    Int64,
    Float32,
    Float64,
}

impl Kind {
    pub fn dtype(self) -> Option<DType> {
        match self {
            Self::Bytes | Self::String => None,
            Self::Int32 => Some(DType::Int32),
            Self::Int64 => Some(DType::Int64),
            Self::Float32 => Some(DType::Float32),
            Self::Float64 => Some(DType::Float64),
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Field {
    pub name: String,
    pub kind: Kind,
    /// An axis of -1 takes whatever length fits.
    pub shape: Vec<i64>,
    /// Its position among the values of a blob, if it lies there.
    pub in_blob: Option<usize>,
}

/// Whether a file that begins with `start` has a MindRecord header, which follows its length as a u64.
pub(super) fn has_magic(start: &[u8]) -> bool {
    start.get(8..).is_some_and(|json| json.starts_with(b"{\"header_size\""))
}

impl Header {
    pub fn fields(&self) -> Vec<Field> {
        let [Schema { blob_fields, schema }] = &self.schema;
        let field = |(name, Declared { kind, shape }): (&String, &Declared)| Field {
            name: name.clone(),
            kind: *kind,
            shape: shape.clone(),
            in_blob: blob_fields.iter().position(|other| other == name),
        };
        schema.iter().map(field).collect()
    }

    /// Whether arrays of integers are packed, which came with version 3.
    pub fn packs_integers(&self) -> Result<bool, String> {
        match &self.version[..] {
            "2.0" => Ok(false),
            "3.0" => Ok(true),
            other => Err(format!("its version is {other:?}, and only 2.0 and 3.0 are known")),
        }
    }
}
