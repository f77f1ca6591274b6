//! Random edits to a transaction and its model at once, and the comparison of the two.

use cenote_dataset::Snapshot;
use cenote_format::{Column, DType, RowId, Value};
use cenote_version::{Dataset, Transaction};
use rand::{
    Rng,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom},
};

use super::table::{COLUMNS, Cell, LABEL, OPTIONAL, PHOTO, Row, Table};
use crate::pets::photo;

fn value(table: &Table, column: usize, cell: Cell) -> Value {
    cell.value.map_or(Value::Null, |value| match column {
        LABEL => (table.classes.iter().position(|class| class.0 == value).unwrap() as i32).into(),
        PHOTO => photo(value),
        _ => value.into(),
    })
}

/// How a snapshot differs from a table, if it does.
pub(crate) async fn mismatch(snapshot: &Snapshot, table: &Table) -> Option<String> {
    let schema = snapshot.schema();
    let ids: Vec<RowId> = snapshot.row_ids().await.unwrap().iter().collect();
    let same_outline = schema.columns().len() == table.columns().count()
        && table.columns().all(|(_, name)| schema.get(name).is_some())
        && schema
            .column(table.names[LABEL].as_ref()?)
            .unwrap()
            .classes()
            .names()
            .eq(table.classes.iter().map(|class| &class.1))
        && schema.metadata().len() == table.metadata.len()
        && table
            .metadata
            .iter()
            .all(|(key, value)| schema.metadata().get(key) == Some(&(*value).into()))
        && ids.iter().map(|id| &id.0).eq(table.rows.keys())
        && snapshot.len() == ids.len() as u64;
    if !same_outline {
        return Some(format!("{schema:?} with {ids:?} is not {table:?}"));
    }
    for (column, name) in table.columns() {
        for ((id, row), found) in table.rows.iter().zip(snapshot.take(name, &ids).await.unwrap()) {
            if found != value(table, column, row[column]) {
                return Some(format!("{name} of row {id} is {found:?}, not {:?}", row[column]));
            }
        }
    }
    None
}

/// A transaction, and the table that it should make. New rows have provisional ids in both.
pub(crate) struct Edits {
    pub(crate) tx: Transaction,
    pub(crate) table: Table,
    pub(crate) new_rows: u64,
    pub(crate) writer: u64,
}

impl Edits {
    /// Few values, so that sides often agree by chance.
    fn cell(&self, rng: &mut StdRng, column: usize) -> Cell {
        let value = if column == LABEL {
            self.table.classes.choose(rng).unwrap().0
        } else {
            rng.random_range(0..4)
        };
        Cell { value: rng.random_bool(0.85).then_some(value), writer: self.writer }
    }

    /// Half the time one of the first rows, so that sides often collide.
    fn some_row(&self, rng: &mut StdRng) -> Option<u64> {
        let among = if rng.random() { 3 } else { usize::MAX };
        self.table.rows.keys().take(among).choose(rng).copied()
    }

    /// Adds a row to the table, and gives its values.
    fn new_row(&mut self, rng: &mut StdRng) -> Vec<(String, Value)> {
        let (mut row, mut values) = (Row::default(), Vec::new());
        for (column, name) in self.table.columns() {
            row[column] = self.cell(rng, column);
            values.push((name.clone(), value(&self.table, column, row[column])));
        }
        self.table.rows.insert(RowId::PROVISIONAL.0 + self.new_rows, row);
        self.new_rows += 1;
        values
    }

    pub(crate) async fn append(&mut self, rng: &mut StdRng) {
        let row = self.new_row(rng);
        self.tx.append(row).await.unwrap();
    }

    pub(crate) async fn stage(&mut self, rng: &mut StdRng, dataset: &Dataset) {
        let mut worker = dataset.transaction("").await.unwrap();
        for _ in 0..2 {
            worker.append(self.new_row(rng)).await.unwrap();
        }
        self.tx.add_staged(worker.stage().await.unwrap()).await.unwrap();
    }

    pub(crate) async fn edit(&mut self, rng: &mut StdRng) {
        let (column, name) =
            self.table.columns().choose(rng).map(|(at, name)| (at, name.clone())).unwrap();
        let (label, suffix) =
            (self.table.names[LABEL].clone().unwrap(), ["", "_b", "_c"].choose(rng).unwrap());
        match (rng.random_range(0..24), self.some_row(rng)) {
            (0..10, Some(id)) => {
                let cell = self.cell(rng, column);
                let row = [(name, value(&self.table, column, cell))];
                if rng.random() {
                    self.tx.update(RowId(id), row).await.unwrap();
                } else {
                    let position = self.table.rows.range(..id).count() as u64;
                    assert_eq!(self.tx.write_at(position, row).await.unwrap(), RowId(id));
                }
                self.table.rows.get_mut(&id).unwrap()[column] = cell;
            }
            (10..12, Some(id)) => {
                let length = if rng.random_ratio(1, 5) { 25 } else { 1 };
                let ids: Vec<u64> =
                    self.table.rows.range(id..).take(length).map(|row| *row.0).collect();
                self.table.rows.retain(|id, _| !ids.contains(id));
                self.tx.delete(ids.into_iter().map(RowId)).await.unwrap();
            }
            (12..15, _) => {
                let column = rng.random_range(OPTIONAL..COLUMNS.len());
                if let Some(name) = self.table.names[column].take() {
                    self.tx.drop_column(&name).await.unwrap();
                    self.table.rows.values_mut().for_each(|row| row[column] = Cell::default());
                } else {
                    self.tx.add_column(Column::scalar(COLUMNS[column], DType::I64)).unwrap();
                    self.table.names[column] = Some(COLUMNS[column].to_owned());
                }
            }
            (15, _) => {
                let to = self.table.names[column].insert(format!("{}{suffix}", COLUMNS[column]));
                self.tx.rename_column(&name, to).unwrap();
            }
            (16..18, _) => {
                let key = rng.random_range(0..5);
                let first = ["cat", "dog", "cow", "hen", "pig"][key as usize];
                if let Some((_, name)) = self.table.classes.iter_mut().find(|class| class.0 == key)
                {
                    let from = std::mem::replace(name, format!("{first}{suffix}"));
                    self.tx.rename_class(&label, &from, name).unwrap();
                } else {
                    self.tx.add_classes(&label, [first]).unwrap();
                    self.table.classes.push((key, first.to_owned()));
                }
            }
            (18, _) => {
                let (key, metadata) = (format!("key{suffix}"), self.tx.metadata_mut(None).unwrap());
                match rng.random_range(0..3) {
                    0 => _ = (metadata.remove(&key), self.table.metadata.remove(&key)),
                    value => {
                        _ = (
                            metadata.insert(key.clone(), value.into()),
                            self.table.metadata.insert(key, value),
                        )
                    }
                }
            }
            (19, _) => {
                assert_eq!(mismatch(&self.tx.snapshot().await.unwrap(), &self.table).await, None)
            }
            _ => self.append(rng).await,
        }
    }
}
