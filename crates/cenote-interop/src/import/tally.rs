//! Counts an import's classes and splits.

use std::collections::BTreeMap;

use cenote_format::{Kind, Schema, Value};

use super::binding::Binding;

const SPLIT: &str = "split";
/// A column named `split` with more values than this does not name splits.
const MAX_SPLITS: usize = 100;

#[derive(Default)]
pub(super) struct Tally {
    /// The first column of classes that the source declares.
    labels: Option<String>,
    classes: BTreeMap<i64, u64>,
    splits: BTreeMap<String, u64>,
}

/// What one row adds, which counts only once the row is written.
pub(super) struct Marks {
    classes: Value,
    split: Value,
}

impl Tally {
    pub(super) fn declare(&mut self, binding: &Binding) {
        let name = binding.declared.name();
        if let Some(numbers) = binding.class_numbers().filter(|_| name != SPLIT)
            && self.labels.get_or_insert_with(|| name.to_owned()) == name
        {
            for &number in numbers {
                self.classes.entry(number.into()).or_default();
            }
        }
    }

    pub(super) fn marks(&self, row: &[(&str, Value)]) -> Marks {
        let cell = |name: Option<&str>| {
            let found = row.iter().find(|(own, _)| Some(*own) == name);
            found.map_or(Value::Null, |(_, value)| value.clone())
        };
        Marks { classes: cell(self.labels.as_deref()), split: cell(Some(SPLIT)) }
    }

    pub(super) fn add(&mut self, marks: Marks, schema: &Schema) {
        self.add_classes(&marks.classes);
        let name = marks.split.as_str().or_else(|| {
            let column = schema.get(SPLIT).filter(|column| column.kind() == Kind::Label)?;
            column.classes().name(marks.split.as_i64()? as usize)
        });
        let Some(name) = name else { return };
        if let Some(count) = self.splits.get_mut(name) {
            *count += 1;
        } else if self.splits.len() <= MAX_SPLITS {
            self.splits.insert(name.to_owned(), 1);
        }
    }

    fn add_classes(&mut self, value: &Value) {
        match value {
            Value::Sequence(items) => items.iter().for_each(|item| self.add_classes(item)),
            Value::Tensor(tensor) => {
                for number in tensor.numbers().filter_map(|number| number.as_int()) {
                    *self.classes.entry(number as i64).or_default() += 1;
                }
            }
            _ => {}
        }
    }

    pub(super) fn classes(&self, schema: &Schema) -> Vec<(String, u64)> {
        let column = self.labels.as_ref().and_then(|name| schema.get(name));
        let named = |(&number, &count): (&i64, &u64)| {
            Some((column?.classes().name(number as usize)?.to_owned(), count))
        };
        self.classes.iter().filter_map(named).collect()
    }

    pub(super) fn splits(self) -> Vec<(String, u64)> {
        if self.splits.len() > MAX_SPLITS { Vec::new() } else { self.splits.into_iter().collect() }
    }
}
