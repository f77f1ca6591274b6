//! A dataset's columns and metadata.

use std::{collections::HashMap, fmt};

use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};

use crate::{Column, ColumnId, Error, Metadata, Result, suggest};

/// A dataset's columns, in order, and its metadata.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Parts")]
pub struct Schema {
    columns: Vec<Column>,
    metadata: Metadata,
    /// The place of each column.
    #[serde(skip)]
    by_name: HashMap<String, usize, RandomState>,
    #[serde(skip)]
    by_id: HashMap<ColumnId, usize, RandomState>,
}

#[derive(Deserialize)]
struct Parts {
    columns: Vec<Column>,
    metadata: Metadata,
}

impl From<Parts> for Schema {
    fn from(Parts { columns, metadata }: Parts) -> Self {
        let by_name = columns.iter().map(|column| column.name.clone()).zip(0..).collect();
        let by_id = columns.iter().map(Column::id).zip(0..).collect();
        Self { columns, metadata, by_name, by_id }
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut schema = f.debug_struct("Schema");
        schema.field("columns", &self.columns).field("metadata", &self.metadata).finish()
    }
}

impl Schema {
    /// A schema of new columns.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Result<Self> {
        let mut schema = Self::default();
        for column in columns {
            schema.add(column)?;
        }
        Ok(schema)
    }

    /// A schema of columns that come from other versions of one schema, and keep their ids.
    #[doc(hidden)]
    pub fn from_parts(columns: Vec<Column>, metadata: Metadata) -> Result<Self> {
        let schema = Self::from(Parts { columns, metadata });
        schema.check()?;
        Ok(schema)
    }

    /// The columns, in order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The column of this name, if there is one.
    pub fn get(&self, name: &str) -> Option<&Column> {
        Some(&self.columns[*self.by_name.get(name)?])
    }

    /// The column with this id, if there is one.
    #[doc(hidden)]
    pub fn by_id(&self, id: ColumnId) -> Option<&Column> {
        Some(&self.columns[*self.by_id.get(&id)?])
    }

    /// The place of a column. The error suggests the nearest name.
    pub fn index_of(&self, name: &str) -> Result<usize> {
        self.by_name.get(name).copied().ok_or_else(|| {
            let names = self.columns.iter().map(Column::name);
            Error::not_found(format!("no column {name:?}{}", suggest(name, names)))
        })
    }

    /// The column of this name. The error suggests the nearest one.
    pub fn column(&self, name: &str) -> Result<&Column> {
        Ok(&self.columns[self.index_of(name)?])
    }

    /// The columns in a group, at any depth.
    pub fn group<'a>(&'a self, group: &'a str) -> impl Iterator<Item = &'a Column> {
        let inside =
            move |name: &str| name.strip_prefix(group).is_some_and(|rest| rest.starts_with('/'));
        self.columns.iter().filter(move |column| inside(&column.name))
    }

    /// The classes of a column, to add or rename one.
    pub fn classes_mut(&mut self, column: &str) -> Result<&mut crate::Classes> {
        let index = self.index_of(column)?;
        let column = &mut self.columns[index];
        match column.kind() {
            crate::Kind::Label | crate::Kind::Mask => Ok(column.classes_mut()),
            kind => Err(Error::invalid(format!(
                "column {:?} is {kind}, which has no classes",
                column.name
            ))),
        }
    }

    /// The dataset's metadata.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The metadata of a column, or with `None` of the dataset, to change.
    pub fn metadata_mut(&mut self, column: Option<&str>) -> Result<&mut Metadata> {
        Ok(match column.map(|name| self.index_of(name)).transpose()? {
            Some(index) => self.columns[index].metadata_mut(),
            None => &mut self.metadata,
        })
    }

    /// Adds a column at the end.
    pub fn add(&mut self, mut column: Column) -> Result<()> {
        column.check()?;
        self.check_free(&column.name)?;
        // The id follows from the name and the type, so that two writers that add the same column
        // agree on it, and their cells merge.
        let identity = format!("{}\0{}", column.name, column.type_name());
        let fnv = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        column.id = ColumnId(identity.bytes().fold(0xcbf2_9ce4_8422_2325, fnv));
        while self.by_id(column.id).is_some() {
            column.id = ColumnId(fnv(column.id.0, 1));
        }
        self.by_name.insert(column.name.clone(), self.columns.len());
        self.by_id.insert(column.id, self.columns.len());
        self.columns.push(column);
        Ok(())
    }

    /// Removes a column.
    pub fn remove(&mut self, name: &str) -> Result<Column> {
        let index = self.index_of(name)?;
        let column = self.columns.remove(index);
        self.by_name.remove(name);
        self.by_id.remove(&column.id);
        for place in self.by_name.values_mut().chain(self.by_id.values_mut()) {
            *place -= usize::from(*place > index);
        }
        Ok(column)
    }

    /// Renames a column.
    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        let index = self.index_of(from)?;
        let renamed = self.columns[index].clone().with_name(to);
        renamed.check()?;
        if from != to {
            self.check_free(to)?;
        }
        self.by_name.remove(from);
        self.by_name.insert(to.to_owned(), index);
        self.columns[index] = renamed;
        Ok(())
    }

    fn check_free(&self, name: &str) -> Result<()> {
        match self.get(name) {
            Some(_) => Err(Error::invalid(format!("there is already a column {name:?}"))),
            None => Ok(()),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        for (index, column) in self.columns.iter().enumerate() {
            column.check()?;
            if self.by_name[&column.name] != index || self.by_id[&column.id] != index {
                return Err(Error::invalid(format!("column {:?} is there twice", column.name)));
            }
        }
        crate::column::check_metadata(&self.metadata)
    }
}
