//! What a statement's names stand for: other versions, other datasets, files and saved views.
//!
//! Each is looked up once and recorded. A saved view is planned from such a record, so its names
//! mean for good what they meant when it was saved.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use cenote_format::{
    Context as _, Error, ErrorKind, Result,
    layout::{self, CommitId, Operation, Outside, Provenance, Recipe, Source},
};
use cenote_store::{Store, secrets::mask_credentials};
use cenote_tables::engine::Pattern;
use cenote_version::{Dataset, SavedView};
use futures::future::BoxFuture;
use sqlparser::ast::Query;

use crate::{
    View,
    plan::Context,
    remote::not_on_a_cluster,
    saved, syntax,
    tables::{Feed, MemoryTables},
};

/// How often one query may enter a saved view, and how deep.
const MAX_VIEWS: (usize, usize) = (256, 16);

/// Clones share one record.
#[derive(Clone, Default)]
pub(crate) struct Pins {
    record: Arc<Mutex<Record>>,
    /// Inside a saved view, the only names that there are.
    saved: Option<Arc<layout::Pins>>,
    /// Whether those names are a client's own, which may lead anywhere, and no saved view's.
    is_sent: bool,
    depth: usize,
    /// The places of a saved view whose query this one goes on from.
    inherited: BTreeSet<Outside>,
    /// The session's tables, which no saved view sees.
    tables: MemoryTables,
    /// The commits that one view has read beside its own.
    commits: Arc<Mutex<BTreeSet<String>>>,
}

#[derive(Clone, Default)]
struct Record {
    /// The names of the statement's own text.
    own: layout::Pins,
    /// The rest also covers the views that it reads.
    keeps: BTreeSet<CommitId>,
    datasets: Vec<Dataset>,
    files: BTreeSet<String>,
    /// The names of the session's tables that it has read.
    tables: BTreeSet<String>,
    views_entered: usize,
    /// About the saved views that it reads.
    warnings: BTreeSet<String>,
}

impl Pins {
    /// For a statement that may read these tables.
    pub(crate) fn with_tables(tables: &MemoryTables) -> Self {
        Self { tables: tables.clone(), ..Self::default() }
    }

    /// For a query that starts with this one, whose names keep their meanings, and may read more tables.
    pub(crate) fn continued(&self, more: &MemoryTables) -> Result<Self> {
        let record = Record { views_entered: 0, ..self.record().clone() };
        let mut tables = self.tables.clone();
        for (name, table) in more {
            let is_read = record.tables.contains(name)
                || record.own.views.contains_key(name)
                || record.own.outside.iter().any(|table| table.name.to_lowercase() == *name);
            let old = tables.insert(name.clone(), table.clone());
            if is_read && !old.is_some_and(|old| Arc::ptr_eq(&old, table)) {
                return Err(Error::invalid(format!(
                    "the view already reads a table {name:?}; give the new one another name"
                )));
            }
        }
        let saved = self.saved.iter().flat_map(|pins| &pins.outside);
        let inherited = saved.chain(&self.inherited).cloned().collect();
        Ok(Self { record: Arc::new(record.into()), inherited, tables, ..Self::default() })
    }

    pub(crate) fn has_table(&self, name: &str) -> bool {
        self.tables.contains_key(&name.to_lowercase())
    }

    pub(crate) fn read_table(&self, name: &str) -> Option<Arc<Feed>> {
        let (name, table) = self.tables.get_key_value(&name.to_lowercase())?;
        self.record().tables.insert(name.clone());
        Some(table.clone())
    }

    /// The name of one of the session's tables that it has read.
    pub(crate) fn table_read(&self) -> Option<String> {
        self.record().tables.first().cloned()
    }

    /// For a saved view that is opened by itself.
    pub(crate) fn of(pins: &layout::Pins) -> Self {
        let record = Record { own: pins.clone(), ..Record::default() };
        let (record, saved) = (Arc::new(record.into()), Some(Arc::new(pins.clone())));
        Self { record, saved, ..Self::default() }
    }

    /// For a query that another process has planned, from what [`to_send`](Self::to_send) gave there.
    pub(crate) fn received(pins: &layout::Pins, is_saved: bool) -> Self {
        Self { is_sent: !is_saved, ..Self::of(pins) }
    }

