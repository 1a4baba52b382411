//! Reads the environment variables of torchrun, MindSpore, ModelArts, MPI and Slurm.

use feedline_core::{ErrorKind, Result, option};

use super::report::RankReport;

/// The `source` of an MPI launcher's report begins with this.
pub(super) const MPI: &str = "MPI's launcher";
/// Open MPI, MVAPICH, and the PMI of MPICH, Intel MPI and others. `srun` can set the last around any of them.
const MPI_VARIABLES: &[(&str, &str)] = &[
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", "PMIX_SIZE"),
];
/// The step in which `salloc` runs its shell.
const SLURM_INTERACTIVE_STEP: u64 = 0xffff_fffa;

/// The whole number in the variable `name`, if it is set.
fn number(name: &str) -> Result<Option<u64>> {
    let text = std::env::var(name).ok().filter(|text| !text.trim().is_empty());
    let parse = |text: String| {
        text.trim().parse().map_err(|_| {
            ErrorKind::Argument.error(format!(
                "{name} is {text:?}, not a whole number. Mend it, or pass {} and {}",
                option("rank"),
                option("world_size")
            ))
        })
    };
    text.map(parse).transpose()
}

fn report(launcher: &str, rank: &str, world_size: &str) -> Result<RankReport> {
    Ok(RankReport {
        source: format!("{launcher} ({rank}, {world_size})"),
        rank: number(rank)?,
        world_size: number(world_size)?,
    })
}

fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some()
}

/// The first of these variables that holds a number above 0.
pub(super) fn first_count(names: &[&str]) -> Option<u64> {
    names.iter().find_map(|name| number(name).ok()?.filter(|&count| count > 0))
}

/// The processes that torchrun started on this machine, if it ran once in each of another launcher's `tasks`.
pub(super) fn torchrun_in_each(tasks: u64) -> Option<u64> {
    first_count(&["LOCAL_WORLD_SIZE"])
        .filter(|&local| local > 1 && first_count(&["WORLD_SIZE"]) == tasks.checked_mul(local))
}

/// What an MPI launcher says, if it started several processes.
pub(super) fn mpi() -> Option<RankReport> {
    MPI_VARIABLES
        .iter()
        .filter_map(|(rank, world_size)| report(MPI, rank, world_size).ok())
        .find(|report| report.rank.is_some() && report.world_size.is_some())
        .filter(|report| report.world_size > Some(1))
}

/// Whether this process was started from a shell that Slurm opened, and so is alone whatever the tasks number.
pub(super) fn in_slurm_shell() -> bool {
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

/// Whether the rank may still be reported. Lightning starts a process with its local rank alone, and joins the process group later.
pub(crate) fn may_be_reported_later() -> bool {
    is_set("LOCAL_RANK")
}

fn mindspore_size() -> &'static str {
    if is_set("RANK_SIZE") || !is_set("MS_WORKER_NUM") { "RANK_SIZE" } else { "MS_WORKER_NUM" }
}

/// ModelArts can set `RANK_ID` to the name of a worker, such as `job1a2b-0`, which is no rank.
fn rank_id_is_a_name() -> bool {
    number("RANK_ID").is_err()
}

fn slurm() -> Result<Option<RankReport>> {
    let size = if is_set("SLURM_STEP_NUM_TASKS") { "SLURM_STEP_NUM_TASKS" } else { "SLURM_NTASKS" };
    let slurm = report("Slurm", "SLURM_PROCID", size)?;
    // Slurm's numbers are not this job's when its tasks are launchers (a lone task may start anything, or
    // each runs torchrun), nor in a batch script or a shell, where no other task runs this program.
    let tasks = slurm.world_size.unwrap_or(1);
    let launchers = tasks == 1 || torchrun_in_each(tasks).is_some();
    let batch_script =
        std::env::var("ENVIRONMENT").is_ok_and(|kind| kind == "BATCH") && !is_set("SLURM_STEP_ID");
    Ok(Some(slurm).filter(|slurm| slurm.rank.is_some() && !launchers && !batch_script && !in_slurm_shell()))
}

/// The reports of the launchers whose variables are set.
pub(super) fn from_environment() -> Result<Vec<RankReport>> {
    let mut reports = vec![report("torchrun", "RANK", "WORLD_SIZE")?];
    if !rank_id_is_a_name() {
        reports.push(report("MindSpore or ModelArts", "RANK_ID", mindspore_size())?);
    }
    // In an allocation, Slurm's tasks are the daemons of `mpirun`, one for each machine.
    reports.extend(if let Some(mpi) = mpi() { Some(mpi) } else { slurm()? });
    reports.retain(|report| report.rank.or(report.world_size).is_some());
    Ok(reports)
}

/// Describes any sign in the environment that the job has more processes than `world_size`.
pub(super) fn sign_of_more_processes(world_size: u64) -> Option<String> {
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
    (!is_set("LOCAL_WORLD_SIZE")).then_some(sign)
}
