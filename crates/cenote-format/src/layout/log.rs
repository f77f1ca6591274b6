//! The entries of the log, and the commits in them.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{
    BRANCH_TABLE, BranchNode, Extent, ManifestBuilder, Node, Provenance, Record, Tree, Views,
    record::{self, malformed},
};
use crate::{
    Codec, Column, Error, Result, RowId, Schema,
    form::{CODEC_PNM, CODEC_TIFF_STRAIGHT, is_default},
};

/// The features that this build has, beyond format version 1.
const FEATURES: &[&str] = &[BRANCH_TABLE, CODEC_PNM, CODEC_TIFF_STRAIGHT];

/// Multiplying by an odd number scrambles slots reversibly.
const SCRAMBLE: (u32, u32) = (0x9e37_79b1, 0x0e8b_2f51);
const _: () = assert!(SCRAMBLE.0.wrapping_mul(SCRAMBLE.1) == 1);

/// The name of a commit: 32 hexadecimal digits.
// The first 8 encode its slot in the log, so a commit is found from a prefix with no search. They
// are masked by the last 8, which a dataset's commits share, so that datasets do not share prefixes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct CommitId(u128);

impl CommitId {
    /// The id of the commit in a slot. `peer` is any other commit of the dataset.
    #[doc(hidden)]
    pub fn new(slot: u32, peer: Option<Self>, random: u128) -> Self {
        let mask = peer.map_or(random, |peer| peer.0) as u32;
        let start = slot.wrapping_mul(SCRAMBLE.0) ^ mask;
        Self(u128::from(start) << 96 | random >> 64 << 32 | u128::from(mask))
    }

    /// Its slot in the log. A commit's slot is above those of its ancestors.
    #[doc(hidden)]
    pub fn slot(self) -> u64 {
        ((self.0 >> 96) as u32 ^ self.0 as u32).wrapping_mul(SCRAMBLE.1).into()
    }

    /// The slots up to `newest` in which this commit's dataset may have one that starts with these
    /// hexadecimal digits.
    #[doc(hidden)]
    pub fn slots_for(self, prefix: &str, newest: u64) -> Vec<u64> {
        let digits = prefix.len().min(8);
        let Some(wanted) =
            prefix.get(..digits).and_then(|head| u128::from_str_radix(head, 16).ok())
        else {
            return Vec::new();
        };
        let only = Self(wanted << 96 | u128::from(self.0 as u32)).slot();
        let start = |slot: u64| Self::new(slot as u32, Some(self), 0).0 >> (128 - 4 * digits);
        let candidates = if digits == 8 { only..=only.min(newest) } else { 0..=newest };
        candidates.filter(|slot| start(*slot) == wanted).collect()
    }

    /// Its first 12 digits, which are enough to tell it from any other commit.
    pub fn short(self) -> String {
        format!("{:012x}", self.0 >> 80)
    }
}

/// Commits are ordered as the log has them.
impl Ord for CommitId {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        (self.slot(), self.0).cmp(&(other.slot(), other.0))
    }
}

impl PartialOrd for CommitId {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())
    }
}

impl From<CommitId> for String {
    fn from(id: CommitId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for CommitId {
    type Error = Error;

    fn try_from(digits: String) -> Result<Self> {
        let id = u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32);
        id.map(Self).ok_or_else(|| Error::invalid(format!("{digits:?} is not a whole commit id")))
    }
}

/// One version of a dataset.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitRecord {
    /// Its name.
    pub id: CommitId,
    /// None for the first commit, and two for a merge, with the branch that it is on first.
    pub parents: Vec<CommitId>,
    /// What it did.
    pub message: String,
    /// Who made it.
    pub author: String,
    /// Its schema.
    pub schema: Extent,
    /// Its rows.
    pub tree: Tree,
}

/// Commits by name.
pub type Refs = BTreeMap<String, CommitId>;

/// One operation, and the state of the dataset after it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    /// Its place in the log.
    pub slot: u64,
    /// A random number by which its writer knows it.
    pub transaction: (u64, u64),
    /// Microseconds since 1970 by its writer's clock, made to rise from each entry to the next.
    pub time: i64,
    /// Features that a build must have to read the dataset.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reader_features: Vec<String>,
    /// Features that a build must have to change it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writer_features: Vec<String>,
    /// The head of each branch, or with a `branches_slot` of `main` alone.
    pub branches: Refs,
    /// The slot of the entry that holds the root of the table of all other branches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub branches_slot: Option<u64>,
    /// The nodes of that table which it changes, by their digits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub branch_nodes: BTreeMap<String, BranchNode>,
    /// The id of the next new row.
    pub next_id: u64,
    /// No commit may add an object whose epoch is below this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub floor: u64,
    /// Commits in slots below this have expired, except the kept ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub horizon: u64,
    /// The slot of the entry that holds the current `tags`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags_slot: Option<u64>,
    /// The slot of the entry that holds the current `views`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub views_slot: Option<u64>,
    /// The slot of the entry that holds the current `kept`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept_slot: Option<u64>,
    /// The commit that it makes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<CommitRecord>,
    /// Where that commit's data came from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provenance: Provenance,
    /// The ids of the staged parts that went into that commit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub staged: Vec<u64>,
    /// All tags, if it changes them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Refs,
    /// All saved views, if it changes them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub views: Views,
    /// All commits below the horizon that have not expired, if it changes them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: Vec<CommitId>,
}

