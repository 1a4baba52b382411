//! Hive's partitions: folders such as `year=2024`, whose values count as columns of the files in them.

use feedline_core::Json;
use feedline_store::Location;
use percent_encoding::percent_decode;

use crate::table::partition_folders;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The name and the value of each partition of the file at `location`.
pub(super) fn partitions(location: &Location) -> impl Iterator<Item = (String, Json)> {
    partition_folders(location).into_iter().filter_map(|folder| {
        let text = String::from_utf8_lossy(folder);
        let (name, value) = text.split_once('=')?;
        let [name, value] =
            [name, value].map(|part| percent_decode(part.as_bytes()).decode_utf8_lossy().into_owned());
        let number = value.parse().ok().filter(|number: &i64| number.to_string() == value);
        Some((name, if value == NULL { Json::Null } else { number.map_or(Json::Text(value), Json::Int) }))
    })
}
