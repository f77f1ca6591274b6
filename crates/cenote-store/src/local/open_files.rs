//! Files kept open for ranged reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use quick_cache::Equivalent;
use quick_cache::sync::Cache;

use super::read::OpenFile;
use crate::process::{PerProcess, descriptor_share};

const MAX_OPEN: usize = 4096;

/// One store's part of a cache that all share, since the limit on descriptors is the process's.
pub(super) struct OpenFiles {
    store: u64,
    used: AtomicBool,
}

#[derive(Hash)]
struct Key<'a>(u64, &'a str);

impl Equivalent<(u64, String)> for Key<'_> {
    fn equivalent(&self, key: &(u64, String)) -> bool {
        self.0 == key.0 && self.1 == key.1
    }
}

fn cache() -> &'static Cache<(u64, String), Arc<OpenFile>> {
    static CACHE: PerProcess<Cache<(u64, String), Arc<OpenFile>>> = PerProcess::new();
    CACHE.get_or_init(|| Cache::new(descriptor_share().min(MAX_OPEN)))
}

impl OpenFiles {
    pub(super) fn new() -> Self {
        static STORES: AtomicU64 = AtomicU64::new(0);
        Self { store: STORES.fetch_add(1, Relaxed), used: AtomicBool::new(false) }
    }

    pub(super) fn get(&self, path: &str) -> Option<Arc<OpenFile>> {
        cache().get(&Key(self.store, path))
    }

    pub(super) fn keep(&self, path: &str, file: OpenFile) -> Arc<OpenFile> {
        let file = Arc::new(file);
        self.used.store(true, Relaxed);
        cache().insert((self.store, path.to_owned()), file.clone());
        file
    }

    pub(super) fn forget(&self, path: &str) {
        cache().remove(&Key(self.store, path));
    }
}

impl Drop for OpenFiles {
    fn drop(&mut self) {
        if *self.used.get_mut() {
            cache().retain(|(store, _), _| *store != self.store);
        }
    }
}
