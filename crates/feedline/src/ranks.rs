//! Finding this process's rank and the world size.

use feedline_core::{ErrorKind, Result};

const EXPLICIT: &str = "Pass rank= and world_size= to the Loader";

/// How the source of an MPI launcher's claim begins.
const MPI: &str = "MPI's launcher";
/// Open MPI, MVAPICH, and the PMI of MPICH, Intel MPI and others. `srun` can set the last around any of them.
const MPI_VARIABLES: &[(&str, &str)] = &[
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", "PMIX_SIZE"),
];
const MPI_LOCAL_SIZES: &[&str] =
    &["OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PMI_LOCAL_SIZE"];
/// The step in which `salloc` runs its shell.
const SLURM_INTERACTIVE_STEP: u64 = 0xffff_fffa;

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

fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some()
}

/// The first of these variables that holds a number above 0.
fn first_count(names: &[&str]) -> Option<u64> {
    names.iter().find_map(|name| number(name).ok()?.filter(|&count| count > 0))
}

/// The processes that torchrun started on this machine, if it ran once in each of another launcher's `tasks`.
fn torchrun_in_each(tasks: u64) -> Option<u64> {
    first_count(&["LOCAL_WORLD_SIZE"])
        .filter(|&local| local > 1 && first_count(&["WORLD_SIZE"]) == tasks.checked_mul(local))
}

/// What an MPI launcher says, if it started several processes.
fn mpi() -> Option<Claim> {
    MPI_VARIABLES
        .iter()
        .filter_map(|(rank, world_size)| claim(MPI, rank, world_size).ok())
        .find(|claim| claim.rank.is_some() && claim.world_size.is_some())
        .filter(|claim| claim.world_size > Some(1))
}

/// Whether this process was started from a shell that Slurm opened, and so is alone whatever the tasks number.
fn in_slurm_shell() -> bool {
    let step = number("SLURM_STEP_ID").ok().flatten();
    if step == Some(SLURM_INTERACTIVE_STEP) {
        return true;
    }
    if !is_set("SLURM_PTY_PORT") || first_count(&["SLURM_PROCID"]).is_some() {
        return false;
    }
    // `srun --pty python train.py` runs all its tasks, and so does an `srun` that inherits SLURM_PTY_PORT from
    // the shell it was typed into. Task 0 is alone only if it has a terminal and no script to run.
    let task_is_shell = first_count(&["SLURM_TASK_PID"]).and_then(|pid| {
        let input = std::fs::read_link(format!("/proc/{pid}/fd/0")).ok()?;
        let command = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let mut arguments = command.split(|&byte| byte == 0).skip(1).filter(|word| !word.is_empty());
        Some(input.starts_with("/dev/pts") && arguments.all(|word| word.starts_with(b"-")))
    });
    // Where the task cannot be seen, the shell is taken to be the job's first step.
    task_is_shell.unwrap_or(step.unwrap_or(0) == 0)
}

/// Of the cores that this process's affinity and its cgroup's quota allow, those that its neighbours leave it.
pub fn share_of_cores() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let (mpi_size, mpi_local) = (mpi().and_then(|claim| claim.world_size), first_count(MPI_LOCAL_SIZES));
    let nested =
        mpi_size.and_then(torchrun_in_each).zip(mpi_local).map(|(each, all)| each.saturating_mul(all));
    let said = nested.or(first_count(&["LOCAL_WORLD_SIZE", "PJRT_LOCAL_PROCESS_COUNT"])).or(mpi_local);
    // MindSpore's launchers tell only the total. ModelArts adds the machines, and a machine has eight devices at most.
    let machines = |ranks: u64| first_count(&["MA_NUM_HOSTS", "VC_WORKER_NUM"]).unwrap_or(ranks.div_ceil(8));
    let neighbours = said.or_else(|| {
        first_count(&["RANK_SIZE", "MS_WORKER_NUM"]).map(|ranks| ranks.div_ceil(machines(ranks)))
    });
    // Slurm may have bound this task to its share already, so it is the node's cores that are divided.
    let tasks = first_count(&["SLURM_STEP_NUM_TASKS"])
        .zip(first_count(&["SLURM_STEP_NUM_NODES"]))
        .filter(|_| !in_slurm_shell())
        .map(|(all, nodes)| all.div_ceil(nodes));
    let allotted =
        first_count(&["SLURM_CPUS_ON_NODE"]).zip(tasks).map_or(cores, |(on_node, tasks)| on_node / tasks);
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
    let flags = |error: feedline_core::Error| {
        error.reworded(error.to_string().replace(EXPLICIT, "Pass --rank and --world-size"))
    };
    settle(rank, world_size, &from_environment()?).and_then(|ranks| ranks).map_err(flags)
}

