//! `cenote classes` and `cenote metadata`.

use cenote::{Error, Result, Transaction};
use clap::Args;
use serde_json::{Value as Json, json};

use crate::{
    place::ReadingOrWriting,
    terminal::{committed, print, say},
};

#[derive(Args)]
pub(crate) struct Classes {
    #[command(flatten)]
    place: ReadingOrWriting,
    /// A column of labels or masks
    column: String,
    /// Give these classes the next numbers
    #[arg(long, value_name = "NAME", num_args = 1.., conflicts_with = "at")]
    add: Vec<String>,
    /// Rename a class, which keeps its number; may be repeated
    #[arg(long, value_names = ["FROM", "TO"], num_args = 2, conflicts_with = "at")]
    rename: Vec<String>,
}

impl Classes {
    pub(crate) async fn run(self) -> Result<()> {
        if self.add.is_empty() && self.rename.is_empty() {
            let mut schema = self.place.open().await?.snapshot().schema().clone();
            let mut classes = schema.classes_mut(&self.column)?.names().enumerate();
            return classes.try_for_each(|(number, name)| say(format_args!("{number}  {name}")));
        }
        let mut tx = self
            .place
            .writing
            .transaction(format!("Change the classes of {}", self.column))
            .await?;
        for [from, to] in self.rename.as_chunks().0 {
            tx.rename_class(&self.column, from, to)?;
        }
        tx.add_classes(&self.column, &self.add)?;
        commit(tx).await
    }
}

#[derive(Args)]
pub(crate) struct Metadata {
    #[command(flatten)]
    place: ReadingOrWriting,
    /// The item to show or change [default: show all]
    key: Option<String>,
    /// Its new value: JSON, or else plain text
    #[arg(conflicts_with = "at", allow_negative_numbers = true)]
    value: Option<String>,
    /// The metadata of this column, and not of the dataset
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// Remove the item
    #[arg(long, requires = "key", conflicts_with_all = ["value", "at"])]
    delete: bool,
}

impl Metadata {
    pub(crate) async fn run(self) -> Result<()> {
        let column = self.column.as_deref();
        let missing = |key: &str| Error::not_found(format!("there is no metadata {key:?}"));
        let Some(key) = self.key.as_ref().filter(|_| self.delete || self.value.is_some()) else {
            let mut schema = self.place.open().await?.snapshot().schema().clone();
            let metadata = schema.metadata_mut(column)?;
            return match &self.key {
                Some(key) => print(metadata.get(key).ok_or_else(|| missing(key))?),
                None => print(format_args!("{:#}", json!(metadata))),
            };
        };
        let mut tx = self.place.writing.transaction(format!("Change the metadata {key}")).await?;
        let metadata = tx.metadata_mut(column)?;
        match self.value {
            Some(text) => {
                _ = metadata
                    .insert(key.clone(), serde_json::from_str(&text).unwrap_or(Json::String(text)))
            }
            None => _ = metadata.remove(key).ok_or_else(|| missing(key))?,
        }
        commit(tx).await
    }
}

async fn commit(tx: Transaction) -> Result<()> {
    say(format_args!("Done: {}", committed(tx.commit().await?.commit.as_ref())))
}
