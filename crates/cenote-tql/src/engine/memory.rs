//! The memory that sorts, joins and groups may hold before they spill to temporary files.

use std::{fs, path::Path, sync::Arc};

use cenote_format::Result;
use datafusion::{
    config::ConfigOptions,
    execution::{
        memory_pool::MemoryLimit,
        runtime_env::{RuntimeEnv, RuntimeEnvBuilder},
    },
};

use super::pool::Pool;
use crate::error::Plainly;

/// Each partition needs this much to merge its spilled runs, so a small limit has few partitions.
pub(super) const LEAST: u64 = 16 << 20;
/// The default where the machine does not tell its memory.
const FALLBACK: u64 = 4 << 30;
/// Spilled runs that one sort merges at once, each of which is an open file.
const FAN_IN: usize = 32;

/// Half of the machine's memory, or of the least that a control group above this process allows.
pub(super) fn default_limit() -> u64 {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let installed = read("/proc/meminfo".as_ref()).lines().find_map(|line| {
        let kibibytes = line.strip_prefix("MemTotal:")?.trim().strip_suffix("kB")?;
        Some(kibibytes.trim().parse::<u64>().ok()? << 10)
    });
    let mut allowed = Vec::new();
    for line in read("/proc/self/cgroup".as_ref()).lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        let limits = groups.map(|group| read(&Path::new(root).join(group).join(file)));
        allowed.extend(limits.filter_map(|limit| limit.trim().parse::<u64>().ok()));
    }
    installed.into_iter().chain(allowed).min().map_or(FALLBACK, |bytes| bytes / 2).max(LEAST)
}

/// Fits the partitions and batches to a limit, and gives the pool that enforces it.
pub(super) fn limited(options: &mut ConfigOptions, limit: usize) -> Result<Arc<RuntimeEnv>> {
    let execution = &mut options.execution;
    execution.target_partitions = execution.target_partitions.min(limit / LEAST as usize).max(1);
    let share = limit / execution.target_partitions;
    execution.sort_spill_reservation_bytes = execution.sort_spill_reservation_bytes.min(share / 16);
    // A merge holds two batches of each run, and counts them in rows however wide those are.
    let rows = (share >> 16).clamp(256, 8192);
    options.set("datafusion.execution.batch_size", &rows.to_string()).plainly()?;
    RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(Pool::new(limit)))
        .with_max_spill_merge_fan_in(FAN_IN)
        .with_max_temp_directory_size(u64::MAX)
        .build_arc()
        .plainly()
}

/// The bytes of a batch that a sort can take in under this runtime's limit, if they are below `most`.
pub(crate) fn batch_bytes(runtime: &RuntimeEnv, options: &ConfigOptions, most: u64) -> u64 {
    match runtime.memory_pool.memory_limit() {
        MemoryLimit::Finite(limit) => {
            most.min((limit / options.execution.target_partitions.max(1) / 64).max(1) as u64)
        }
        _ => most,
    }
}
