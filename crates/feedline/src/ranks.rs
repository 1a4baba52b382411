//! Finding this process's rank and the world size.

use feedline_store::{ErrorKind, Result};

const EXPLICIT: &str = "Pass rank= and world_size= to the Loader";

/// What one launcher or framework says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub source: String,
    pub rank: Option<u64>,
    pub world_size: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ranks {
    pub rank: u64,
    pub world_size: u64,
}

fn number(name: &str) -> Result<Option<u64>> {
    let text = std::env::var(name).ok().filter(|text| !text.trim().is_empty());
    let parse = |text: String| {
        text.trim().parse().map_err(|_| {
            ErrorKind::Argument.error(format!(
                "{name} is {text:?}, not a whole number. Mend it, or pass rank= and world_size="
            ))
        })
    };
    text.map(parse).transpose()
}

fn claim(launcher: &str, rank: &str, world_size: &str) -> Result<Claim> {
    Ok(Claim {
        source: format!("{launcher} ({rank}, {world_size})"),
        rank: number(rank)?,
        world_size: number(world_size)?,
    })
}

/// Processes of this job on this machine, which share its cores.
fn local_processes() -> u64 {
    number("LOCAL_WORLD_SIZE").ok().flatten().unwrap_or(1).max(1)
}

/// Of the cores that this process's affinity and its cgroup's quota allow, those that its neighbours leave it.
pub fn share_of_cores() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let first = |names: &[&str]| names.iter().find_map(|name| number(name).ok()?.filter(|&count| count > 0));
    let said = first(&[
        "LOCAL_WORLD_SIZE",
        "PJRT_LOCAL_PROCESS_COUNT",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
        "MPI_LOCALNRANKS",
    ]);
    // MindSpore's launchers tell only the total. ModelArts adds the machines, and a machine has eight devices at most.
    let machines = |ranks: u64| first(&["MA_NUM_HOSTS", "VC_WORKER_NUM"]).unwrap_or(ranks.div_ceil(8));
    let neighbours =
        said.or_else(|| first(&["RANK_SIZE", "MS_WORKER_NUM"]).map(|ranks| ranks.div_ceil(machines(ranks))));
    // Slurm may have bound this task to its share already, so it is the node's cores that are divided.
    let tasks = first(&["SLURM_STEP_NUM_TASKS"])
        .zip(first(&["SLURM_STEP_NUM_NODES"]))
        .map(|(all, nodes)| all.div_ceil(nodes));
    let allotted =
        first(&["SLURM_CPUS_ON_NODE"]).zip(tasks).map_or(cores, |(on_node, tasks)| on_node / tasks);
    (cores / neighbours.unwrap_or(1)).min(allotted).clamp(1, 64) as usize
}

/// The rank and the world size, from what is given, the frameworks' `claims` and the launcher.
pub fn find_rank(rank: Option<u64>, world_size: Option<u64>, claims: &[Claim]) -> Result<(u64, u64)> {
    let found = settle(rank, world_size, &with_launcher(rank, world_size, claims)?)??;
    Ok((found.rank, found.world_size))
}

/// `claims`, and the launcher's too unless the arguments leave no question.
pub(crate) fn with_launcher(
    rank: Option<u64>,
    world_size: Option<u64>,
    claims: &[Claim],
) -> Result<Vec<Claim>> {
    let is_settled = rank.and(world_size).is_some() || world_size == Some(1);
    Ok([claims.to_vec(), if is_settled { Vec::new() } else { from_environment()? }].concat())
}

/// For work that a command shares out. What is not given comes from the launcher.
pub(crate) fn of_command(rank: Option<u64>, world_size: Option<u64>) -> Result<Ranks> {
    let flags = |error: feedline_store::Error| {
        error.reworded(error.to_string().replace(EXPLICIT, "Pass --rank and --world-size"))
    };
    settle(rank, world_size, &from_environment()?).and_then(|ranks| ranks).map_err(flags)
}

/// Lightning starts a process with its local rank alone, and joins the process group later.
pub(crate) fn rank_is_coming() -> bool {
    std::env::var_os("LOCAL_RANK").is_some()
}

