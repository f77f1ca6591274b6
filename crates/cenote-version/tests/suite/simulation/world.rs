//! A dataset's history as plain maps, and what each operation may do to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use cenote_format::{
    ErrorKind::{self, Conflict, InvalidInput, NotFound},
    RowId,
};
use cenote_version::CommitId;

use super::table::{Choice, Merge, Table};

pub(crate) type Refs = BTreeMap<String, CommitId>;
/// The commits that each saved view keeps.
pub(crate) type Views = BTreeMap<String, BTreeSet<CommitId>>;

#[derive(Clone, Default)]
pub(crate) struct World {
    pub(crate) commits: BTreeMap<CommitId, (Vec<CommitId>, Arc<Table>)>,
    pub(crate) branches: Refs,
    pub(crate) tags: Refs,
    pub(crate) views: Views,
    /// The commits of materialized views, which are on no branch.
    pub(crate) copies: BTreeMap<CommitId, Arc<Table>>,
    pub(crate) next_id: u64,
    /// The commits that a collection was free to expire.
    pub(crate) expirable: BTreeSet<CommitId>,
    /// How many collections have run with no grace.
    pub(crate) sweeps: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Commit { branch: String, base: CommitId, table: Table, new_rows: u64 },
    Merge { branch: String, source: CommitId, undo: bool, choice: Choice },
    Restore { branch: String, target: CommitId },
    Compact { branch: String },
    Name { name: String, commit: CommitId, tag: bool },
    Unname { name: String, tag: bool },
    SaveView { name: String, commits: [CommitId; 2], replace: bool },
    CopyView { name: String, commit: CommitId },
    DropView { name: String },
    Collect { grace: bool, expire: bool },
}

#[derive(Debug, PartialEq)]
pub(crate) enum Effect {
    /// It succeeds and writes no entry.
    Nothing,
    Refused(ErrorKind),
    Commit {
        branch: String,
        parents: Vec<CommitId>,
        table: Table,
        new_rows: u64,
    },
    /// It writes an entry with no commit, that leaves these branches and tags.
    Refs(Refs, Refs),
    /// It writes an entry with no commit, that leaves these views.
    Views(Views),
    /// It saves a view that keeps only a new commit, which holds the rows of this one.
    Copy(String, CommitId),
}

impl World {
    pub(crate) fn table(&self, id: CommitId) -> &Table {
        self.copies.get(&id).unwrap_or_else(|| &self.commits[&id].1)
    }

    fn ancestors(&self, id: CommitId) -> BTreeSet<CommitId> {
        let (mut found, mut due) = (BTreeSet::new(), vec![id]);
        while let Some(id) = due.pop() {
            if found.insert(id) {
                due.extend(&self.commits[&id].0);
            }
        }
        found
    }

    pub(crate) fn bases(&self, a: CommitId, b: CommitId) -> Vec<CommitId> {
        let common = &self.ancestors(a) & &self.ancestors(b);
        let is_parent = |id| common.iter().any(|child| self.commits[child].0.contains(id));
        common.iter().filter(|id| !is_parent(id)).copied().collect()
    }

    pub(crate) fn named(&self) -> BTreeSet<CommitId> {
        let refs = self.branches.values().chain(self.tags.values());
        refs.chain(self.views.values().flatten()).copied().collect()
    }

    /// Lets the history before `then` expire.
    pub(crate) fn expire(&mut self, then: &Self) {
        let mut kept = &then.named() | &self.named();
        for a in self.branches.values() {
            kept.extend(self.branches.values().flat_map(|b| self.bases(*a, *b)));
        }
        self.expirable.extend(then.commits.keys().filter(|id| !kept.contains(id)));
    }

