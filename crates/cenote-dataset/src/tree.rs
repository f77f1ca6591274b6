//! Searching, comparing and changing the tree of fragments.

use std::{collections::HashMap, ops::Range, sync::Arc};

use cenote_format::{
    IdSet, Result, RowId,
    layout::{Child, Extent, FANOUT, Fragment, Link, Node, Patch, Tree},
};
use futures::{FutureExt, future::BoxFuture};

use crate::storage::{Storage, concurrently};

/// Enough fragments to keep the requests to a bucket busy.
const WINDOWS_AT_ONCE: usize = 4;

/// A fragment of a tree, and the position of its first row.
#[derive(Clone, Debug)]
pub(crate) struct Leaf {
    pub(crate) child: Child,
    node: Arc<Node>,
    pub(crate) position: u64,
}

impl Leaf {
    pub(crate) fn fragment(&self) -> &Fragment {
        match &*self.node {
            Node::Fragment(fragment) => fragment,
            Node::Children(_) => unreachable!("a leaf is made from a fragment alone"),
        }
    }
}

impl Storage {
    async fn nodes<'a>(&self, children: impl Iterator<Item = &'a Child>) -> Result<Vec<Arc<Node>>> {
        concurrently(children.map(|child| self.node(child)).collect()).await
    }

    /// The fragments, in order, under the nodes that `wanted` picks by pointer and first position.
    pub(crate) async fn leaves(
        &self,
        tree: &Tree,
        wanted: impl Fn(&Child, u64) -> bool,
    ) -> Result<Vec<Leaf>> {
        let pick = |children: &[Child], mut position: u64, picked: &mut (Vec<Child>, Vec<u64>)| {
            for child in children {
                if wanted(child, position) {
                    picked.extend([(child.clone(), position)]);
                }
                position += child.rows;
            }
        };
        let (mut level, mut leaves) = (Default::default(), Vec::new());
        pick(&tree.roots().cloned().collect::<Vec<_>>(), 0, &mut level);
        while !level.0.is_empty() {
            let (children, positions) = std::mem::take(&mut level);
            let nodes = self.nodes(children.iter()).await?;
            for ((child, node), position) in children.into_iter().zip(nodes).zip(positions) {
                match &*node {
                    Node::Children(children) => pick(children, position, &mut level),
                    Node::Fragment(_) => leaves.push(Leaf { child, node, position }),
                }
            }
        }
        leaves.sort_by_key(|leaf| leaf.position);
        Ok(leaves)
    }

    /// One fragment, by its pointer.
    pub(crate) async fn leaf(&self, child: &Child, position: u64) -> Result<Leaf> {
        Ok(Leaf { child: child.clone(), node: self.node(child).await?, position })
    }

    /// Visits all fragments in order, and holds only a few hundred at a time.
    pub(crate) async fn each_leaf(&self, tree: &Tree, mut visit: impl FnMut(&Leaf)) -> Result<()> {
        for windows in self.windows(tree).await?.chunks(WINDOWS_AT_ONCE) {
            let ids = windows[0].start..windows[windows.len() - 1].end;
            let wanted = |child: &Child, _| match child.height {
                0 => ids.contains(&child.first),
                _ => child.first < ids.end && ids.start <= child.last,
            };
            self.leaves(tree, wanted).await?.iter().for_each(&mut visit);
        }
        Ok(())
    }

    /// Where each stored node of a tree is.
    pub async fn node_extents(&self, tree: &Tree) -> Result<Vec<Extent>> {
        let mut extents = Vec::new();
        let mut level: Vec<Child> = tree.roots().cloned().collect();
        while !level.is_empty() {
            for child in &level {
                if let Link::Stored(extent) = child.node {
                    extents.push(extent);
                }
            }
            let parents = self.nodes(level.iter().filter(|child| child.height > 0)).await?;
            level.clear();
            for parent in parents {
                if let Node::Children(children) = &*parent {
                    level.extend_from_slice(children);
                }
            }
        }
        Ok(extents)
    }

    /// Ascending ranges that cover all ids, each with about [`FANOUT`] of a tree's fragments.
    pub(crate) async fn windows(&self, tree: &Tree) -> Result<Vec<Range<u64>>> {
        let mut level: Vec<Child> = tree.body.iter().cloned().collect();
        while level.first().is_some_and(|child| child.height > 1) {
            let parents = self.nodes(level.iter()).await?;
            level.clear();
            for parent in parents {
                if let Node::Children(children) = &*parent {
                    level.extend_from_slice(children);
                }
            }
        }
        let ends = level.iter().skip(1).map(|child| child.first).chain([RowId::END.0]);
        let mut start = 0;
        Ok(ends.map(|end| std::mem::replace(&mut start, end)..end).collect())
    }

    /// The fragments that may have one of these ids.
    pub(crate) async fn leaves_with(&self, tree: &Tree, ids: &IdSet) -> Result<Vec<Leaf>> {
        self.leaves(tree, |child, _| ids.overlaps(child.ids())).await
    }

    /// The ranges of ids outside which two trees are the same. Shared nodes are not read.
    pub(crate) async fn unshared(&self, a: &Tree, b: &Tree) -> Result<IdSet> {
        let mut sides = [a, b].map(|tree| tree.roots().cloned().collect::<Vec<_>>());
        loop {
            let mut others: HashMap<u64, Child> =
                sides[1].drain(..).map(|child| (child.first, child)).collect();
            sides[0].retain(|child| {
                others.get(&child.first) != Some(child) || others.remove(&child.first).is_none()
            });
            sides[1].extend(others.into_values());

            let height = sides.iter().flatten().map(|child| child.height).max().unwrap_or(0);
            if height == 0 {
                return Ok(IdSet::from_runs(sides.iter().flatten().map(Child::ids)));
            }
            for side in &mut sides {
                let tallest: Vec<_> = side.extract_if(.., |child| child.height == height).collect();
                for node in self.nodes(tallest.iter()).await? {
                    if let Node::Children(children) = &*node {
                        side.extend_from_slice(children);
                    }
                }
            }
        }
    }

    /// A tree after a change. Its new nodes are in memory only.
    pub(crate) async fn patch_tree(&self, tree: &Tree, patch: &Patch) -> Result<Tree> {
        let body_end = tree.body.as_ref().map(|body| body.last + 1);
        let boundary = body_end.map_or(0, |end| tree.tail.as_ref().map_or(end, |tail| tail.first));
        let high = patch.within(boundary..RowId::END.0);
        let mut leaves = match &tree.tail {
            Some(tail) => self.patch_child(tail, high, Vec::new()).await?,
            None => fresh_leaves(Fragment::default().patched(&high)),
        };
        let tail = leaves.pop();
        let mut level = match &tree.body {
            Some(body) => self.patch_child(body, patch.within(0..boundary), leaves).await?,
            None => leaves,
        };
        while level.len() > 1 {
            level = parents(level);
        }
        Ok(Tree { body: level.pop(), tail })
    }

    /// The nodes, of the same height, that replace `child` after a change and with more fragments
    /// after its own.
    fn patch_child<'a>(
        &'a self,
        child: &'a Child,
        patch: Patch,
        mut more: Vec<Child>,
    ) -> BoxFuture<'a, Result<Vec<Child>>> {
        async move {
            if patch.is_empty() && (more.is_empty() || child.height == 0) {
                return Ok([vec![child.clone()], more].concat());
            }
            match &*self.node(child).await? {
                Node::Fragment(old) => {
                    let new = old.patched(&patch);
                    Ok([if new == *old { vec![child.clone()] } else { fresh_leaves(new) }, more]
                        .concat())
                }
                Node::Children(old) => {
                    let patch_one = |(at, child): (usize, _)| {
                        let start = if at == 0 { 0 } else { old[at].first };
                        let (end, more) = match old.get(at + 1) {
                            Some(next) => (next.first, Vec::new()),
                            None => (RowId::END.0, std::mem::take(&mut more)),
                        };
                        self.patch_child(child, patch.within(start..end), more)
                    };
                    let new = concurrently(old.iter().enumerate().map(patch_one).collect())
                        .await?
                        .concat();
                    Ok(if new == *old { vec![child.clone()] } else { parents(new) })
                }
            }
        }
        .boxed()
    }
}

fn fresh_leaves(fragment: Fragment) -> Vec<Child> {
    fragment.split().into_iter().map(|part| Child::fresh(Node::Fragment(part))).collect()
}

/// The fewest nodes that hold these, evenly filled.
fn parents(children: Vec<Child>) -> Vec<Child> {
    let each = children.len().div_ceil(children.len().div_ceil(FANOUT).max(1)).max(1);
    children.chunks(each).map(|children| Child::fresh(Node::Children(children.to_vec()))).collect()
}
