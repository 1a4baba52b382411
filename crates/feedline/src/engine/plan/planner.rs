//! The loop of the planner thread.

use std::time::Instant;

use feedline_core::Result;
use feedline_core::metrics::Track;
use feedline_order::Row;

use super::indexes;
use super::prefetch::Prefetcher;
use crate::batch::Origin;
use crate::engine::collate::Assembly;
use crate::engine::fetch::Fetcher;
use crate::engine::job::Job;
use crate::engine::queue::Step;

/// Queues each step of the pass, after starting the fetches that its rows need.
pub(crate) fn run(job: &Job) -> Result<()> {
    let counters = &job.resources.counters;
    let fetcher = Fetcher::new(job.resources.budget.clone(), counters.clone(), job.cancel.clone());
    let mut prefetchers: Vec<_> =
        (0..job.blocks.len()).map(|source| Prefetcher::new(job, source, &fetcher)).collect();
    prefetchers.iter().try_for_each(Prefetcher::read_preload_ahead)?;
    for number in job.start.step..job.order.steps() {
        let (began, rows) = (Instant::now(), job.order.batch(number, job.rank, job.world_size));
        if (number - job.start.step) % job.stride.step != job.stride.offset {
            let others = rows.into_iter().filter_map(|row| row.content);
            others.for_each(|(draw, piece)| prefetchers[draw.source].release(&piece));
            continue;
        }
        indexes::prefetch(job, number, &rows)?;
        prefetchers.iter_mut().try_for_each(|prefetcher| prefetcher.begin_step(&rows))?;
        let mut planned = Vec::with_capacity(rows.len());
        for Row { slot, content } in rows {
            if let Some((draw, piece)) = content {
                let prefetcher = &mut prefetchers[draw.source];
                planned.push((Origin { slot, draw, attempt: None }, prefetcher.fetch(draw, &piece)?));
                prefetcher.release(&piece);
            } else {
                let padding = job.order.substitute(number, slot, 0);
                planned.push((Origin { slot, draw: padding, attempt: Some(0) }, None));
            }
        }
        let assembly = Assembly::new(job.data.fields(), planned.len(), job.resources.pool.clone());
        let ended = Instant::now();
        counters.add(|stats| stats.plan_seconds += (ended - began).as_secs_f64());
        counters.trace.record(Track::Planner, "plan", [began, ended], ("step", number));
        job.queue.push(Step::new(number, planned, assembly))?;
    }
    Ok(())
}