    /// The names of the query that is being planned, and whether they are a saved view's.
    pub(crate) fn to_send(&self) -> Result<(layout::Pins, bool)> {
        if let Some(name) = self.table_read() {
            return Err(not_on_a_cluster(&format!("a query on the table {name:?} in memory")));
        }
        let pins = self.saved.as_deref().cloned().unwrap_or_else(|| self.record().own.clone());
        let is_url = |table: &&Outside| table.location.contains("://");
        match pins.outside.iter().filter(is_url).find(|table| may_hold_a_secret(table)) {
            None => Ok((pins, self.saved.is_some())),
            Some(Outside { location, .. }) => Err(Error::invalid(format!(
                "the URL of {location:?} may hold a credential, and none is sent to a cluster; leave \
                 out its user and its query, and give the executors their own"
            ))),
        }
    }

    /// The locations of the files that it has read.
    pub(crate) fn files(&self) -> Vec<String> {
        self.record().files.iter().cloned().collect()
    }

    /// For a view inside the statement, whose [`commits`](Self::commits) are its own.
    pub(crate) fn apart(&self) -> Self {
        Self { commits: Arc::default(), ..self.clone() }
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What a name already stands for. In a saved view each one does.
    fn find<T>(&self, name: &str, get: impl Fn(&layout::Pins) -> Option<T>) -> Result<Option<T>> {
        let Some(saved) = &self.saved else { return Ok(get(&self.record().own)) };
        let unknown = || Error::not_found(format!("the view was saved without {name:?}"));
        get(saved).map(Some).ok_or_else(unknown)
    }

    fn pin(&self, add: impl FnOnce(&mut layout::Pins)) {
        if self.saved.is_none() {
            add(&mut self.record().own);
        }
    }

    fn note(&self, dataset: &Dataset) {
        let id = |dataset: &Dataset| dataset.commit().map(|commit| commit.id);
        let mut commits = self.commits.lock().unwrap_or_else(PoisonError::into_inner);
        commits.extend(id(dataset).map(|id| id.to_string()));
        let mut record = self.record();
        if record.datasets.iter().all(|known| id(known) != id(dataset)) {
            record.datasets.push(dataset.clone());
        }
    }

    /// The statement's own names, and the other commits of its dataset that it reads.
    pub(crate) fn to_save(&self) -> (layout::Pins, BTreeSet<CommitId>) {
        let record = self.record();
        (record.own.clone(), record.keeps.clone())
    }

    /// The commits that it has read beside the open one, sorted.
    pub(crate) fn commits(&self) -> Vec<String> {
        self.commits.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    /// Whether it has read anything but the open snapshot.
    pub(crate) fn has_sources(&self) -> bool {
        let record = self.record();
        !record.datasets.is_empty() || !record.files.is_empty() || !record.tables.is_empty()
    }

    /// The statement's text, with no user or query in its tables' URLs, and no credential in others.
    pub(crate) fn without_secrets(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for table @ Outside { name, location, .. } in &self.record().own.outside {
            if may_hold_a_secret(table) {
                for written in [name.replace('"', "\"\""), name.replace('\'', "''")] {
                    text = text.replace(&written, location);
                }
            }
        }
        mask_credentials(&text).into_owned()
    }

    /// What a user should know of the saved views that it has read.
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.record().warnings.iter().cloned().collect()
    }

    /// Starts to count the views of another query of the statement.
    pub(crate) fn next_query(&self) {
        self.record().views_entered = 0;
    }
}

/// A location's folder with its slash, its last part, and a URL's query with its `?`.
fn split_location(location: &str) -> (&str, &str, &str) {
    let query = location.find('?').filter(|_| location.contains("://"));
    let (path, query) = location.split_at(query.unwrap_or(location.len()));
    match path.rfind('/') {
        Some(slash) => (&path[..=slash], &path[slash + 1..], query),
        None => ("./", path, query),
    }
}

fn may_hold_a_secret(Outside { name, location, .. }: &Outside) -> bool {
    name.contains("://") && name.trim_end_matches('/') != location
}

impl Context {
    /// The same settings on another version.
    pub(crate) fn at(&self, dataset: &Dataset) -> Self {
        let dataset = dataset.detached();
        Self { snapshot: dataset.snapshot(), dataset, ..self.clone() }
    }

    /// A version of the dataset, or with a `place` of another.
    pub(crate) async fn version(
        &self,
        place: Option<&str>,
        reference: Option<&str>,
    ) -> Result<Dataset> {
        let dataset = match (place, reference) {
            (None, None) => return Ok(self.dataset.clone()),
            (None, Some(reference)) => self.own_version(reference).await?,
            (Some(place), reference) => self.other_dataset(place, reference).await?,
        };
        self.pins.note(&dataset);
        Ok(dataset)
    }

