//! How far reading and decoding may run ahead of the consumer, in bytes and in steps.

use std::ops::Range;

/// One batch to hand over, and two so that no worker idles at the boundary between them.
const MIN_DECODE_AHEAD: u64 = 3;
const MIN_READ_AHEAD: u64 = 8;
/// Enough reads in flight to hide a bucket's latency from thousands of rows a second.
const READ_AHEAD_ROWS: u64 = 1024;
/// A gathered step takes little longer than waking a thread does.
const MIN_GATHER_AHEAD: u64 = 6;

const DEFAULT_MEMORY: u64 = 128 << 20;
/// For each row of a batch: three steps of photos, both read and decoded, with room to spare.
const DEFAULT_MEMORY_A_ROW: u64 = 2 << 20;
/// Twice the largest window that a shuffle of blocks chooses, so that blocks are read whole.
const DEFAULT_MEMORY_A_LANE: u64 = 8 << 20;
const MAX_DEFAULT_MEMORY: u64 = 2 << 30;
/// With the few batches of small rows that are ahead, a process stays within about 500 MB.
const DEFAULT_CACHE: u64 = 400 << 20;

/// The bytes that a loader may hold.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Memory {
    /// For everything.
    Given(u64),
    /// For everything but the cache of small rows.
    Default(u64),
}

impl Memory {
    pub(crate) fn new(given: Option<u64>, batch_size: u64, shuffles_blocks: bool) -> Self {
        let row = if shuffles_blocks { DEFAULT_MEMORY_A_LANE } else { DEFAULT_MEMORY_A_ROW };
        let default = batch_size.saturating_mul(row).clamp(DEFAULT_MEMORY, MAX_DEFAULT_MEMORY);
        given.map_or(Self::Default(default), Self::Given)
    }

    pub(crate) fn for_cache(self) -> u64 {
        match self {
            Self::Given(bytes) => bytes - (bytes / 4).min(DEFAULT_MEMORY),
            Self::Default(_) => DEFAULT_CACHE,
        }
    }

    /// What is left for prefetch when the cache holds so much.
    pub(crate) fn beside_cache(self, cached: u64) -> u64 {
        match self {
            Self::Given(bytes) => bytes.saturating_sub(cached),
            Self::Default(bytes) => bytes,
        }
    }
}

/// The step that the consumer needs next is always admitted, which rules out deadlock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    limit: u64,
    decode_ahead: u64,
    read_ahead: u64,
    /// The first step, if reading starts slowly to leave the cores to its batch.
    pub(crate) slow_start: Option<u64>,
    /// The step that the consumer takes next.
    pub(crate) next: u64,
    /// The first step whose reads have not begun.
    pub(crate) unrequested: u64,
    /// The step whose cells the reader waits for.
    pub(crate) awaited: u64,
    cached: u64,
    pub(crate) undecoded: u64,
    pub(crate) decoded: u64,
    /// The most that those three have been together.
    pub(crate) peak: u64,
}

impl Budget {
    pub(crate) fn new(limit: u64, threads: u64, batch_size: u64, first: u64) -> Self {
        let decode_ahead = (4 * threads).div_ceil(batch_size).max(MIN_DECODE_AHEAD);
        let read_ahead = READ_AHEAD_ROWS.div_ceil(batch_size).max(MIN_READ_AHEAD);
        let read_ahead = read_ahead.max(2 * decode_ahead);
        Self {
            limit,
            decode_ahead,
            read_ahead,
            slow_start: Some(first),
            next: first,
            unrequested: first,
            awaited: first,
            cached: 0,
            undecoded: 0,
            decoded: 0,
            peak: 0,
        }
    }

    pub(crate) fn take(&mut self, undecoded: u64, decoded: u64) {
        self.undecoded = self.undecoded.saturating_add(undecoded);
        self.decoded = self.decoded.saturating_add(decoded);
        let held = self.undecoded.saturating_add(self.decoded).saturating_add(self.cached);
        self.peak = self.peak.max(held);
    }

    pub(crate) fn make_room_for_cache(&mut self, memory: Memory, cached: u64) {
        if cached > 0 {
            self.limit = memory.beside_cache(cached);
            self.cached = cached;
            self.decode_ahead = self.decode_ahead.max(MIN_GATHER_AHEAD);
            self.read_ahead = self.read_ahead.max(2 * self.decode_ahead);
        }
    }

    /// Whether computing some cells may start. It leaves half of the budget to the batches.
    pub(crate) fn admits_compute(&self, step: u64, bytes: u64) -> bool {
        let is_needed = self.unrequested <= self.next && step <= self.awaited;
        is_needed || self.has_room_to_read(bytes, self.limit / 2)
    }

    /// The bytes left for reads when steps have these sizes. Were reads to take more, decoding
    /// would be down to one batch at a time.
    pub(crate) fn read_share(&self, undecoded: u64, decoded: u64) -> u64 {
        let steps = self.limit / undecoded.saturating_add(decoded).max(1);
        self.limit - steps.min(self.decode_ahead) * decoded
    }

    /// Whether a step's reads may start, room permitting.
    pub(crate) fn is_readable(&self, step: u64) -> bool {
        let ramp = self.slow_start.map_or(u64::MAX, |first| 2 + 2 * (self.next - first));
        step < self.next + self.read_ahead.min(ramp)
    }

    pub(crate) fn has_room_to_read(&self, bytes: u64, share: u64) -> bool {
        self.undecoded.saturating_add(bytes) <= share.min(self.limit.saturating_sub(self.decoded))
    }

    /// The steps that may be decoded, room permitting.
    pub(crate) fn decodable(&self) -> Range<u64> {
        self.next..self.next + self.decode_ahead
    }

    pub(crate) fn admits_decode(&self, step: u64, bytes: u64) -> bool {
        let held = self.undecoded.saturating_add(self.decoded);
        step == self.next || held.saturating_add(bytes) <= self.limit
    }
}
