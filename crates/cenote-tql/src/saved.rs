//! Saving a view by name, and opening it with the same rows.

use std::{fmt::Write, sync::Arc};

use arrow::util::display::{ArrayFormatter, FormatOptions};
use async_trait::async_trait;
use cenote_dataset::{
    Cell, RowSource,
    engine::{Located, Runs, locate_column},
};
use cenote_format::{
    Column, Context as _, DType, Error, Result, RowId, Schema,
    layout::{self, CommitId, Operation, Provenance, ViewRecord},
};
use cenote_store::Stats;
use cenote_version::{IfTaken, SavedView};
use datafusion::logical_expr::Volatility;
use sqlparser::ast::Expr;

use crate::{
    View, engine,
    error::Plainly,
    pins::Pins,
    plan::Context,
    rules::{CORRECTIONS, CORRECTIONS_WITHOUT_FILES, Rules},
    syntax,
};

/// The column in which the copy of a materialized view has its rows' ids.
const IDS: &str = "_id in the view";
/// Its item of metadata that says where the query selected `_id`, if it did.
const PLACE: &str = "selected";
const WAY_OUT: &str = "or keep a copy of the rows with CREATE MATERIALIZED VIEW";

/// The context and the text that give a saved view's rows.
pub(crate) async fn context(outer: &Context, view: &SavedView) -> Result<(Context, String)> {
    let record = view.record();
    // A copy is read without its query.
    let rules = if view.materialized { Rules::CURRENT } else { Rules(record.rules) };
    if rules > Rules::CURRENT {
        return Err(Error::unsupported("a newer Cenote saved it; upgrade to open it"));
    }
    let dataset = outer.dataset.at(&record.copy.unwrap_or(record.commit).to_string()).await?;
    let (seed, pins) = (record.seed, Pins::of(&record.pins));
    let text = match record.copy {
        Some(_) => format!("SELECT \"{IDS}\" AS _id, * EXCLUDE (\"{IDS}\")"),
        None => record.query.clone(),
    };
    Ok((Context { seed, rules, pins, parameters: Vec::new(), ..outer.at(&dataset) }, text))
}

pub(crate) fn reads_files(pins: &layout::Pins) -> bool {
    pins.outside.iter().any(|table| table.commit.is_none())
}

/// Whether answers have been corrected since its query gave the rows that it was saved with.
pub(crate) fn predates_corrections(view: &SavedView) -> bool {
    let has_files = reads_files(&view.record().pins);
    let latest = if has_files { CORRECTIONS } else { CORRECTIONS_WITHOUT_FILES };
    view.record().corrections < latest && !view.materialized
}

/// The error of a saved view's query, which may come from how files are read now.
fn explained(error: Error, view: &SavedView) -> Error {
    if !predates_corrections(view) || !reads_files(&view.record().pins) {
        return error;
    }
    error.and_text(" (an earlier Cenote saved it, whose reading of files has been corrected)")
}

impl View {
    pub(crate) async fn open(outer: &Context, name: &str) -> Result<Self> {
        let saved = outer.dataset.saved_view(name).await?;
        let open = async {
            let (context, text) = context(outer, &saved).await?;
            let view = Self::new(context, &text).await.map_err(|error| explained(error, &saved))?;
            let warning = view.check(&saved)?;
            let ids = view.context().snapshot.schema().get(IDS).filter(|_| saved.materialized);
            let place = |ids: &Column| Some(ids.metadata().get(PLACE)?.as_u64()? as usize);
            let place = ids.map_or(view.selected_id(), place);
            Ok::<_, Error>(view.with_selected_id(place).with_warning(warning))
        };
        open.await.within(|| format!("the view {:?}", saved.name))
    }

    /// Replaces a saved view by what its query gives now, on the same commits, seed and rules.
    pub(crate) async fn save_again(outer: &Context, name: &str) -> Result<SavedView> {
        let saved = outer.dataset.saved_view(name).await?;
        let save = async {
            if saved.materialized {
                return Err(Error::invalid(
                    "it is a copy of rows; to make that anew, use CREATE OR REPLACE MATERIALIZED VIEW",
                ));
            }
            let (context, text) = context(outer, &saved).await?;
            Self::new(context, &text).await?.save_query(&saved.name, IfTaken::Replace).await
        };
        save.await.within(|| format!("the view {:?}", saved.name))
    }