/// Lightning starts a process with its local rank alone, and joins the process group later.
pub(crate) fn rank_is_coming() -> bool {
    is_set("LOCAL_RANK")
}

fn mindspore_size() -> &'static str {
    if is_set("RANK_SIZE") || !is_set("MS_WORKER_NUM") { "RANK_SIZE" } else { "MS_WORKER_NUM" }
}

/// ModelArts can set `RANK_ID` to the name of a worker, such as `job1a2b-0`, which is no rank.
fn rank_id_is_a_name() -> bool {
    number("RANK_ID").is_err()
}

fn slurm() -> Result<Option<Claim>> {
    let size = if is_set("SLURM_STEP_NUM_TASKS") { "SLURM_STEP_NUM_TASKS" } else { "SLURM_NTASKS" };
    let slurm = claim("Slurm", "SLURM_PROCID", size)?;
    // Slurm's numbers are not this job's when its tasks are launchers (a lone task may start anything, or
    // each runs torchrun), nor in a batch script or a shell, where no other task runs this program.
    let tasks = slurm.world_size.unwrap_or(1);
    let launchers = tasks == 1 || torchrun_in_each(tasks).is_some();
    let batch_script =
        std::env::var("ENVIRONMENT").is_ok_and(|kind| kind == "BATCH") && !is_set("SLURM_STEP_ID");
    Ok(Some(slurm).filter(|slurm| slurm.rank.is_some() && !launchers && !batch_script && !in_slurm_shell()))
}

pub(crate) fn from_environment() -> Result<Vec<Claim>> {
    let mut claims = vec![claim("torchrun", "RANK", "WORLD_SIZE")?];
    if !rank_id_is_a_name() {
        claims.push(claim("MindSpore or ModelArts", "RANK_ID", mindspore_size())?);
    }
    // In an allocation, Slurm's tasks are the daemons of `mpirun`, one for each machine.
    claims.extend(if let Some(mpi) = mpi() { Some(mpi) } else { slurm()? });
    claims.retain(|claim| claim.rank.or(claim.world_size).is_some());
    Ok(claims)
}

impl Claim {
    /// A warning if the launcher shows more processes than the `world_size` that was found in the environment.
    #[doc(hidden)]
    pub fn unexplained_processes(world_size: u64) -> Option<String> {
        let more = |count: Option<u64>| count.filter(|&count| count > world_size);
        let pmix_rank = first_count(&["PMIX_RANK"]).filter(|_| world_size == 1);
        let sign = if let Some(mpi) = mpi().filter(|mpi| more(mpi.world_size).is_some()) {
            mpi.text()
        } else if let Some(count) = more(first_count(&[mindspore_size()])).filter(|_| rank_id_is_a_name()) {
            format!("{} is {count}, though RANK_ID is not a number", mindspore_size())
        } else {
            // PMIx tells the world size only to a program that links its library.
            format!("PMIX_RANK is {}, though nothing gives the world size", pmix_rank?)
        };
        // A torchrun in each task may well be a job of its own.
        (!is_set("LOCAL_WORLD_SIZE")).then(|| {
            format!(
                "the data is read with a world size of {world_size}, but {sign}, so several processes may get \
                 the same samples. {EXPLICIT}, or join the process group first"
            )
        })
    }

    fn contradicts(&self, other: &Self) -> bool {
        let differ = |ours: Option<u64>, theirs: Option<u64>| ours.zip(theirs).is_some_and(|(a, b)| a != b);
        differ(self.rank, other.rank) || differ(self.world_size, other.world_size)
    }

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
    // MPI often only starts other launchers, or processes that form groups of their own, so it gives way.
    let gives_way =
        |claim: &Claim| claim.source.starts_with(MPI) && claims.iter().any(|other| claim.contradicts(other));
    let claims: &[Claim] = &claims.iter().filter(|claim| !gives_way(claim)).cloned().collect::<Vec<_>>();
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
