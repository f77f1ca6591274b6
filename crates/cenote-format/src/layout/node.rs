//! The copy-on-write tree of fragments, and the manifest objects that hold its nodes.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error as _};

use super::{Extent, Fragment, ObjectName, Record, record::malformed};
use crate::{Result, RowId};

/// The most children of a node.
pub const FANOUT: usize = 64;
/// A fragment with fewer spans and runs of ids is not worth packing.
const LEAST_PACKED: usize = 512;

/// A node of the tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    /// A leaf.
    Fragment(Fragment),
    /// Nodes of one height, in ascending order of their ids.
    Children(Vec<Child>),
}

/// Where a node is.
#[derive(Clone, Debug)]
pub enum Link {
    /// In a manifest object.
    Stored(Extent),
    /// In memory only, until a commit stores it.
    Fresh(Arc<Node>),
    /// Likewise, as its record, which takes far less memory. The extent only names it in a cache.
    Packed(Extent, Bytes),
}

/// A pointer to a node, with enough to find a row by id or position without reading it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Child {
    /// Its lowest id.
    pub first: u64,
    /// Its highest id.
    pub last: u64,
    /// How many rows it has, which is never 0.
    pub rows: u64,
    /// 0 for a fragment.
    pub height: u8,
    /// Where it is.
    pub node: Link,
}

/// All rows of a snapshot. The newest fragment stands apart, so that an append rewrites one node
/// however tall the rest is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    /// The rows before the tail's.
    pub body: Option<Child>,
    /// The last fragment.
    pub tail: Option<Child>,
}

impl Tree {
    /// Its one or two roots, in order.
    pub fn roots(&self) -> impl DoubleEndedIterator<Item = &Child> {
        self.body.iter().chain(&self.tail)
    }

    /// How many rows it has.
    pub fn rows(&self) -> u64 {
        self.roots().map(|root| root.rows).sum()
    }

    /// The same tree with its large fresh fragments packed, under a name that no object has.
    pub fn packed(&self, name: ObjectName) -> Result<Self> {
        let pack = |root: &Option<Child>| root.as_ref().map(|root| root.packed(name)).transpose();
        Ok(Self { body: pack(&self.body)?, tail: pack(&self.tail)? })
    }

    pub(super) fn check(&self) -> Result<()> {
        let tail_is_leaf = self.tail.as_ref().is_none_or(|tail| tail.height == 0);
        if tail_is_leaf {
            check_order(self.roots())
        } else {
            Err(malformed("its tail is no fragment"))
        }
    }
}

impl Child {
    /// A pointer to a new node, which must have a row.
    pub fn fresh(node: Node) -> Self {
        let (ids, rows, height) = node.outline();
        let last = ids.end.saturating_sub(1);
        Self { first: ids.start, last, rows, height, node: Link::Fresh(Arc::new(node)) }
    }

    /// From its lowest id to just past its highest.
    pub fn ids(&self) -> Range<u64> {
        self.first..self.last + 1
    }

    fn packed(&self, name: ObjectName) -> Result<Self> {
        let Link::Fresh(node) = &self.node else { return Ok(self.clone()) };
        Ok(match &**node {
            Node::Children(children) => {
                let children = children.iter().map(|child| child.packed(name));
                Self::fresh(Node::Children(children.collect::<Result<_>>()?))
            }
            Node::Fragment(fragment) if fragment.pieces() < LEAST_PACKED => self.clone(),
            // A commit finds the features that it needs among the nodes that are not packed.
            Node::Fragment(fragment)
                if fragment.codecs().any(|codec| codec.feature().is_some()) =>
            {
                self.clone()
            }
            Node::Fragment(_) => {
                let record = node.to_record()?;
                let extent = Extent::of(&record, name, self.first);
                Self { node: Link::Packed(extent, record.into_boxed_slice().into()), ..*self }
            }
        })
    }

    /// Refuses a node that is not what this pointer says.
    pub fn check(&self, node: &Node) -> Result<()> {
        match node.outline() == (self.ids(), self.rows, self.height) {
            true => Ok(()),
            false => Err(malformed("a node is not what its parent says")),
        }
    }
}

impl Node {
    /// About how many bytes of memory it takes.
    pub fn memory(&self) -> usize {
        match self {
            Self::Children(children) => size_of_val(&children[..]),
            Self::Fragment(fragment) => fragment.memory(),
        }
    }

