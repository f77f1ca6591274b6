//! Opens the tables after `FROM`: snapshots, saved views, files and table functions.

mod batches;
mod feed;
mod files;
mod history;
mod memory;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use cenote_dataset::Snapshot;
use cenote_format::{Column, Error, ErrorKind, Kind, Result, Value};
use datafusion::logical_expr::LogicalPlan;
use futures::{FutureExt, future::BoxFuture};
use sqlparser::ast::Query;

pub(crate) use self::{feed::Feed, files::format_of};
use crate::{
    plan::Context,
    resolve::resolve,
    rules::Rules,
    syntax::{ID, Prepared, Sort, Wanted, located, no_table, prepare, shown_name, split_pipe},
    types,
};
pub(crate) use memory::{MemoryTables, memory_table};

/// Tables that one statement may open, with those of the saved views that it reads.
const MAX_TABLES: usize = 300;
/// What each `|>` adds to the seed. Saved views depend on it.
const SEED_STEP: u64 = 0x9E37_79B9_7F4A_7C15;

pub(crate) fn check_count(tables: usize) -> Result<()> {
    match tables > MAX_TABLES {
        true => Err(Error::invalid(format!(
            "more than {MAX_TABLES} tables are read, which is the limit"
        ))),
        false => Ok(()),
    }
}

/// A query whose names are matched, with all that gives it its meaning.
pub(crate) struct Resolved {
    pub(crate) plan: LogicalPlan,
    /// By the numbers in the plan's names for them.
    pub(crate) tables: Vec<Table>,
    pub(crate) seed: u64,
    pub(crate) rules: Rules,
    pub(crate) parameters: Vec<Value>,
    pub(crate) confined_to: Option<u64>,
}

pub(crate) enum Table {
    /// With its number among the statement's sources.
    Snapshot(usize, Snapshot),
    Feed(Arc<Feed>),
    View(String, Arc<Resolved>),
    /// The query before `|>`.
    Earlier(Arc<Resolved>),
}

impl Table {
    /// Its columns as DataFusion's SQL planner sees them. A snapshot's or a view's last is `_id`.
    pub(crate) fn names(&self) -> SchemaRef {
        let field = |column: &Column, data_type: DataType| {
            let is_plain =
                types::is_light(column) && !matches!(column.kind(), Kind::Label | Kind::Json);
            Field::new(column.name(), if is_plain { data_type } else { DataType::Null }, true)
        };
        let id = Field::new(ID, DataType::Int64, false);
        let fields: Vec<Field> = match self {
            Self::Snapshot(_, snapshot) => {
                let columns = snapshot.schema().columns().iter();
                columns.map(|column| field(column, types::data_type(column))).chain([id]).collect()
            }
            Self::Feed(feed) => {
                feed.columns().iter().map(|(column, own)| field(column, own.clone())).collect()
            }
            Self::View(_, view) | Self::Earlier(view) => {
                let fields = view.plan.schema().fields().iter();
                let fields = fields
                    .map(|own| Field::new(shown_name(own.name()), own.data_type().clone(), true));
                fields.filter(|field| field.name() != ID).chain([id]).collect()
            }
        };
        Arc::new(Schema::new(fields))
    }
}

/// What a statement has opened so far.
pub(crate) struct Opened {
    pub(crate) snapshots: Vec<Snapshot>,
    pub(crate) uses_positions: bool,
    pub(crate) warnings: Vec<String>,
    tables: usize,
}

impl Opened {
    pub(crate) fn new(open: Snapshot) -> Self {
        Self { snapshots: vec![open], uses_positions: false, warnings: Vec::new(), tables: 0 }
    }

