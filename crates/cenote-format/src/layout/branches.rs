//! The table of branches that a log keeps once they are too many to repeat in every entry.

use serde::{Deserialize, Serialize};

use super::Refs;

/// The reader feature of a log that has such a table.
pub const BRANCH_TABLE: &str = "branch_table";
/// The digits of a name's hash.
const DEPTH: usize = 8;
/// A node with more heads is split.
const MAX_HEADS: usize = 16;

/// A node of the table, which is a trie on the hexadecimal digits of a hash of the names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BranchNode {
    /// All branches whose hash starts with the node's digits.
    Heads(Refs),
    /// For each next digit, the slot of the entry that holds that node, if there is one.
    Children(Box<[Option<u64>; 16]>),
}

impl BranchNode {
    /// The nodes, by their digits, that hold some heads under `digits` in the entry of a slot.
    pub fn holding(digits: &str, heads: Refs, slot: u64) -> Vec<(String, Self)> {
        if heads.len() <= MAX_HEADS || digits.len() == DEPTH {
            return vec![(digits.to_owned(), Self::Heads(heads))];
        }
        let mut groups: [Refs; 16] = Default::default();
        for (branch, head) in heads {
            groups[Self::digit_of(&branch, digits.len())].insert(branch, head);
        }
        let children = groups.each_ref().map(|group| (!group.is_empty()).then_some(slot));
        let mut nodes = vec![(digits.to_owned(), Self::Children(Box::new(children)))];
        for (digit, group) in groups.into_iter().enumerate().filter(|(_, group)| !group.is_empty())
        {
            nodes.extend(Self::holding(&format!("{digits}{digit:x}"), group, slot));
        }
        nodes
    }

    /// The child that leads to a branch from a node with so many digits.
    pub fn digit_of(branch: &str, depth: usize) -> usize {
        (crc32fast::hash(branch.as_bytes()) >> (4 * (DEPTH - 1 - depth))) as usize % 16
    }

    /// Whether it can stand at these digits in the entry of a slot.
    pub(super) fn fits(&self, digits: &str, slot: u64) -> bool {
        match self {
            Self::Heads(_) => digits.len() <= DEPTH,
            Self::Children(children) => {
                digits.len() < DEPTH && children.iter().flatten().all(|child| *child <= slot)
            }
        }
    }
}