    fn outline(&self) -> (Range<u64>, u64, u8) {
        match self {
            Self::Fragment(fragment) => (fragment.ids.hull(), fragment.ids.len(), 0),
            Self::Children(children) => match children.first().zip(children.last()) {
                Some((first, last)) => {
                    let rows = children.iter().map(|child| child.rows).sum();
                    (first.first..last.last + 1, rows, first.height + 1)
                }
                None => (0..0, 0, 1),
            },
        }
    }
}

fn check_order<'a>(children: impl Iterator<Item = &'a Child>) -> Result<()> {
    let mut end = 0;
    for child in children {
        let sound = end <= child.first
            && (child.first..RowId::END.0).contains(&child.last)
            && (1..=child.last - child.first + 1).contains(&child.rows)
            && child.height < 32;
        if !sound {
            return Err(malformed("its nodes are out of order"));
        }
        end = child.last + 1;
    }
    Ok(())
}

impl Record for Node {
    const LETTER: u8 = b'N';

    fn check(&self) -> Result<()> {
        match self {
            Self::Children(children)
                if children.iter().all(|child| child.height == children[0].height) =>
            {
                check_order(children.iter())
            }
            Self::Children(_) => Err(malformed("its nodes differ in height")),
            Self::Fragment(fragment) => {
                let hull = fragment.ids.hull();
                let mut spans = fragment.cells.values().flat_map(|spans| spans.as_slice());
                match spans.all(|span| hull.start <= span.ids.start && span.ids.end <= hull.end) {
                    true => Ok(()),
                    false => Err(malformed("a span is outside its fragment")),
                }
            }
        }
    }
}

/// Links are equal if they lead to the very same node.
impl PartialEq for Link {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Stored(a), Self::Stored(b)) | (Self::Packed(a, _), Self::Packed(b, _)) => a == b,
            (Self::Fresh(a), Self::Fresh(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Serialize for Link {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Stored(extent) => extent.serialize(serializer),
            Self::Fresh(_) | Self::Packed(..) => Err(S::Error::custom("a node is not stored yet")),
        }
    }
}

impl<'de> Deserialize<'de> for Link {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Extent::deserialize(deserializer).map(Self::Stored)
    }
}

/// Lays the new records of one commit end to end, as one object.
#[derive(Debug)]
pub struct ManifestBuilder {
    /// The object's name.
    pub name: ObjectName,
    /// Its content so far.
    pub bytes: Vec<u8>,
    /// The nodes in it, but for those that were packed.
    pub nodes: Vec<(Extent, Arc<Node>)>,
}

impl ManifestBuilder {
    /// An empty manifest.
    pub fn new(name: ObjectName) -> Self {
        Self { name, bytes: Vec::new(), nodes: Vec::new() }
    }

    /// Adds one record.
    pub fn add(&mut self, record: &impl Record) -> Result<Extent> {
        Ok(self.add_bytes(&record.to_record()?))
    }

    fn add_bytes(&mut self, record: &[u8]) -> Extent {
        let extent = Extent::of(record, self.name, self.bytes.len() as u64);
        self.bytes.extend_from_slice(record);
        extent
    }

    /// Adds a tree's fresh nodes, and gives the tree as it is stored.
    pub fn add_tree(&mut self, tree: &Tree) -> Result<Tree> {
        let mut add =
            |root: &Option<Child>| root.as_ref().map(|root| self.add_child(root)).transpose();
        Ok(Tree { body: add(&tree.body)?, tail: add(&tree.tail)? })
    }

    fn add_child(&mut self, child: &Child) -> Result<Child> {
        let node = match &child.node {
            Link::Fresh(node) => node,
            Link::Stored(_) => return Ok(child.clone()),
            Link::Packed(_, record) => {
                return Ok(Child { node: Link::Stored(self.add_bytes(record)), ..*child });
            }
        };
        let node = match &**node {
            Node::Fragment(_) => node.clone(),
            Node::Children(children) => {
                let children = children.iter().map(|child| self.add_child(child));
                Arc::new(Node::Children(children.collect::<Result<_>>()?))
            }
        };
        let extent = self.add(&*node)?;
        self.nodes.push((extent, node));
        Ok(Child { node: Link::Stored(extent), ..child.clone() })
    }
}