impl Entry {
    /// Adds the reader features of the codecs in a commit's schema and new nodes, so that a build
    /// without one asks to be upgraded, and does not take the dataset for damaged.
    pub fn require_codecs(&mut self, schema: &Schema, manifest: &ManifestBuilder) {
        let mut require = |codec: Codec| {
            if let Some(feature) = codec.feature()
                && !self.reader_features.iter().any(|listed| listed == feature)
            {
                self.reader_features.push(feature.to_owned());
            }
        };
        schema.columns().iter().filter_map(Column::codec).for_each(&mut require);
        for (_, node) in &manifest.nodes {
            let Node::Fragment(fragment) = &**node else { continue };
            fragment.codecs().for_each(&mut require);
        }
    }

    /// The folder of all entries.
    pub const FOLDER: &str = "log";

    /// The path of the entry in a slot.
    pub fn path(slot: u64) -> String {
        format!("{}/{slot:010}.entry", Self::FOLDER)
    }

    /// The slot of the entry at a path, if it is an entry's.
    pub fn slot_of(path: &str) -> Option<u64> {
        let digits = path.strip_prefix(Self::FOLDER)?.strip_prefix('/')?.strip_suffix(".entry")?;
        digits.parse().ok().filter(|slot| Self::path(*slot) == path)
    }

    /// Parses the entry of a slot, unless it needs a newer build.
    pub fn read(slot: u64, bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Features {
            #[serde(default)]
            reader_features: Vec<String>,
        }
        let entry = Self::from_record(bytes).or_else(|error| {
            // A feature may change the rest of the entry in any way.
            require(&record::open::<Features>(Self::LETTER, bytes)?.reader_features, "read")?;
            Err(error)
        })?;
        require(&entry.reader_features, "read")?;
        if entry.slot == slot { Ok(entry) } else { Err(malformed("it belongs in another slot")) }
    }

    /// The heads that it holds itself. Those of its table's other nodes are in earlier entries.
    pub fn heads(&self) -> impl Iterator<Item = (&String, &CommitId)> {
        let in_table = self.branch_nodes.values().filter_map(|node| match node {
            BranchNode::Heads(heads) => Some(heads),
            BranchNode::Children(_) => None,
        });
        self.branches.iter().chain(in_table.flatten())
    }

    /// The start of the entry after this one: the same state, and no operation.
    pub fn successor(&self) -> Result<Self> {
        require(&self.writer_features, "change")?;
        Ok(Self {
            slot: self.slot + 1,
            reader_features: self.reader_features.clone(),
            writer_features: self.writer_features.clone(),
            branches: self.branches.clone(),
            branch_nodes: BTreeMap::new(),
            commit: None,
            provenance: Provenance::default(),
            staged: Vec::new(),
            tags: Refs::new(),
            views: Views::new(),
            kept: Vec::new(),
            ..*self
        })
    }
}

fn require(features: &[String], verb: &str) -> Result<()> {
    match features.iter().find(|feature| !FEATURES.contains(&feature.as_str())) {
        Some(feature) => Err(Error::unsupported(format!(
            "the dataset uses the feature {feature:?}, so this build cannot {verb} it: upgrade Cenote"
        ))),
        None => Ok(()),
    }
}

impl Record for Entry {
    const LETTER: u8 = b'E';

    fn check(&self) -> Result<()> {
        let commits = self.heads().map(|(_, id)| id).chain(self.tags.values()).chain(&self.kept);
        let mut slots = (commits.map(|id| id.slot()))
            .chain([self.floor, self.horizon])
            .chain(self.branches_slot)
            .chain(self.tags_slot)
            .chain(self.views_slot)
            .chain(self.kept_slot);
        // Parents come earlier, so a walk through history ends.
        let sound_commit = |commit: &CommitRecord| {
            commit.id.slot() == self.slot
                && commit.parents.iter().all(|parent| parent.slot() < self.slot)
        };
        let sound = self.slot < u32::MAX.into()
            && self.next_id <= RowId::PROVISIONAL.0
            && slots.all(|slot| slot <= self.slot)
            && self.branch_nodes.iter().all(|(digits, node)| node.fits(digits, self.slot))
            && self.views.values().all(|view| view.fits(self.slot))
            && self.commit.iter().all(sound_commit);
        if !sound {
            return Err(malformed("it refers to what comes after it"));
        }
        self.commit.iter().try_for_each(|commit| commit.tree.check())
    }
}

/// A slot that exists, from which the newest is searched. It is the only mutable object.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Hint {
    /// The slot.
    pub slot: u64,
}

impl Hint {
    /// Its path.
    pub const PATH: &str = "log/hint";
}

impl Record for Hint {
    const LETTER: u8 = b'H';
}
