//! Settles the rank from the caller's arguments and the reports of launchers and frameworks.

use feedline_core::{ErrorKind, Result, option};

use super::launchers::{MPI, from_environment, sign_of_more_processes};
use super::report::RankReport;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ranks {
    pub rank: u64,
    pub world_size: u64,
}

fn remedy() -> String {
    format!("Pass {} and {} to the Loader", option("rank"), option("world_size"))
}

/// The rank and the world size, from what is given, the frameworks' `reports` and the launcher.
pub fn find_rank(rank: Option<u64>, world_size: Option<u64>, reports: &[RankReport]) -> Result<(u64, u64)> {
    let found = resolve(rank, world_size, &with_launchers(rank, world_size, reports)?)??;
    Ok((found.rank, found.world_size))
}

/// Adds the launchers' reports to `reports`, unless the arguments settle the rank.
pub(crate) fn with_launchers(
    rank: Option<u64>,
    world_size: Option<u64>,
    reports: &[RankReport],
) -> Result<Vec<RankReport>> {
    let is_settled = rank.and(world_size).is_some() || world_size == Some(1);
    Ok([reports.to_vec(), if is_settled { Vec::new() } else { from_environment()? }].concat())
}

/// The rank for a command that shares its work out. What the flags do not give comes from the launcher.
pub(crate) fn of_command(rank: Option<u64>, world_size: Option<u64>) -> Result<Ranks> {
    let flags = |error: feedline_core::Error| {
        error.reworded(error.to_string().replace(&remedy(), "Pass --rank and --world-size"))
    };
    resolve(rank, world_size, &from_environment()?).and_then(|ranks| ranks).map_err(flags)
}

/// A warning if the environment shows more processes than the `world_size` that was found.
pub fn rank_warning(world_size: u64) -> Option<String> {
    let sign = sign_of_more_processes(world_size)?;
    Some(format!(
        "the data is read with a world size of {world_size}, but {sign}, so several processes may get the same \
         samples. {}, or join the process group first",
        remedy()
    ))
}

/// The one value that the reports give, if any does.
fn agreed(reports: &[RankReport], value: fn(&RankReport) -> Option<u64>) -> Result<Option<u64>> {
    let mut stating = reports.iter().filter(|report| value(report).is_some());
    let Some(first) = stating.next() else { return Ok(None) };
    match stating.find(|other| value(other) != value(first)) {
        None => Ok(value(first)),
        Some(other) => Err(ErrorKind::Argument.error(format!(
            "the sources of the rank disagree: {}, but {}. {}, or unset the variables that are left over",
            first.text(),
            other.text(),
            remedy()
        ))),
    }
}

/// Combines the arguments and the `reports`. The inner error is for reports that are incomplete, until a later one comes.
pub(crate) fn resolve(
    rank: Option<u64>,
    world_size: Option<u64>,
    reports: &[RankReport],
) -> Result<Result<Ranks>> {
    // MPI often only starts other launchers, or processes that form groups of their own, so it gives way.
    let gives_way = |report: &RankReport| {
        report.source.starts_with(MPI) && reports.iter().any(|other| report.contradicts(other))
    };
    let reports: &[RankReport] =
        &reports.iter().filter(|report| !gives_way(report)).cloned().collect::<Vec<_>>();
    let found = match (rank, world_size) {
        (Some(rank), Some(world_size)) => (Some(rank), Some(world_size)),
        (None, Some(1)) => (Some(0), Some(1)),
        (Some(rank), None) => (Some(rank), agreed(reports, |report| report.world_size)?.or(Some(1))),
        (None, given) => {
            let (reported, rank) =
                (agreed(reports, |report| report.world_size)?, agreed(reports, |report| report.rank)?);
            if given.is_some() && given != reported {
                return Err(ErrorKind::Argument.error(format!(
                    "{} is given without {}. Give both",
                    option("world_size"),
                    option("rank")
                )));
            }
            (rank, reported)
        }
    };
    match found {
        (None | Some(0), None | Some(1)) => Ok(Ok(Ranks { rank: 0, world_size: 1 })),
        (Some(rank), Some(world_size)) if rank < world_size => Ok(Ok(Ranks { rank, world_size })),
        (Some(rank), Some(world_size)) => Err(ErrorKind::Argument.error(format!(
            "there is no rank {rank} in a world of {world_size}: ranks count from 0. {}",
            remedy()
        ))),
        _ => {
            let said: Vec<_> = reports.iter().map(RankReport::text).collect();
            Ok(Err(ErrorKind::Argument.error(format!(
                "{}. {}, or join the process group first",
                said.join("; "),
                remedy()
            ))))
        }
    }
}
