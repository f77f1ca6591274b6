//! What differs between two versions.

use std::{collections::BTreeSet, fmt};

use cenote_dataset::Snapshot;
use cenote_format::{Column, IdSet, Metadata, Result, Schema};
use serde::Serialize;

use crate::{Dataset, compare::equal_cells, reconcile::with_classes_of};

/// What makes one version another. Its cost follows the change, not the size of the dataset.
#[derive(Clone, Debug)]
pub struct Diff {
    from: Snapshot,
    to: Snapshot,
    added: IdSet,
    deleted: IdSet,
    columns: Vec<(String, IdSet)>,
    schema: Vec<SchemaChange>,
}

/// One difference between two schemas. Columns have their newer names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "change", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named for what they hold")]
pub enum SchemaChange {
    /// A new column.
    AddColumn { column: String, r#type: String },
    /// A column that is gone.
    DropColumn { column: String },
    /// A column that had another name.
    RenameColumn { from: String, to: String },
    /// A new class.
    AddClass { column: String, class: String },
    /// A class that is gone.
    DropClass { column: String, class: String },
    /// A class that had another name.
    RenameClass { column: String, from: String, to: String },
    /// An item of a column's or the dataset's metadata, which is `None` where it is not set.
    Metadata {
        column: Option<String>,
        key: String,
        from: Option<serde_json::Value>,
        to: Option<serde_json::Value>,
    },
}

impl Dataset {
    /// Compares two references, as [`Dataset::at`] takes them.
    pub async fn diff(&self, from: &str, to: &str) -> Result<Diff> {
        self.log.despite_gc(|| self.compare(from, to)).await
    }

    async fn compare(&self, from: &str, to: &str) -> Result<Diff> {
        let state = self.log.state().await?;
        let (from, to) =
            (self.resolve(&state, from).await?.snapshot, self.resolve(&state, to).await?.snapshot);
        let region = from.unshared(&to).await?;
        let (before, after) = (from.fragment(&region).await?, to.fragment(&region).await?);
        let shared = before.ids.intersection(&after.ids);

        let schema = with_classes_of(to.schema(), from.schema())?;
        let (old, new) = (from.with_schema(schema.clone()), to.with_schema(schema));
        let mut columns = Vec::new();
        for column in to.schema().columns() {
            let written = before
                .column(column.id())
                .differences(after.column(column.id()))
                .intersection(&shared);
            let changed =
                written.difference(&equal_cells(&old, &new, column.name(), &written).await?);
            if !changed.is_empty() {
                columns.push((column.name().to_owned(), changed));
            }
        }
        let (added, deleted) = (after.ids.difference(&shared), before.ids.difference(&shared));
        Ok(Diff {
            schema: schema_changes(from.schema(), to.schema()),
            from,
            to,
            added,
            deleted,
            columns,
        })
    }
}

impl Diff {
    /// The first version.
    pub fn from(&self) -> &Snapshot {
        &self.from
    }

    /// The second version.
    pub fn to(&self) -> &Snapshot {
        &self.to
    }

    /// The rows that only the second has.
    pub fn added(&self) -> IdSet {
        self.added.clone()
    }

    /// The rows that only the first has.
    pub fn deleted(&self) -> IdSet {
        self.deleted.clone()
    }

    /// The rows that both have, with another value in some column of the second. A value in a new
    /// column counts; a dropped column and a renamed class do not.
    pub fn updated(&self) -> IdSet {
        IdSet::from_runs(self.columns.iter().flat_map(|(_, ids)| ids.runs().iter().cloned()))
    }

    /// Each column of the second version that has updated cells, with their rows.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &IdSet)> {
        self.columns.iter().map(|(name, ids)| (name.as_str(), ids))
    }

    /// What a column of the second version is in the first, unless it is new.
    pub fn column_before(&self, name: &str) -> Option<&Column> {
        self.from.schema().by_id(self.to.schema().get(name)?.id())
    }

    /// The changes to columns, classes and metadata.
    pub fn schema(&self) -> &[SchemaChange] {
        &self.schema
    }
}

fn schema_changes(from: &Schema, to: &Schema) -> Vec<SchemaChange> {
    let dropped = from.columns().iter().filter(|old| to.by_id(old.id()).is_none());
    let mut changes: Vec<_> =
        dropped.map(|old| SchemaChange::DropColumn { column: old.name().to_owned() }).collect();
    for new in to.columns() {
        let column = || new.name().to_owned();
        let Some(old) = from.by_id(new.id()) else {
            changes.push(SchemaChange::AddColumn { column: column(), r#type: new.type_name() });
            continue;
        };
        if old.name() != new.name() {
            changes.push(SchemaChange::RenameColumn { from: old.name().to_owned(), to: column() });
        }
        for (key, name) in new.classes().entries() {
            match old.classes().number_of_key(key).and_then(|number| old.classes().name(number)) {
                None => changes
                    .push(SchemaChange::AddClass { column: column(), class: name.to_owned() }),
                Some(was) if was == name => {}
                Some(was) => changes.push(SchemaChange::RenameClass {
                    column: column(),
                    from: was.to_owned(),
                    to: name.to_owned(),
                }),
            }
        }
        let gone =
            old.classes().entries().filter(|(key, _)| new.classes().number_of_key(key).is_none());
        changes.extend(
            gone.map(|(_, name)| SchemaChange::DropClass {
                column: column(),
                class: name.to_owned(),
            }),
        );
        changes.extend(metadata_changes(Some(new.name()), old.metadata(), new.metadata()));
    }
    changes.extend(metadata_changes(None, from.metadata(), to.metadata()));
    changes
}

fn metadata_changes(column: Option<&str>, from: &Metadata, to: &Metadata) -> Vec<SchemaChange> {
    let keys: BTreeSet<_> =
        from.keys().chain(to.keys()).filter(|key| from.get(*key) != to.get(*key)).collect();
    let change = |key: &String| SchemaChange::Metadata {
        column: column.map(str::to_owned),
        key: key.clone(),
        from: from.get(key).cloned(),
        to: to.get(key).cloned(),
    };
    keys.into_iter().map(change).collect()
}

impl fmt::Display for SchemaChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AddColumn { column, r#type: kind } => {
                write!(f, "added column {column:?} ({kind})")
            }
            Self::DropColumn { column } => write!(f, "dropped column {column:?}"),
            Self::RenameColumn { from, to } => write!(f, "renamed column {from:?} to {to:?}"),
            Self::AddClass { column, class } => write!(f, "added class {class:?} to {column:?}"),
            Self::DropClass { column, class } => {
                write!(f, "dropped class {class:?} from {column:?}")
            }
            Self::RenameClass { column, from, to } => {
                write!(f, "renamed class {from:?} of {column:?} to {to:?}")
            }
            Self::Metadata { column, key, to, .. } => {
                let owner = column
                    .as_ref()
                    .map_or("the dataset".to_owned(), |column| format!("{column:?}"));
                match to {
                    Some(value) => write!(f, "set metadata {key:?} of {owner} to {value}"),
                    None => write!(f, "removed metadata {key:?} of {owner}"),
                }
            }
        }
    }
}
