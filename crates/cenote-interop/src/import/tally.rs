//! Counts an import's classes and splits.

use std::collections::BTreeMap;

use cenote_format::{Cells, Content, DType, Kind, Result, Schema, Value};

use super::binding::Binding;

const SPLIT: &str = "split";
/// A column named `split` with more values than this does not name splits.
const MAX_SPLITS: usize = 100;

#[derive(Default)]
pub(super) struct Tally {
    /// The first column of classes that the source declares.
    labels: Option<String>,
    /// By class number. A class that the source does not have has no count.
    classes: Vec<Option<u64>>,
    splits: BTreeMap<String, u64>,
}

impl Tally {
    pub(super) fn declare(&mut self, binding: &Binding) {
        let name = binding.declared.name();
        if let Some(numbers) = binding.class_numbers().filter(|_| name != SPLIT)
            && self.labels.get_or_insert_with(|| name.to_owned()) == name
        {
            for &number in numbers {
                add_to(&mut self.classes, number, 0);
            }
        }
    }

    /// Counts cells that were written to a column.
    pub(super) fn add(&mut self, name: &str, cells: &Cells, schema: &Schema) -> Result<()> {
        if self.labels.as_deref() == Some(name) {
            return count_classes(cells, &mut self.classes);
        }
        let Some(column) = schema.get(name).filter(|_| name == SPLIT) else { return Ok(()) };
        if column.kind() == Kind::Label && column.is_scalar() {
            let mut counts = Vec::new();
            count_classes(cells, &mut counts)?;
            for (name, count) in column.classes().names().zip(counts) {
                count.into_iter().for_each(|count| self.add_split(name, count));
            }
        } else if let Some(names) = cells.to_buffer().filter(|all| all.content() == Content::Text) {
            for (_, name) in names.iter().flatten() {
                self.add_split(&String::from_utf8_lossy(name), 1);
            }
        }
        Ok(())
    }

    fn add_split(&mut self, name: &str, rows: u64) {
        if let Some(count) = self.splits.get_mut(name) {
            *count += rows;
        } else if self.splits.len() <= MAX_SPLITS {
            self.splits.insert(name.to_owned(), rows);
        }
    }

    pub(super) fn classes(&self, schema: &Schema) -> Vec<(String, u64)> {
        let column = self.labels.as_ref().and_then(|name| schema.get(name));
        let counts =
            column.into_iter().flat_map(|column| column.classes().names()).zip(&self.classes);
        counts.filter_map(|(name, count)| Some((name.to_owned(), (*count)?))).collect()
    }

    pub(super) fn splits(self) -> Vec<(String, u64)> {
        if self.splits.len() > MAX_SPLITS { Vec::new() } else { self.splits.into_iter().collect() }
    }
}

fn count_classes(cells: &Cells, counts: &mut Vec<Option<u64>>) -> Result<()> {
    if let Some(buffer) = cells.as_buffer().filter(|all| all.dtype() == Some(DType::I32)) {
        let numbers = buffer.data().as_chunks().0.iter();
        numbers.for_each(|number| add_to(counts, i32::from_le_bytes(*number), 1));
        return Ok(());
    }
    for value in cells.clone().into_values()? {
        match value {
            Value::Sequence(items) => count_classes(&items.into(), counts)?,
            Value::Tensor(tensor) => {
                let numbers = tensor.numbers().filter_map(|number| number.as_int());
                numbers.for_each(|number| add_to(counts, number as i32, 1));
            }
            _ => {}
        }
    }
    Ok(())
}

fn add_to(counts: &mut Vec<Option<u64>>, class: i32, more: u64) {
    let class = class as usize;
    if class >= counts.len() {
        counts.resize(class + 1, None);
    }
    *counts[class].get_or_insert(0) += more;
}