    /// Saves it in its dataset under a name that no view has. [`Query::view`](crate::Query::view)
    /// and `FROM name` then give these rows, whatever is committed or expired later.
    ///
    /// Only the query is stored. One that uses `NOW()`, a parameter, a table in memory or a function
    /// of your own is refused, and one that reads a file fails to open once that file gives other rows.
    pub async fn save(&self, name: &str) -> Result<SavedView> {
        engine::plan(self.save_query(name, IfTaken::Refuse)).await
    }

    /// Like [`save`](Self::save), in place of any view of that name.
    pub async fn save_over(&self, name: &str) -> Result<SavedView> {
        engine::plan(self.save_query(name, IfTaken::Replace)).await
    }

    pub(crate) async fn save_query(&self, name: &str, if_taken: IfTaken) -> Result<SavedView> {
        self.check_repeatable().await.within(|| format!("cannot save the view {name:?}"))?;
        let (pins, mut keeps) = self.context().pins.to_save();
        let record = self.record(pins)?;
        keeps.insert(record.commit);
        self.context().dataset.save_view(name, ViewRecord { keeps, ..record }, if_taken).await
    }

    pub(crate) async fn save_copy(&self, name: &str, if_taken: IfTaken) -> Result<SavedView> {
        let mut schema =
            Schema::new(
                [Column::scalar(IDS, DType::I64).with_metadata(PLACE, self.selected_id())],
            )?;
        self.schema().columns().iter().try_for_each(|column| schema.add(column.clone()))?;
        *schema.metadata_mut(None)? = self.schema().metadata().clone();
        let (record, rows) = (self.record(Default::default())?, WithIds(self.clone(), schema));
        self.context().dataset.save_copied_view(name, record, if_taken, Arc::new(rows)).await
    }

    fn record(&self, pins: layout::Pins) -> Result<ViewRecord> {
        let commit = self.commit().map(|commit| commit.id);
        let unborn = || Error::invalid("a view is saved in a dataset, and this has no commit yet");
        Ok(ViewRecord {
            query: self.context().pins.without_secrets(self.text()),
            commit: commit.ok_or_else(unborn)?,
            seed: self.context().seed,
            rules: self.context().rules.0,
            corrections: CORRECTIONS,
            slot: 0,
            time: 0,
            rows: self.len(),
            digest: self.digest(reads_files(&pins))?,
            pins,
            copy: None,
            keeps: Default::default(),
        })
    }

    /// Refuses a query that another program, or this one later, would answer otherwise.
    async fn check_repeatable(&self) -> Result<()> {
        let context = self.context();
        if let Some(name) = context.pins.table_read() {
            return Err(Error::invalid(format!(
                "it reads the table {name:?}, which is only in this process's memory; write that \
                 to a file or a dataset and query it there, {WAY_OUT}"
            )));
        }
        if !context.parameters.is_empty() {
            return Err(Error::invalid(format!(
                "its parameters cannot be saved; write their values in the query, {WAY_OUT}"
            )));
        }
        if context.pins.without_secrets(self.text()) != self.text() {
            return Err(Error::invalid(format!(
                "a URL in it may hold a credential, which every reader of the dataset would see; \
                 leave out its user and its query, {WAY_OUT}"
            )));
        }
        let query = syntax::parse(self.text(), context.snapshot.schema())?.into_query()?;
        let mut changing = None;
        syntax::walk::read_expressions(&query, |expr| {
            let Expr::Function(function) = expr else { return };
            let name = function.name.to_string().trim_matches(['"', '`']).to_lowercase();
            let known = context.state.scalar_functions().get(&name);
            let changes =
                known.is_some_and(|known| known.signature().volatility != Volatility::Immutable);
            if changes && name != "random" {
                changing.get_or_insert(name.to_uppercase());
            }
        });
        if let Some(name) = changing {
            return Err(Error::invalid(format!(
                "{name}() gives another value each time; write a value in its place, {WAY_OUT}"
            )));
        }
        context.pins.next_query();
        let plain = Context { state: Arc::new(engine::state()), ..context.clone() };
        plain.plan(query).await.map(drop).map_err(|error| match error.kind() {
            cenote_format::ErrorKind::Unavailable | cenote_format::ErrorKind::Corrupt => error,
            _ => Error::invalid(format!(
                "other programs could not open it ({error}); use only TQL's own functions, {WAY_OUT}"
            )),
        })
    }

