//! The classes of a label column.

use std::{collections::HashMap, sync::Arc};

use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, suggest};

/// A column's class names, in the order that gives their numbers.
///
/// Chunks refer to a class by its *key*: the name that it was given first. So a rename rewrites
/// nothing, and writers that number their classes differently cannot mix their labels.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(String, String)>", into = "Vec<(String, String)>")]
pub struct Classes(Arc<Table>);

#[derive(Clone, Debug, Default)]
struct Table {
    /// Keys and names. A merge can give one name several keys, which are then one class.
    entries: Vec<(String, String)>,
    /// The first entry of each class.
    firsts: Vec<usize>,
    by_name: HashMap<String, usize, RandomState>,
    by_key: HashMap<String, usize, RandomState>,
}

impl Table {
    fn push(&mut self, key: String, name: String) -> usize {
        let number = *self.by_name.entry(name.clone()).or_insert_with(|| {
            self.firsts.push(self.entries.len());
            self.firsts.len() - 1
        });
        self.by_key.insert(key.clone(), number);
        self.entries.push((key, name));
        number
    }
}

impl Classes {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.firsts.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The names, in the order of their numbers.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.firsts.iter().map(|&entry| self.0.entries[entry].1.as_str())
    }

    /// The name of a class.
    pub fn name(&self, number: usize) -> Option<&str> {
        Some(&self.0.entries[*self.0.firsts.get(number)?].1)
    }

    /// The number of a class, if there is one of this name.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.0.by_name.get(name).copied()
    }

    /// The number of a class. The error lists the nearest names.
    pub fn number(&self, name: &str) -> Result<usize> {
        let unknown =
            || Error::invalid(format!("no class {name:?}{}", suggest(name, self.names())));
        self.0.by_name.get(name).copied().ok_or_else(unknown)
    }

    /// Gives `name` the next number, unless it has one, and returns its number.
    pub fn add(&mut self, name: &str) -> usize {
        if let Some(&number) = self.0.by_name.get(name) {
            return number;
        }
        let mut key = name.to_owned();
        while self.0.by_key.contains_key(&key) {
            key.push('\'');
        }
        Arc::make_mut(&mut self.0).push(key, name.to_owned())
    }

    /// Renames a class, which keeps its number.
    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        if self.number(from)? != self.number(to).or_else(|_| self.number(from))? {
            return Err(Error::invalid(format!(
                "there is already a class {to:?}; to join two classes, update the rows of one"
            )));
        }
        let renamed =
            |(key, name): (&str, &str)| (key.into(), if name == from { to } else { name }.into());
        *self = self.entries().map(renamed).collect::<Vec<_>>().into();
        Ok(())
    }

    /// Each key with its name, as stored.
    #[doc(hidden)]
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.entries.iter().map(|(key, name)| (key.as_str(), name.as_str()))
    }

    /// The number of the class with this key.
    #[doc(hidden)]
    pub fn number_of_key(&self, key: &str) -> Option<usize> {
        self.0.by_key.get(key).copied()
    }

    pub(crate) fn key(&self, number: usize) -> Option<&str> {
        Some(&self.0.entries[*self.0.firsts.get(number)?].0)
    }
}

impl PartialEq for Classes {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.entries == other.0.entries
    }
}

/// From keys with their names. Of two entries with one key, the first counts.
impl From<Vec<(String, String)>> for Classes {
    fn from(entries: Vec<(String, String)>) -> Self {
        let mut table = Table::default();
        for (key, name) in entries {
            if !table.by_key.contains_key(&key) {
                table.push(key, name);
            }
        }
        Self(Arc::new(table))
    }
}

impl From<Classes> for Vec<(String, String)> {
    fn from(classes: Classes) -> Self {
        classes.0.entries.clone()
    }
}

impl<S: AsRef<str>> FromIterator<S> for Classes {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut classes = Self::default();
        for name in names {
            classes.add(name.as_ref());
        }
        classes
    }
}
