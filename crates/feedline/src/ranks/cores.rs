//! Divides a machine's cores between the ranks that run on it.

use super::launchers::{first_count, in_slurm_shell, mpi, torchrun_in_each};

const MPI_LOCAL_SIZES: &[&str] =
    &["OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PMI_LOCAL_SIZE"];

/// The cores that this process's affinity and cgroup allow, divided by the number of ranks on the machine.
pub fn share_of_cores() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let (mpi_size, mpi_local) = (mpi().and_then(|report| report.world_size), first_count(MPI_LOCAL_SIZES));
    let nested =
        mpi_size.and_then(torchrun_in_each).zip(mpi_local).map(|(each, all)| each.saturating_mul(all));
    let stated = nested.or(first_count(&["LOCAL_WORLD_SIZE", "PJRT_LOCAL_PROCESS_COUNT"])).or(mpi_local);
    // MindSpore's launchers tell only the total. ModelArts adds the machines, and a machine has eight devices at most.
    let machines = |ranks: u64| first_count(&["MA_NUM_HOSTS", "VC_WORKER_NUM"]).unwrap_or(ranks.div_ceil(8));
    let neighbours = stated.or_else(|| {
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