    /// What an operation that began in the world `start` may do in this one. No cell has
    /// `writer` as its writer yet.
    pub(crate) fn allows(&self, operation: &Operation, start: &Self, writer: u64) -> Vec<Effect> {
        let swept = self.sweeps > start.sweeps;
        let expirable = |id| self.expirable.contains(id);
        let (mut branches, mut tags) = (self.branches.clone(), self.tags.clone());
        let (mut effects, refusal) = match operation {
            Operation::Commit { branch, base, table, new_rows } => {
                let mut effects = self.rebase(branch, *base, table, *new_rows, writer);
                effects.extend(table.has_values_of(self.table(*base)).then_some(Effect::Nothing));
                (effects, (swept || expirable(base)).then_some(Conflict))
            }
            Operation::Merge { branch, source, undo, choice } => (
                self.merge(branch, *source, *undo, *choice, writer),
                expirable(source).then_some(NotFound),
            ),
            Operation::Restore { branch, target } => {
                let mut effects = vec![self.commit(branch, None, self.table(*target).clone(), 0)];
                let moved = start.branches.get(branch) != branches.get(branch);
                effects.extend(moved.then_some(Effect::Refused(Conflict)));
                (effects, expirable(target).then_some(NotFound))
            }
            Operation::Compact { branch } => {
                let table = branches.get(branch).map(|head| self.table(*head).clone());
                let commit = self.commit(branch, None, table.unwrap_or_default(), 0);
                (vec![Effect::Nothing, commit], swept.then_some(Conflict))
            }
            Operation::Name { name, commit, tag } => {
                let effect = match if *tag { &mut tags } else { &mut branches }
                    .insert(name.clone(), *commit)
                {
                    Some(_) => Effect::Refused(InvalidInput),
                    None => Effect::Refs(branches, tags),
                };
                (vec![effect], expirable(commit).then_some(NotFound))
            }
            Operation::Unname { name, tag } => {
                match if *tag { &mut tags } else { &mut branches }.remove(name) {
                    Some(_) => (vec![Effect::Refs(branches, tags)], None),
                    None => (Vec::new(), Some(NotFound)),
                }
            }
            Operation::SaveView { name, commits, replace } => {
                let mut views = self.views.clone();
                let effect = match views.insert(name.clone(), (*commits).into()) {
                    Some(_) if !replace => Effect::Refused(InvalidInput),
                    _ => Effect::Views(views),
                };
                (vec![effect], commits.iter().any(expirable).then_some(NotFound))
            }
            Operation::CopyView { name, commit } => {
                let mut effects = vec![Effect::Copy(name.clone(), *commit)];
                // A reader of a commit that expires meanwhile finds its objects gone.
                let gone = [NotFound, ErrorKind::Corrupt].map(Effect::Refused);
                effects.extend(gone.into_iter().filter(|_| expirable(commit)));
                (effects, swept.then_some(Conflict))
            }
            Operation::DropView { name } => {
                let mut views = self.views.clone();
                match views.remove(name) {
                    Some(_) => (vec![Effect::Views(views)], None),
                    None => (Vec::new(), Some(NotFound)),
                }
            }
            Operation::Collect { .. } => (vec![Effect::Refs(branches, tags)], None),
        };
        effects.extend(refusal.map(Effect::Refused));
        effects
    }

    fn commit(
        &self,
        branch: &str,
        merged: Option<CommitId>,
        table: Table,
        new_rows: u64,
    ) -> Effect {
        let Some(head) = self.branches.get(branch) else { return Effect::Refused(NotFound) };
        let parents = [*head].into_iter().chain(merged).collect();
        Effect::Commit { branch: branch.to_owned(), parents, table, new_rows }
    }

    fn rebase(
        &self,
        branch: &str,
        base: CommitId,
        table: &Table,
        new_rows: u64,
        writer: u64,
    ) -> Vec<Effect> {
        let Some(head) = self.branches.get(branch) else { return vec![Effect::Refused(NotFound)] };
        let number =
            |id: u64| id.checked_sub(RowId::PROVISIONAL.0).map_or(id, |nth| self.next_id + nth);
        let rows = table.rows.iter().map(|(id, row)| (number(*id), *row)).collect();
        let theirs = Table { rows, ..table.clone() };
        if *head == base {
            return vec![self.commit(branch, None, theirs, new_rows)];
        }
        let (bases, ours) = (vec![self.table(base)], self.table(*head));
        let merge =
            Merge { bases, ours, theirs: &theirs, rebase: true, choice: Choice::None, writer };
        let effect = |table: Option<Table>| {
            table.map_or(Effect::Refused(Conflict), |table| {
                self.commit(branch, None, table, new_rows)
            })
        };
        merge.results().into_iter().map(effect).collect()
    }

    fn merge(
        &self,
        branch: &str,
        source: CommitId,
        undo: bool,
        choice: Choice,
        writer: u64,
    ) -> Vec<Effect> {
        let Some(&head) = self.branches.get(branch) else { return vec![Effect::Refused(NotFound)] };
        let bases = self.bases(head, source);
        let theirs = match (undo, bases == [source]) {
            (true, true) => self.commits[&source].0[0],
            (true, false) => return vec![Effect::Refused(InvalidInput)],
            (false, true) => return vec![Effect::Nothing],
            (false, false) if bases == [head] => {
                let mut branches = self.branches.clone();
                branches.insert(branch.to_owned(), source);
                return vec![Effect::Refs(branches, self.tags.clone())];
            }
            (false, false) => source,
        };
        let expirable = bases.iter().chain([&theirs]).any(|id| self.expirable.contains(id));
        let mut effects = Vec::from_iter(expirable.then_some(Effect::Refused(NotFound)));
        let (bases, ours) = (bases.iter().map(|id| self.table(*id)).collect(), self.table(head));
        for table in
            (Merge { bases, ours, theirs: self.table(theirs), rebase: false, choice, writer })
                .results()
        {
            let idle = undo && table.as_ref().is_some_and(|table| table.has_values_of(ours));
            effects.extend(idle.then_some(Effect::Nothing));
            effects.push(table.map_or(Effect::Refused(Conflict), |table| {
                self.commit(branch, (!undo).then_some(source), table, 0)
            }));
        }
        effects
    }
}