    /// Refuses rows that are not those that were saved, and gives a warning if it cannot tell.
    pub(crate) fn check(&self, saved: &SavedView) -> Result<Option<String>> {
        let record = saved.record();
        let has_files = reads_files(&record.pins);
        let is_old = predates_corrections(saved);
        let save_again = format!("ALTER VIEW \"{}\" SAVE AGAIN", saved.name.replace('"', "\"\""));
        if (self.len(), self.digest(has_files)?) == (record.rows, record.digest) {
            return Ok((is_old && !has_files && self.may_be_corrected()).then(|| {
                format!(
                    "an earlier Cenote saved the view {:?}, and kept no hash of its values. Answers \
                     have been corrected since, as for NaN, so they may differ now; to accept them, \
                     on the same commit and seed, run {save_again}",
                    saved.name
                )
            }));
        }
        let files = record.pins.outside.iter().filter(|table| table.commit.is_none());
        let files = files.map(|table| table.location.as_str()).collect::<Vec<_>>().join(" or ");
        const CORRECTED: &str = "an earlier Cenote saved it, whose answer has been corrected";
        let (cause, remedy) = match (has_files, is_old) {
            (true, false) => (format!("{files} has changed"), "restore it, or "),
            (true, true) => {
                (format!("{files} has changed, or {CORRECTED}"), "restore the file, or ")
            }
            (false, true) => (CORRECTED.to_owned(), ""),
            (false, false) => (
                "this build or machine answers its query otherwise".to_owned(),
                "open it where it was saved, or ",
            ),
        };
        let message = format!(
            "it does not give the {} rows that were saved, since {cause}; {remedy}save the view \
             again, on the same commit and seed, with {save_again}",
            record.rows
        );
        Err(if is_old && !has_files { Error::invalid(message) } else { Error::corrupt(message) })
    }

    /// A hash that tells whether running its query again gave the same rows.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> Result<u64> {
        let pins = &self.context().pins;
        let may_change = reads_files(&pins.to_save().0) || pins.table_read().is_some();
        let mut hash = Fnv(self.digest(may_change)?);
        let origin = self.origin();
        let parts = origin.commit.iter().chain(&origin.query).chain(&origin.others);
        parts.for_each(|part| hash.add(part.as_bytes()));
        Ok(hash.0)
    }

    /// A hash of its ids and, if `with_values`, of its columns and all that it holds for them.
    fn digest(&self, with_values: bool) -> Result<u64> {
        let mut hash = Fnv(0xcbf2_9ce4_8422_2325);
        (0..self.len()).for_each(|at| hash.add(&self.id_at(at).0.to_le_bytes()));
        for column in self.schema().columns().iter().filter(|_| with_values) {
            hash.add(format!("{}\0{}\0", column.name(), column.type_name()).as_bytes());
        }
        for array in self.held_arrays().filter(|_| with_values) {
            let options = FormatOptions::new().with_null("\u{1}");
            let values = ArrayFormatter::try_new(array, &options).plainly()?;
            for row in 0..array.len() {
                values.value(row).write(&mut hash).plainly()?;
                hash.add(&[0xff]);
            }
        }
        Ok(hash.0)
    }
}

/// The 64-bit FNV-1a hash.
struct Fnv(u64);

impl Fnv {
    fn add(&mut self, bytes: &[u8]) {
        let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        self.0 = bytes.iter().fold(self.0, step);
    }
}

impl Write for Fnv {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.add(text.as_bytes());
        Ok(())
    }
}

/// A view with its ids as one more column.
struct WithIds(View, Schema);

#[async_trait]
impl RowSource for WithIds {
    fn schema(&self) -> &Schema {
        &self.1
    }

    fn len(&self) -> u64 {
        self.0.len()
    }

    async fn ids(&self, positions: &[u64]) -> Result<Vec<RowId>> {
        self.0.ids(positions).await
    }

    async fn locate(&self, column: &str, positions: &[u64]) -> Result<Vec<Cell>> {
        self.locate_runs(column, &positions.into(), u64::MAX).await?.into_cells()
    }

    fn is_computed(&self, column: &str) -> bool {
        self.0.is_computed(column)
    }

    async fn locate_runs(&self, column: &str, positions: &Runs, budget: u64) -> Result<Located> {
        let column = if column == IDS { RowId::COLUMN } else { column };
        locate_column(&self.0, column, positions, budget).await
    }

    fn stats(&self) -> Stats {
        self.0.stats()
    }

    async fn provenance(&self, operation: Operation, _: Option<CommitId>) -> Result<Provenance> {
        // The view's commit is the copy's parent.
        self.0.provenance(operation, self.0.commit().map(|commit| commit.id)).await
    }
}
