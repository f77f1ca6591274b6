//! A dataset's columns and metadata.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::{Column, ColumnId, Error, Metadata, Result, suggest};

/// A dataset's columns, in order, and its metadata.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    columns: Vec<Column>,
    metadata: Metadata,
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
        let schema = Self { columns, metadata };
        schema.check()?;
        Ok(schema)
    }

    /// The columns, in order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The column of this name, if there is one.
    pub fn get(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The column with this id, if there is one.
    #[doc(hidden)]
    pub fn by_id(&self, id: ColumnId) -> Option<&Column> {
        self.columns.iter().find(|column| column.id == id)
    }

    /// The place of a column. The error suggests the nearest name.
    pub fn index_of(&self, name: &str) -> Result<usize> {
        self.columns.iter().position(|column| column.name == name).ok_or_else(|| {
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
        self.columns.push(column);
        Ok(())
    }

    /// Removes a column.
    pub fn remove(&mut self, name: &str) -> Result<Column> {
        Ok(self.columns.remove(self.index_of(name)?))
    }

    /// Renames a column.
    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        let index = self.index_of(from)?;
        let renamed = self.columns[index].clone().with_name(to);
        renamed.check()?;
        if from != to {
            self.check_free(to)?;
        }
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
        let (mut names, mut ids) = (HashSet::new(), HashSet::new());
        for column in &self.columns {
            column.check()?;
            if !names.insert(&column.name) || !ids.insert(column.id) {
                return Err(Error::invalid(format!("column {:?} is there twice", column.name)));
            }
        }
        crate::column::check_metadata(&self.metadata)
    }
}