    async fn own_version(&self, reference: &str) -> Result<Dataset> {
        let pinned = self.pins.find(reference, |pins| pins.versions.get(reference).copied())?;
        let name = pinned.map_or_else(|| reference.to_owned(), String::from);
        let dataset = self.dataset.at(&name).await?;
        if let Some(commit) = dataset.commit() {
            self.pins.pin(|pins| _ = pins.versions.insert(reference.to_owned(), commit.id));
            self.pins.record().keeps.insert(commit.id);
        }
        Ok(dataset)
    }

    async fn other_dataset(&self, name: &str, reference: Option<&str>) -> Result<Dataset> {
        let is_it = |table: &&Outside| {
            table.commit.is_some() && table.name == name && table.reference.as_deref() == reference
        };
        let pinned = self.pins.find(name, |pins| pins.outside.iter().find(is_it).cloned())?;
        let store = self.open_outside(name, pinned.as_ref()).await?;
        let commit = pinned.and_then(|table| table.commit).map(String::from);
        let dataset = match commit.as_deref().or(reference) {
            Some(reference) => Dataset::open_at(store, reference).await?,
            None => Dataset::open(store).await?,
        };
        let table = Outside {
            name: name.to_owned(),
            reference: reference.map(str::to_owned),
            location: dataset.store().location().to_owned(),
            commit: dataset.commit().map(|commit| commit.id),
        };
        self.pins.pin(|pins| _ = pins.outside.insert(table));
        Ok(dataset)
    }

    /// A store for the file of this name, or for each that a pattern in its last part stands for.
    pub(crate) async fn files(&self, name: &str) -> Result<Vec<Store>> {
        let is_it = |table: &&Outside| table.commit.is_none() && table.name == name;
        let pinned = self.pins.find(name, |pins| pins.outside.iter().find(is_it).cloned())?;
        let file = self.open_outside(name, pinned.as_ref()).await;
        let saved = pinned.as_ref().filter(|_| self.pins.saved.is_some());
        let (folder, last, query) = split_location(saved.map_or(name, |table| &table.location));
        let mut pattern = Pattern::parse(last)?;
        if let Some(file) = file.as_ref().ok().filter(|_| pattern.is_some())
            && file.size("").await.is_ok()
        {
            pattern = None;
        }
        let (location, stores) = if let Some(pattern) = pattern {
            // Each file is opened as a name of its own is, since a link could lead anywhere.
            let open = |path: &str| {
                let location = format!("{folder}{path}{query}");
                let pin =
                    saved.map(|table| Outside { location: location.clone(), ..table.clone() });
                async move { self.open_outside(&location, pin.as_ref()).await }
            };
            let folder = open("").await?;
            let location = format!("{}/{last}", folder.location().trim_end_matches('/'));
            let mut stores = Vec::new();
            for path in pattern.names_in(&folder).await.within(|| &location)? {
                stores.push(open(&path).await?);
            }
            (location, stores)
        } else {
            let file = file?;
            (file.location().to_owned(), vec![file])
        };
        if stores.is_empty() {
            return Err(Error::not_found(format!("no file matches {location}")));
        }
        self.pins.record().files.extend(stores.iter().map(|store| store.location().to_owned()));
        let table = Outside { name: name.to_owned(), reference: None, location, commit: None };
        self.pins.pin(|pins| _ = pins.outside.insert(table));
        Ok(stores)
    }

    /// Anyone can write any location into a dataset, so a saved view reads only where links may lead.
    async fn open_outside(&self, name: &str, pinned: Option<&Outside>) -> Result<Store> {
        self.check_outside(name)?;
        let is_saved =
            |table: &&Outside| self.pins.saved.is_some() || self.pins.inherited.contains(*table);
        match pinned.filter(is_saved) {
            Some(Outside { location, .. }) if self.pins.is_sent => Ok(Store::open(location)?),
            Some(Outside { location, .. }) => {
                let store = self.snapshot.open_allowed(location).await;
                store.within(|| format!("its link to {location:?}"))
            }
            None => {
                let store = Store::open(name)?;
                match store.local_path().and_then(|path| path.to_str()) {
                    // Absolute, as lineage and a saved view need it.
                    Some(path) => Ok(Store::open(path)?),
                    None => Ok(store),
                }
            }
        }
    }

