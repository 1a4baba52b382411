//! The options of a join.

use serde::{Deserialize, Serialize};

/// The arguments of [`Dataset::join`](crate::Dataset::join).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct JoinOptions {
    /// The member that holds each sample's key. By default `__key__`, the sample's own.
    pub on: String,
    /// The table's column of keys, if it has another name.
    pub right_on: Option<String>,
    pub missing: Missing,
    /// The columns to add. By default all.
    pub columns: Option<Vec<String>>,
    /// The column that becomes the label, `cls`. By default one with a usual heading, if the samples have no label yet.
    pub label: Option<String>,
    /// That label's classes in the order of their numbers. By default, its names are sorted.
    pub classes: Option<Vec<String>>,
}

impl Default for JoinOptions {
    fn default() -> Self {
        Self {
            on: "__key__".into(),
            right_on: None,
            missing: Missing::Raise,
            columns: None,
            label: None,
            classes: None,
        }
    }
}

/// What a join does with a sample that has no row in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Missing {
    Raise,
    Drop,
}
