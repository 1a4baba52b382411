//! Progress bars. They show only on a terminal, and leave nothing behind.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

fn bar(shown: bool, total: Option<u64>, template: &str) -> ProgressBar {
    if !shown {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    total
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}

pub fn bytes(shown: bool, doing: &str, total: u64) -> ProgressBar {
    bar(shown, Some(total), &format!("{doing} {{wide_bar}} {{bytes}}/{{total_bytes}}, {{eta}} left"))
}

pub fn samples(shown: bool, doing: &str, total: u64) -> ProgressBar {
    bar(
        shown,
        Some(total),
        &format!("{doing} {{wide_bar}} {{human_pos}}/{{human_len}} samples, {{eta}} left"),
    )
}

/// A counter with no bar, for work whose size is not known.
pub fn counter(shown: bool, doing: &str, things: &str) -> ProgressBar {
    bar(shown, None, &format!("{doing}: {{human_pos}} {things}"))
}
