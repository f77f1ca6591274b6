//! Rows into sequences under `GROUP BY`, and back under `UNGROUP BY SPLIT`.

use arrow::{array::AsArray, datatypes::DataType};
use cenote_format::{Error, Kind, Result};
use datafusion::{
    common::UnnestOptions,
    functions::core::expr_fn::greatest,
    functions_nested::{length::array_length, range::range_udf},
    logical_expr::{Expr, cast},
};

use super::{Lowering, Relation, kernel::kernel, relation::Key};
use crate::{
    error::not_yet,
    functions::{self, SUBSCRIPT, payload},
    sources::Slot,
    types::{self, Origin, Typed, packed},
};

/// A column that `GROUP BY` gathered, with what `UNGROUP BY` needs to undo that.
#[derive(Clone)]
pub(super) struct Gathered {
    pub(super) sequence: Expr,
    /// Where its items are stored, with the list of their ids, if it holds references.
    pub(super) cells: Option<(Slot, Expr)>,
    /// The list of the `_id`s of its rows.
    pub(super) ids: Option<Expr>,
}

/// What a list holds for each row in place of a value: a stored tensor's id, or else the value.
pub(super) fn item(value: &Typed) -> Typed {
    match value.origin.as_ref().filter(|_| value.is_packed()) {
        Some(origin) => Typed::plain(origin.id.clone(), DataType::Int64),
        None => payload(value.clone()),
    }
}

impl Lowering {
    /// Sequences of these values, from the lists of their [`item`]s.
    pub(super) fn sequences(
        &mut self,
        rows: &mut Relation,
        lists: impl Iterator<Item = (Typed, Typed)>,
        ids: Option<Expr>,
    ) -> Result<Vec<Typed>> {
        let sequence = |(value, list): (Typed, Typed)| {
            let Some(Origin { slot, .. }) = value.origin.clone().filter(|_| value.is_packed())
            else {
                return (list, None);
            };
            let references = move |args: &[_]| packed::gathered(slot, AsArray::as_list(&args[0]));
            let call = kernel("gathered", slot.to_bits(), packed::data_type(), references);
            (
                Typed::new(call.call(vec![list.expr.clone()]), value.column.into_sequence()),
                Some((slot, list.expr)),
            )
        };
        let (mut sequences, cells): (Vec<Typed>, Vec<_>) = lists.map(sequence).unzip();
        self.keep(rows, sequences.iter_mut().map(|sequence| &mut sequence.expr).collect())?;
        let gathered = |(sequence, cells): (&Typed, _)| Gathered {
            sequence: sequence.expr.clone(),
            cells,
            ids: ids.clone(),
        };
        rows.gathered.extend(sequences.iter().zip(cells).map(gathered));
        Ok(sequences)
    }

    /// Makes a row of each item of these lists, side by side, and each list the column of its items.
    pub(super) fn spread(&mut self, rows: &mut Relation, mut lists: Vec<&mut Expr>) -> Result<()> {
        self.force(rows, lists.iter_mut().map(|list| &mut **list).collect())?;
        let mut added = Vec::new();
        for list in lists {
            *list = self.name(std::mem::take(list), &mut added);
        }
        rows.unnest(added, UnnestOptions::new().with_preserve_nulls(false))
    }

    /// A row for each item of the sequences, in their order. The other columns are repeated.
    pub(super) fn ungroup(&mut self, rows: &mut Relation) -> Result<()> {
        let mut columns = std::mem::take(&mut rows.columns);
        let (mut ids, mut lengths, mut splits) = (None, Vec::new(), Vec::new());
        for (at, value) in columns.iter().enumerate() {
            if value.column.nesting() <= usize::from(value.column.kind() == Kind::Polygons) {
                continue;
            }
            let known = rows.gathered.iter().find(|known| known.sequence == value.expr);
            ids = ids.or(known.and_then(|known| known.ids.clone()));
            let split = match known.and_then(|known| known.cells.clone()) {
                Some((slot, ids)) => Split::Ids(slot, ids),
                None if value.origin.is_some()
                    && !types::is_light(&types::item_of(&value.column)) =>
                {
                    Split::Later
                }
                None => Split::Items(functions::list(value.clone())?.into()),
            };
            splits.push((at, split));
        }
        if splits.is_empty() {
            return Err(Error::invalid(
                "UNGROUP BY SPLIT needs a sequence, such as GROUP BY gathers; UNNEST(x) makes rows of a tensor",
            ));
        }
        self.keep(rows, splits.iter_mut().filter_map(|(_, split)| split.list()).collect())?;
        for (at, split) in &mut splits {
            lengths.push(match split.list() {
                Some(list) => cast(array_length(list.clone()), DataType::Int64),
                None => {
                    item_at(call("shape", vec![columns[*at].clone()])?, Typed::literal(0i64))?.expr
                }
            });
        }
        let mut place = range_udf().call(vec![greatest(lengths)]);
        let lists = splits.iter_mut().filter_map(|(_, split)| split.list());
        self.spread(rows, lists.chain(&mut ids).chain([&mut place]).collect())?;
        let place = Typed::plain(place, DataType::Int64);
        for (at, split) in splits {
            columns[at] = match split {
                Split::Ids(slot, id) => {
                    functions::stored(Origin { slot, id }, self.sources.planned_column(slot))
                }
                Split::Later => item_at(columns[at].clone(), place.clone())?,
                Split::Items(list) => {
                    let DataType::List(item) = &list.data_type else {
                        return Err(not_yet("UNGROUP BY of this type"));
                    };
                    let (data_type, column) =
                        (item.data_type().clone(), types::item_of(&list.column));
                    Typed { expr: list.expr, data_type, column, origin: None }
                }
            };
        }
        rows.order.push(Key::ascending(place));
        (rows.columns, rows.id) = (columns, ids.or(rows.id.take()));
        Ok(())
    }
}

/// How the items of a sequence become a column.
enum Split {
    /// They are stored cells, with this list of ids.
    Ids(Slot, Expr),
    /// They are the tensors of one stored cell, which is read when one of them is needed.
    Later,
    /// They are in this list.
    Items(Box<Typed>),
}

impl Split {
    fn list(&mut self) -> Option<&mut Expr> {
        match self {
            Self::Ids(_, list) => Some(list),
            Self::Items(list) => Some(&mut list.expr),
            Self::Later => None,
        }
    }
}

fn call(name: &str, args: Vec<Typed>) -> Result<Typed> {
    functions::find(name).ok_or_else(|| not_yet(name))?.bind(args)
}

fn item_at(value: Typed, index: Typed) -> Result<Typed> {
    call(SUBSCRIPT, vec![value, Typed::literal("_"), index])
}
