//! The `inspect` command on a training run's folder: a table of its checkpoints.

use feedline::checkpoint::{Run, Summary};
use feedline::{Cancel, ErrorKind, Result, printable};
use indicatif::HumanBytes;
use serde_json::json;

use crate::arguments::Sources;
use crate::report::{Report, counted, format_time};

/// Returns `None` if the source holds no checkpoints. The caller then inspects it as a dataset.
pub fn inspect(sources: &Sources, cancel: &Cancel) -> Option<Result<Report>> {
    let [url] = &sources.sources[..] else { return None };
    let summaries = match Run::new(url, &sources.options(cancel).storage).and_then(|run| run.list(cancel)) {
        Err(error) if matches!(error.kind(), ErrorKind::State | ErrorKind::Unavailable) => {
            return Some(Err(error));
        }
        listed => listed.ok().filter(|summaries| !summaries.is_empty())?,
    };
    let bytes = summaries.iter().map(|summary| summary.bytes).sum();
    let abandoned = match summaries.iter().filter(|summary| summary.abandoned).count() {
        0 => String::new(),
        count => format!(", {count} of them abandoned by a rollback"),
    };
    let title = format!(
        "{} of {} in all{abandoned}\n\n{:>10}  {:>10}  {:19}  metrics",
        counted(summaries.len() as u64, "checkpoint"),
        HumanBytes(bytes),
        "step",
        "size",
        "saved (UTC)"
    );
    let text = [title].into_iter().chain(summaries.iter().map(table_row)).collect::<Vec<_>>().join("\n");
    let report = Report::new(text, &json!({ "checkpoints": summaries, "bytes": bytes }), &[]);
    Some(Ok(Report { failed: summaries.iter().any(|summary| summary.problem.is_some()), ..report }))
}

fn table_row(Summary { step, time, metrics, bytes, problem, abandoned, .. }: &Summary) -> String {
    let shown = |value: Option<f64>| value.map_or("nan".into(), |value| format!("{:?}", value as f32));
    let metrics: Vec<_> =
        metrics.iter().map(|(name, value)| format!("{}={}", printable(name), shown(*value))).collect();
    let (size, saved) = (HumanBytes(*bytes).to_string(), format_time(Some(*time)));
    let row = match problem {
        Some(problem) => format!("{step:>10}  {problem}"),
        None => format!("{step:>10}  {size:>10}  {saved}  {}", metrics.join(" ")).trim_end().into(),
    };
    if *abandoned { format!("{row}  (abandoned)") } else { row }
}
