//! State that a forked child must not share with its parent.

use std::{
    fmt,
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

/// The id of this process. Asking the system each time took 6% of a random read.
#[allow(unsafe_code)]
fn process_id() -> u32 {
    static KNOWN: AtomicU32 = AtomicU32::new(0);
    extern "C" fn forget() {
        KNOWN.store(0, Relaxed);
    }
    match KNOWN.load(Relaxed) {
        0 => {
            let id = std::process::id();
            // SAFETY: `forget` only stores to an atomic, which a forked child may do.
            if unsafe { libc::pthread_atfork(None, None, Some(forget)) } == 0 {
                KNOWN.store(id, Relaxed);
            }
            id
        }
        id => id,
    }
}

/// A value made on first use in each process.
///
/// A forked child, such as a PyTorch worker, inherits memory but no threads, so its parent's
/// runtime, connections and locks are useless there. The child adds its own value to the chain.
pub struct PerProcess<T>(OnceLock<Box<Link<T>>>);

struct Link<T> {
    process: u32,
    value: T,
    child: PerProcess<T>,
}

impl<T> PerProcess<T> {
    /// One with no value yet.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// This process's value.
    pub fn get_or_init(&self, make: impl Fn() -> T) -> &T {
        self.of_process(process_id(), make)
    }

    fn of_process(&self, process: u32, make: impl Fn() -> T) -> &T {
        let link =
            self.0.get_or_init(|| Box::new(Link { process, value: make(), child: Self::new() }));
        if link.process == process { &link.value } else { link.child.of_process(process, make) }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        // Another thread may have been changing a parent's value at the fork.
        if let Some(link) = self.0.take().filter(|link| link.process != process_id()) {
            std::mem::forget(link.value);
        }
    }
}

impl<T> fmt::Debug for PerProcess<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PerProcess")
    }
}

/// How many descriptors one user of them may hold: a quarter of the process's limit.
pub(crate) fn descriptor_share() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    usize::try_from(limit.unwrap_or(u64::MAX) / 4).unwrap_or(usize::MAX).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_process_makes_its_own_value_once() {
        let value = PerProcess::new();
        assert_eq!(*value.of_process(1, || "parent"), "parent");
        assert_eq!(*value.of_process(2, || "child"), "child");
        assert_eq!(*value.of_process(2, || "again"), "child");
    }

    #[test]
    fn a_process_drops_only_its_own_value() {
        let (parent, own) = (std::rc::Rc::new(()), std::rc::Rc::new(()));
        let value = PerProcess::new();
        value.of_process(0, || parent.clone());
        value.get_or_init(|| own.clone());
        drop(value);
        assert_eq!([&parent, &own].map(std::rc::Rc::strong_count), [2, 1]);
    }
}
