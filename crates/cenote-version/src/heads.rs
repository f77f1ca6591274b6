//! Finding and moving the heads of branches, in an entry itself or in its table.
//!
//! An entry holds only the table's nodes that it changes, so its size does not grow with the
//! branches that it leaves where they are. `main` stays outside, so that opening reads no more.

use cenote_dataset::engine::concurrently;
use cenote_format::{
    Error, Result,
    layout::{BRANCH_TABLE, BranchNode, CommitId, Entry, Refs},
};

use crate::{dataset::MAIN, log::Log};

/// Up to this many branches, each entry lists them all.
const MAX_LISTED: usize = 32;

impl Log {
    /// The head of a branch in a state, if there is such a branch.
    pub(crate) async fn head_id(&self, state: &Entry, branch: &str) -> Result<Option<CommitId>> {
        let (mut next, mut digits) =
            (state.branches_slot.filter(|_| branch != MAIN), String::new());
        if next.is_none() {
            return Ok(state.branches.get(branch).copied());
        }
        while let Some(slot) = next {
            match self.branch_node(state, slot, &digits).await? {
                BranchNode::Heads(heads) => return Ok(heads.get(branch).copied()),
                BranchNode::Children(children) => {
                    let digit = BranchNode::digit_of(branch, digits.len());
                    (next, digits) = (children[digit], format!("{digits}{digit:x}"));
                }
            }
        }
        Ok(None)
    }

    /// The head of every branch in a state.
    pub(crate) async fn branches(&self, state: &Entry) -> Result<Refs> {
        let mut all = state.branches.clone();
        let mut level: Vec<_> =
            state.branches_slot.iter().map(|&slot| (slot, String::new())).collect();
        while !level.is_empty() {
            let reads = level.iter().map(|(slot, digits)| self.branch_node(state, *slot, digits));
            let nodes = concurrently(reads.collect()).await?;
            for ((_, digits), node) in std::mem::take(&mut level).into_iter().zip(nodes) {
                match node {
                    BranchNode::Heads(heads) => all.extend(heads),
                    BranchNode::Children(children) => {
                        let child = |(digit, slot): (usize, Option<u64>)| {
                            Some((slot?, format!("{digits}{digit:x}")))
                        };
                        level.extend(children.iter().copied().enumerate().filter_map(child));
                    }
                }
            }
        }
        Ok(all)
    }

    /// Moves, adds or with `None` deletes a branch in a draft.
    pub(crate) async fn set_head(
        &self,
        draft: &mut Entry,
        branch: &str,
        head: Option<CommitId>,
    ) -> Result<()> {
        let set = |heads: &mut Refs| match head {
            Some(head) => _ = heads.insert(branch.to_owned(), head),
            None => _ = heads.remove(branch),
        };
        let (mut next, mut digits) =
            (draft.branches_slot.filter(|_| branch != MAIN), String::new());
        let mut heads = Refs::new();
        if next.is_none() {
            set(&mut draft.branches);
            if draft.branches.len() <= MAX_LISTED {
                return Ok(());
            }
            heads.extend(draft.branches.extract_if(.., |name, _| name != MAIN));
            draft.reader_features.push(BRANCH_TABLE.to_owned());
        } else {
            while let Some(slot) = next.take() {
                match self.branch_node(draft, slot, &digits).await? {
                    BranchNode::Heads(found) => heads = found,
                    BranchNode::Children(mut children) => {
                        let digit = BranchNode::digit_of(branch, digits.len());
                        next = children[digit].replace(draft.slot);
                        draft.branch_nodes.insert(digits.clone(), BranchNode::Children(children));
                        digits = format!("{digits}{digit:x}");
                    }
                }
            }
            set(&mut heads);
        }
        draft.branch_nodes.extend(BranchNode::holding(&digits, heads, draft.slot));
        draft.branches_slot = Some(draft.slot);
        Ok(())
    }

    /// `state` may be a draft, whose own nodes are in no stored entry.
    async fn branch_node(&self, state: &Entry, slot: u64, digits: &str) -> Result<BranchNode> {
        let stored = if slot == state.slot { None } else { Some(self.entry(slot).await?) };
        let node = stored.as_deref().unwrap_or(state).branch_nodes.get(digits).cloned();
        let missing = || Error::corrupt("it lacks a part of the table of branches");
        node.ok_or_else(|| self.storage.blame(Entry::path(slot), missing()))
    }
}