    /// `own` is the number of the context's snapshot.
    pub(crate) fn resolve<'a>(
        &'a mut self,
        context: &'a Context,
        query: Query,
        own: usize,
    ) -> BoxFuture<'a, Result<Arc<Resolved>>> {
        async move {
            let (earlier, query) = split_pipe(query);
            let (first, seed) = match earlier {
                Some(earlier) => {
                    let earlier = self.resolve(context, earlier, own).await?;
                    // With the same seed, it would draw the same numbers for the same rows.
                    let seed = earlier.seed.wrapping_add(SEED_STEP);
                    (Table::Earlier(earlier), seed)
                }
                None => (Table::Snapshot(own, context.snapshot.clone()), context.seed),
            };
            let Prepared { query, tables: wanted, uses_positions, warnings } =
                prepare(query, context)?;
            self.uses_positions |= uses_positions;
            self.warnings.extend(warnings);
            let mut tables = vec![first];
            for wanted in &wanted[1..] {
                tables.push(self.open(context, wanted).await?);
            }
            let plan = resolve(query, &tables, &context.state)?;
            let parameters = context.parameters.clone();
            Ok(Arc::new(Resolved {
                plan,
                tables,
                seed,
                rules: context.rules,
                parameters,
                confined_to: context.confined_to,
            }))
        }
        .boxed()
    }

    async fn open(&mut self, context: &Context, wanted: &Wanted) -> Result<Table> {
        let place = |error| located(error, wanted.name.span.start);
        self.tables += 1;
        check_count(self.tables).map_err(place)?;
        match self.find(context, wanted).await.map_err(place)? {
            Some(table) => Ok(table),
            None => {
                let views = context.view_names().await?;
                Err(no_table(
                    &wanted.name,
                    views
                        .iter()
                        .map(String::as_str)
                        .chain(wanted.nearby.iter().map(String::as_str)),
                ))
            }
        }
    }

    async fn find(&mut self, context: &Context, wanted: &Wanted) -> Result<Option<Table>> {
        let name = wanted.name.value.as_str();
        let feed = match wanted.sort {
            Sort::Dataset => return self.version(context, None, wanted).await.map(Some),
            Sort::Place => return self.version(context, Some(name), wanted).await.map(Some),
            Sort::Named => return self.named(context, wanted).await,
            Sort::Memory => return Ok(context.pins.read_table(name).map(Table::Feed)),
            Sort::File(format) => {
                let (feed, warnings) = files::open(context, wanted, format).await?;
                self.warnings.extend(warnings);
                feed
            }
            Sort::History => history::history(context, wanted).await?,
            Sort::Diff => history::diff(context, wanted).await?,
            Sort::Batches => batches::batches(context, wanted).await?,
        };
        Ok(Some(Table::Feed(Arc::new(feed))))
    }

    async fn named(&mut self, context: &Context, wanted: &Wanted) -> Result<Option<Table>> {
        let name = &wanted.name.value;
        match context.saved_view(name).await? {
            Some(_) if !wanted.args.is_empty() => {
                Err(Error::invalid("a saved view keeps to its own commit, so it takes no AT"))
            }
            Some((context, query)) => {
                self.snapshots.push(context.snapshot.clone());
                let view = self.resolve(&context, query, self.snapshots.len() - 1).await;
                let view = view.map_err(|error| error.within(format!("view {name:?}")))?;
                Ok(Some(Table::View(name.clone(), view)))
            }
            None if wanted.name.quote_style.is_none() => Ok(None),
            None => match self.version(context, Some(name), wanted).await {
                Err(error) if error.kind() == ErrorKind::NotFound && wanted.args.is_empty() => {
                    Ok(None)
                }
                found => found.map(Some),
            },
        }
    }

    async fn version(
        &mut self,
        context: &Context,
        place: Option<&str>,
        wanted: &Wanted,
    ) -> Result<Table> {
        let reference = match wanted.args.as_slice() {
            [] => None,
            [(None, Value::Text(reference))] => Some(reference.as_str()),
            _ => return Err(Error::invalid("write a version as AT 'name'")),
        };
        let snapshot = context.version(place, reference).await?.snapshot();
        self.snapshots.push(snapshot.clone());
        Ok(Table::Snapshot(self.snapshots.len() - 1, snapshot))
    }
}

/// A table function's arguments in the order of these names, each of which may be left out.
fn arguments<'a, const N: usize>(
    wanted: &'a Wanted,
    names: [&str; N],
) -> Result<[Option<&'a Value>; N]> {
    let (mut values, function) = ([None; N], wanted.name.value.to_lowercase());
    for (place, (name, value)) in wanted.args.iter().enumerate() {
        let at = match name {
            Some(name) => names.iter().position(|own| own == name).ok_or_else(|| {
                let hint = cenote_format::suggest(name, names);
                Error::invalid(format!("{function}() has no argument {name:?}{hint}"))
            })?,
            None if place < N => place,
            None => {
                return Err(Error::invalid(format!(
                    "{function}() takes only: {}",
                    names.join(", ")
                )));
            }
        };
        if values[at].replace(value).is_some() {
            return Err(Error::invalid(format!("{function}() is given {} twice", names[at])));
        }
    }
    Ok(values)
}

/// An argument that is text, if it is given.
fn text<'a>(value: Option<&'a Value>, name: &str) -> Result<Option<&'a str>> {
    let wrong = || Error::invalid(format!("{name} is text, in single quotes"));
    value.map(|value| value.as_str().ok_or_else(wrong)).transpose()
}