pub(crate) fn from_environment() -> Result<Vec<Claim>> {
    let set = |name| std::env::var_os(name).is_some();
    let torchrun = claim("torchrun", "RANK", "WORLD_SIZE")?;
    let mindspore_size =
        if set("RANK_SIZE") || !set("MS_WORKER_NUM") { "RANK_SIZE" } else { "MS_WORKER_NUM" };
    let mindspore = claim("MindSpore or ModelArts", "RANK_ID", mindspore_size)?;
    let slurm = claim(
        "Slurm",
        "SLURM_PROCID",
        if set("SLURM_STEP_NUM_TASKS") { "SLURM_STEP_NUM_TASKS" } else { "SLURM_NTASKS" },
    )?;

    // Slurm's numbers are not this job's when its tasks are launchers (a lone task may start anything, or
    // each runs torchrun), nor in an allocation's own shell or batch script, which `srun` did not start.
    let tasks = slurm.world_size.unwrap_or(1);
    let launchers =
        tasks == 1 || (local_processes() > 1 && torchrun.world_size == tasks.checked_mul(local_processes()));
    let batch_script =
        std::env::var("ENVIRONMENT").is_ok_and(|kind| kind == "BATCH") && !set("SLURM_STEP_ID");
    let interactive = std::env::var("SLURM_STEP_ID").is_ok_and(|step| step == "4294967290");
    let slurm =
        Some(slurm).filter(|slurm| slurm.rank.is_some() && !launchers && !batch_script && !interactive);
    Ok([torchrun, mindspore]
        .into_iter()
        .chain(slurm)
        .filter(|claim| claim.rank.or(claim.world_size).is_some())
        .collect())
}

impl Claim {
    fn text(&self) -> String {
        match (self.rank, self.world_size) {
            (Some(rank), Some(world_size)) => format!("{} says rank {rank} of {world_size}", self.source),
            (Some(rank), None) => format!("{} says rank {rank}, but no world size", self.source),
            (None, world_size) => {
                format!("{} says a world size of {}, but no rank", self.source, world_size.unwrap_or(1))
            }
        }
    }
}

/// The one value that the claims give, if any does.
fn agreed(claims: &[Claim], value: fn(&Claim) -> Option<u64>) -> Result<Option<u64>> {
    let mut speakers = claims.iter().filter(|claim| value(claim).is_some());
    let Some(first) = speakers.next() else { return Ok(None) };
    match speakers.find(|other| value(other) != value(first)) {
        None => Ok(value(first)),
        Some(other) => Err(ErrorKind::Argument.error(format!(
            "the sources of the rank disagree: {}, but {}. {EXPLICIT}, or unset the variables that are left over",
            first.text(),
            other.text()
        ))),
    }
}

/// The inner error is for claims that are sound but incomplete, which a later one may make whole.
pub(crate) fn settle(rank: Option<u64>, world_size: Option<u64>, claims: &[Claim]) -> Result<Result<Ranks>> {
    let found = match (rank, world_size) {
        (Some(rank), Some(world_size)) => (Some(rank), Some(world_size)),
        (None, Some(1)) => (Some(0), Some(1)),
        (Some(rank), None) => (Some(rank), agreed(claims, |claim| claim.world_size)?.or(Some(1))),
        (None, given) => {
            let (claimed, rank) =
                (agreed(claims, |claim| claim.world_size)?, agreed(claims, |claim| claim.rank)?);
            if given.is_some() && given != claimed {
                return Err(ErrorKind::Argument.error("world_size= is given without rank=. Give both"));
            }
            (rank, claimed)
        }
    };
    match found {
        (None | Some(0), None | Some(1)) => Ok(Ok(Ranks { rank: 0, world_size: 1 })),
        (Some(rank), Some(world_size)) if rank < world_size => Ok(Ok(Ranks { rank, world_size })),
        (Some(rank), Some(world_size)) => Err(ErrorKind::Argument.error(format!(
            "there is no rank {rank} in a world of {world_size}: ranks count from 0. {EXPLICIT}"
        ))),
        _ => {
            let said: Vec<_> = claims.iter().map(Claim::text).collect();
            Ok(Err(ErrorKind::Argument
                .error(format!("{}. {EXPLICIT}, or join the process group first", said.join("; ")))))
        }
    }
}