    /// The query of a saved view, and the context to plan it in.
    pub(crate) async fn saved_view(&self, name: &str) -> Result<Option<(Self, Query)>> {
        let key = name.to_lowercase();
        let view = match self.pins.find(name, |pins| pins.views.get(&key).copied()) {
            Ok(Some(slot)) => self.dataset.view_saved_in(slot, name).await,
            Ok(None) => self.dataset.saved_view(name).await,
            Err(error) => Err(error),
        };
        let view = match view {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            view => view?,
        };
        self.pins.pin(|pins| _ = pins.views.insert(key, view.record().slot));
        let entered = self.enter(&view).await;
        entered.within(|| format!("the view {:?}", view.name)).map(Some)
    }

    async fn enter(&self, view: &SavedView) -> Result<(Self, Query)> {
        let entered = {
            let mut record = self.pins.record();
            record.keeps.extend(&view.record().keeps);
            record.views_entered += 1;
            record.views_entered
        };
        if entered > MAX_VIEWS.0 || self.pins.depth >= MAX_VIEWS.1 {
            return Err(Error::invalid(format!(
                "a query reads at most {} saved views, {} inside one another; materialize some",
                MAX_VIEWS.0, MAX_VIEWS.1
            )));
        }
        let (mut context, text) = saved::context(self, view).await?;
        context.pins.record = self.pins.record.clone();
        context.pins.commits = self.pins.commits.clone();
        context.pins.depth = self.pins.depth + 1;
        self.pins.note(&context.dataset);
        // Nothing but running it shows that its files are what they were, or that a correction has
        // left its rows alone. Inside another saved view, the digest of that one shows the second.
        if saved::reads_files(&view.record().pins)
            || (saved::predates_corrections(view) && self.pins.saved.is_none())
        {
            let warning = run(&context, &text).await?.check(view)?;
            self.pins.record().warnings.extend(warning);
        }
        let query = syntax::parse(&text, context.snapshot.schema())?.into_query()?;
        Ok((context, query))
    }

    /// The names of the saved views.
    pub(crate) async fn view_names(&self) -> Result<Vec<String>> {
        Ok(self.dataset.views().await?.into_iter().map(|view| view.name).collect())
    }

    /// The statement's text as others may see it, with what its parameters were.
    pub(crate) fn shown(&self, text: &str) -> String {
        let mut text = self.pins.without_secrets(text);
        for (number, value) in (1..).zip(&self.parameters) {
            let value = match (value.as_str(), value.as_number(), value.form()) {
                (Some(text), ..) => {
                    let text = self.pins.without_secrets(text);
                    format!("{:?}", text.chars().take(200).collect::<String>())
                }
                (_, Some(number), _) => number.to_string(),
                (.., form) => form.map_or_else(|| "NULL".to_owned(), |form| form.to_string()),
            };
            text += &format!("\n-- ${number} = {value}");
        }
        text
    }

    /// What a commit on top of `parent` records of the statement. `own` is its dataset, if that
    /// counts as a source.
    pub(crate) async fn provenance(
        &self,
        (operation, text): (Operation, &str),
        own: Option<&Dataset>,
        parent: Option<CommitId>,
    ) -> Result<Provenance> {
        let (others, files) = {
            let record = self.pins.record();
            let tables = record.tables.iter().map(|name| format!("memory://{name}"));
            (
                record.datasets.clone(),
                record.files.iter().cloned().chain(tables).collect::<Vec<_>>(),
            )
        };
        let (mut provenance, mut sources) = (Provenance::default(), Vec::new());
        for dataset in own.into_iter().cloned().chain(others).collect::<Vec<_>>() {
            let commit = dataset.commit().map(|commit| commit.id);
            let source = Source::new(dataset.store().location(), commit, None);
            if !sources.contains(&source) {
                sources.push(source);
                provenance.merge(dataset.ancestry_for(parent).await?);
            }
        }
        sources.extend(files.iter().map(|file| Source::new(file, None, None)));
        let query = Some(self.shown(text));
        provenance.recipes.push(Recipe { operation, sources, query, seed: self.seed });
        Ok(provenance)
    }
}

/// Boxed, since planning it may enter another view.
fn run<'a>(context: &Context, text: &'a str) -> BoxFuture<'a, Result<View>> {
    Box::pin(View::new(context.clone(), text))
}
