//! Checking that the log is whole, and that each entry follows from those before it.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
};

use cenote_dataset::engine::concurrently;
use cenote_format::{Error, Result, layout::Entry};

use crate::{
    Damage,
    log::{ENTRIES_AT_ONCE, Log},
    place::no_dataset,
    reach::note_damage,
};

impl Log {
    /// Reads every entry. Gives their count, and those with a live commit, oldest first.
    pub(super) async fn check_entries(
        &self,
        damage: &mut Vec<Damage>,
    ) -> Result<(u64, Vec<Arc<Entry>>)> {
        let mut slots: BTreeSet<u64> = self.hint().await?.into_iter().collect();
        match self.store().list(Entry::FOLDER).await {
            Ok(objects) => {
                slots.extend(objects.iter().filter_map(|object| Entry::slot_of(&object.path)))
            }
            // A web server cannot be listed.
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                while let Some(higher) = self.probe_above(slots.last().copied()).await? {
                    slots.insert(higher);
                }
                let last = slots.last().copied().unwrap_or(0);
                for start in (0..last).step_by(ENTRIES_AT_ONCE as usize) {
                    // The hint may name a slot far beyond the log.
                    if start > 0 && matches!(self.probe(start).await, Ok(None)) {
                        break;
                    }
                    slots.extend(start..last.min(start + ENTRIES_AT_ONCE));
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => {}
            Err(error) => return Err(error.into()),
        }
        if slots.is_empty() {
            return Err(no_dataset(self.store()));
        }
        let reads: Vec<_> =
            slots.iter().map(|&slot| async move { Ok(self.entry(slot).await) }).collect();
        let mut listed = slots.iter().copied().zip(concurrently(reads).await?).peekable();
        let (mut entries, mut slot) = (Vec::new(), 0);
        while listed.peek().is_some() {
            // A listing may miss an entry that is being added. Of a real gap, the start is reported.
            let (read, next) = match listed.next_if(|(listed, _)| *listed == slot) {
                Some((_, read)) => (read, slot + 1),
                None => match self.probe(slot).await.transpose() {
                    Some(read) => (read, slot + 1),
                    None => {
                        (Err(self.missing(slot)), listed.peek().map_or(slot + 1, |next| next.0))
                    }
                },
            };
            entries.extend(note_damage(damage, Entry::path(slot), read)?);
            slot = next;
        }
        damage.extend(self.usurpers(&entries));
        let count = entries.len() as u64;
        let Some(state) = entries.last().cloned() else { return Ok((count, Vec::new())) };
        // If the entry that lists them is damaged, that is reported above.
        let kept = self.kept(&state).await.unwrap_or_default();
        entries.retain(|entry| {
            entry
                .commit
                .as_ref()
                .is_some_and(|commit| entry.slot >= state.horizon || kept.contains(&commit.id))
        });
        Ok((count, entries))
    }

    /// The entries that are not the ones that later entries were built on. A writer that takes a
    /// hole for the end of the log leaves one, whose change no later commit has.
    fn usurpers(&self, entries: &[Arc<Entry>]) -> Vec<Damage> {
        let commit_in = |at: usize| entries[at].commit.as_ref().map(|commit| commit.id);
        // Each with the slot of a later entry that gives it away.
        let mut found = BTreeMap::new();
        for (at, entry) in entries.iter().enumerate() {
            let parents = entry.commit.iter().flat_map(|commit| &commit.parents);
            for &id in parents.chain(entry.heads().map(|(_, id)| id)).chain(entry.tags.values()) {
                if let Ok(holder) = entries.binary_search_by_key(&id.slot(), |entry| entry.slot)
                    && commit_in(holder) != Some(id)
                {
                    found.entry(holder).or_insert(entry.slot);
                }
            }
            // Nothing names a lost entry that made no commit, but times rise along the log.
            if let Some(next) = entries.get(at + 1)
                && next.slot == entry.slot + 1
                && next.time <= entry.time
            {
                found.entry(at).or_insert(next.slot);
            }
        }
        let damage = |(at, later): (usize, u64)| {
            let rescue = commit_in(at).map(|id| format!(", which `--at {id}` reads"));
            let cause = Error::corrupt(format!(
                "entry {later} was built on another entry in this slot, so no later commit has \
                 this one's change{}; save those rows with `cenote materialize`, replace this \
                 file with the original from a copy, and make that change again",
                rescue.unwrap_or_default()
            ));
            let object = Entry::path(entries[at].slot);
            Damage { error: self.storage.blame(&object, cause), object }
        };
        found.into_iter().map(damage).collect()
    }
}
