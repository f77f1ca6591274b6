//! Puts whole rows together as the columns of a batch.

use std::sync::Arc;

use cenote_format::{Column, Context, DType, Error, Result, RowId, Value};
use cenote_media::Decoding;

use super::{DecodedRow, Rows};
use crate::{
    Allocator, Array, Collate, Samples,
    collate::Collation,
    column::{ColumnConfig, Request},
};

type Columns<B> = Vec<(Arc<str>, Samples<B>)>;

/// Gives every row the first one's order of columns. They must all have the same ones.
pub(crate) fn align(rows: &mut [DecodedRow], ids: &[RowId]) -> Result<()> {
    let Some((first, others)) = rows.split_first_mut() else { return Ok(()) };
    let place = |name: &str| first.iter().position(|(column, _)| column == name);
    for (row, id) in others.iter_mut().zip(&ids[1..]) {
        if row.iter().map(|(name, _)| name).eq(first.iter().map(|(name, _)| name)) {
            continue;
        }
        let is_lacking = |name: &&str| first.get(name).is_none() || row.get(name).is_none();
        if let Some(name) = first.iter().chain(row.iter()).map(|(name, _)| name).find(is_lacking) {
            let fault =
                format!("the row transform gave it for only one of rows {} and {id}", ids[0]);
            return Err(Error::invalid(fault).in_column(name));
        }
        row.cells.sort_by_key(|(name, _)| place(name));
    }
    Ok(())
}

impl Rows {
    /// The rows are [aligned](align). `stacked` has an array for each output that was written in place.
    pub(crate) fn collate<A: Allocator>(
        &self,
        (rows, ids): (Vec<DecodedRow>, &[RowId]),
        mut stacked: Vec<Option<Array<A::Buffer>>>,
        allocator: &A,
    ) -> Result<Columns<A::Buffer>> {
        let names: Vec<Arc<str>> = match rows.first() {
            Some(row) => row.cells.iter().map(|(name, _)| Arc::clone(name)).collect(),
            None => self.outputs.iter().map(|output| Arc::clone(&output.config.name)).collect(),
        };
        let mut rows: Vec<_> = rows.into_iter().map(DecodedRow::into_cells).collect();
        let column = |name: Arc<str>| {
            let cells = rows.iter_mut().filter_map(Iterator::next);
            let values: Vec<Value> = cells.map(|(_, value)| value).collect();
            let samples = match self.outputs.iter().position(|output| output.config.name == name) {
                Some(at) => match stacked.get_mut(at).and_then(Option::take) {
                    Some(array) => Samples::Stacked(array),
                    None => self.outputs[at].config.collate(values, ids, allocator)?,
                },
                None => self.added(&name, &values)?.collate(values, ids, allocator)?,
            };
            Ok((name, samples))
        };
        names.into_iter().map(column).collect()
    }

    /// A column that the row transform added is collated as one of any arrays is.
    fn added(&self, name: &str, values: &[Value]) -> Result<ColumnConfig> {
        let chosen = self.collations.iter().find(|(column, _)| column == name);
        let has_others = values.iter().any(|value| !value.is_null() && value.as_tensor().is_none());
        let listed = has_others.then_some(Collation::As(Collate::List));
        let collation = chosen.map(|(_, collation)| collation.clone()).or(listed);
        let request = Request { collation, ..Request::default() };
        let column = Column::tensor(name, DType::F32);
        ColumnConfig::new(&column, &request, self.strict, Decoding::default()).in_column(name)
    }
}
