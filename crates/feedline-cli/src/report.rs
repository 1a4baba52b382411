//! The result of a command, and the formatting that several commands share.

use serde::Serialize;

/// A command's result in both of its forms: text for people, and JSON for `--json`.
pub struct Report {
    pub text: String,
    pub json: serde_json::Value,
    pub warnings: Vec<String>,
    /// The command ran to its end and found bad data, so its exit status is not 0.
    pub failed: bool,
}

impl Report {
    pub fn new(text: String, facts: &impl Serialize, warnings: &[String]) -> Self {
        let json = serde_json::to_value(facts).expect("reports are plain data");
        Self { text, json, warnings: warnings.to_vec(), failed: false }
    }
}

/// A count with its noun in the singular or the plural: `1 sample`, `2,048 samples`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", indicatif::HumanCount(count))
}

/// Formats a Unix time as a date and time in UTC. An unknown time gives an empty string.
pub fn format_time(seconds: Option<u64>) -> String {
    let time = seconds.and_then(|seconds| chrono::DateTime::from_timestamp(seconds.try_into().ok()?, 0));
    time.map(|time| time.naive_utc().to_string()).unwrap_or_default()
}
