//! One version of a dataset.

use std::{fmt, ops::Range, sync::Arc};

use cenote_format::{
    Codec, Column, ColumnId, DType, Error, IdSet, Result, RowId, Schema, Shape, Value,
    layout::{Forms, Fragment, ObjectName, ObjectType, Patch, Share, Spans, Tree},
};
use cenote_store::Store;

use crate::{
    Cell, Segment, admit::Admitted, chunk::SharedColumn, fetch, locate::no_row, random::os_random,
    storage::Storage, tree::Leaf, writer::Writer,
};

/// One version of a dataset. It never changes, and a clone is cheap.
///
/// Rows are stored in ascending order of their ids. Metadata is read as it is needed, and cached.
#[derive(Clone)]
pub struct Snapshot {
    storage: Storage,
    schema: Arc<Schema>,
    tree: Arc<Tree>,
}

/// What the manifests say about one column. Deleted and replaced cells may count in the dtypes,
/// codecs and shapes until they are compacted away.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// About how many bytes its cells take in storage.
    pub bytes: u64,
    /// The dtypes of its samples.
    pub dtypes: Vec<DType>,
    /// Their codecs.
    pub codecs: Vec<Codec>,
    /// The least length of each axis, if all samples have one rank above 0.
    pub min_shape: Option<Shape>,
    /// The greatest length of each axis.
    pub max_shape: Option<Shape>,
}

impl Snapshot {
    /// Writes rows, each with a value for every column, as a snapshot that no log knows.
    /// Its ids count from 0.
    pub async fn from_rows(
        store: Store,
        schema: Schema,
        rows: impl IntoIterator<Item = Vec<Value>>,
    ) -> Result<Self> {
        let empty = Self::new(Storage::new(store), Arc::new(schema), Tree::default());
        let mut writer = Writer::new(empty.storage.clone(), 0);
        for (id, row) in (0..).zip(rows) {
            let names = empty.schema.columns().iter().map(Column::name);
            if row.len() != names.len() {
                return Err(Error::invalid(format!(
                    "row {id} has {} values for {} columns",
                    row.len(),
                    names.len()
                )));
            }
            writer.ready().await?;
            writer.append(
                &empty.schema,
                RowId(id),
                Admitted::row(&empty.schema, names.zip(row))?,
            )?;
        }
        empty.patched(&writer.flush().await?.into()).await
    }

    /// Its columns and metadata.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// How many rows it has.
    pub fn len(&self) -> u64 {
        self.tree.rows()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where it is stored.
    pub fn store(&self) -> &Store {
        self.storage.store()
    }

    /// Lets links be followed into a folder or a URL prefix, and all below it.
    ///
    /// No link is followed otherwise, unless the variable `CENOTE_ALLOW_LINKS` names its place. The
    /// permission holds for every snapshot and cell of this open dataset, and is not stored.
    pub fn allow_links(&self, place: &str) -> Result<()> {
        self.allow_links_with(place, &[])
    }

    /// Like [`allow_links`](Self::allow_links), with settings for that place's bucket, as
    /// [`Store::open_with`] takes them.
    pub fn allow_links_with(&self, place: &str, settings: &[(String, String)]) -> Result<()> {
        self.storage.links().allow(place, settings)
    }

    /// Opens a place that the dataset itself names, if links may lead there.
    #[doc(hidden)]
    pub async fn open_allowed(&self, location: &str) -> Result<Store> {
        self.storage.links().store_at(location).await
    }

    /// The ids of all its rows.
    pub async fn row_ids(&self) -> Result<IdSet> {
        let mut runs = Vec::new();
        let add = |leaf: &Leaf| runs.extend_from_slice(leaf.fragment().ids.runs());
        self.storage.each_leaf(&self.tree, add).await?;
        Ok(IdSet::from_runs(runs))
    }

    /// The ids of the rows at these positions, which may come in any order.
    pub async fn ids_at(&self, positions: &[u64]) -> Result<Vec<RowId>> {
        Ok(self.id_runs(&positions.into()).await?.iter().map(RowId).collect())
    }

    /// A column's cells in these rows, with their forms and sizes and no payload read.
    pub async fn cells(&self, column: &str, ids: &[RowId]) -> Result<Vec<Cell>> {
        self.locate_ids(column, &ids.iter().map(|id| id.0).collect()).await?.into_cells()
    }

    /// A column's values in these rows. Encoded media stay encoded.
    pub async fn take(&self, column: &str, ids: &[RowId]) -> Result<Vec<Value>> {
        fetch(&self.cells(column, ids).await?).await
    }

    /// One value.
    pub async fn get(&self, column: &str, id: RowId) -> Result<Value> {
        Ok(self.take(column, &[id]).await?.pop().unwrap_or_default())
    }

    /// All its rows, in stored order, with the bounds and sizes of these columns.
    #[doc(hidden)]
    pub async fn segments(&self, columns: &[&str]) -> Result<Vec<Segment>> {
        let ids = columns.iter().map(|name| Ok(self.schema.column(name)?.id()));
        let (columns, mut segments) = (ids.collect::<Result<Vec<_>>>()?, Vec::new());
        let add = |leaf: &Leaf| segments.push(Segment::new(self.clone(), leaf, &columns));
        self.storage.each_leaf(&self.tree, add).await?;
        Ok(segments)
    }

    /// A column's size, dtypes and shapes, from the manifests alone.
    pub async fn summary(&self, column: &str) -> Result<Summary> {
        let column = self.schema.column(column)?;
        let (mut bytes, mut forms, mut scalars) = (0.0, None::<Forms>, false);
        let add = |leaf: &Leaf| {
            let fragment = leaf.fragment();
            for Share { chunk, cells, .. } in fragment.column(column.id()).shares(&fragment.ids) {
                let stats = &chunk.stats;
                bytes += chunk.stored_size() as f64 * cells as f64 / f64::from(stats.rows);
                scalars |= stats.forms.is_none() && stats.nulls < stats.rows;
                forms = forms.take().into_iter().chain(stats.forms.clone()).reduce(Forms::join);
            }
        };
        self.storage.each_leaf(&self.tree, add).await?;
        let plain = || Forms {
            dtypes: column.dtype().into_iter().collect(),
            codecs: Vec::new(),
            shapes: None,
        };
        let Forms { dtypes, codecs, shapes } =
            forms.filter(|_| column.nesting() == 0).unwrap_or_else(plain);
        let (min_shape, max_shape) = shapes.filter(|_| !scalars).unzip();
        Ok(Summary { bytes: bytes.round() as u64, dtypes, codecs, min_shape, max_shape })
    }

    pub(crate) fn shared_column(&self, name: &str) -> Result<SharedColumn> {
        Ok(SharedColumn { index: self.schema.index_of(name)?, schema: self.schema.clone() })
    }
}

/// What `cenote-version` builds on.
#[doc(hidden)]
impl Snapshot {
    pub fn new(storage: Storage, schema: Arc<Schema>, tree: Tree) -> Self {
        Self { storage, schema, tree: Arc::new(tree) }
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The same cells under another schema.
    #[must_use]
    pub fn with_schema(&self, schema: impl Into<Arc<Schema>>) -> Self {
        Self { schema: schema.into(), ..self.clone() }
    }

    /// The same schema over other rows.
    #[must_use]
    pub fn with_tree(&self, tree: Tree) -> Self {
        Self { tree: Arc::new(tree), ..self.clone() }
    }

    /// The snapshot after a change, whose new nodes are in memory only.
    pub async fn patched(&self, patch: &Patch) -> Result<Self> {
        Ok(Self {
            tree: Arc::new(self.storage.patch_tree(&self.tree, patch).await?),
            ..self.clone()
        })
    }

    /// The rows with these ids, and only their cells.
    pub async fn fragment(&self, ids: &IdSet) -> Result<Fragment> {
        let leaves = self.storage.leaves_with(&self.tree, ids).await?;
        Ok(Fragment::concat(
            leaves.iter().map(|leaf| leaf.fragment().only(&leaf.fragment().ids.intersection(ids))),
        ))
    }

    /// The same rows, with the new nodes of scattered changes in far less memory.
    pub fn packed(&self) -> Result<Self> {
        Ok(self.with_tree(self.tree.packed(ObjectName::new(
            ObjectType::Manifest,
            0,
            os_random(),
        ))?))
    }

    /// Ascending ranges that cover all ids. The [`fragment`](Self::fragment) of each is of a bounded size.
    pub async fn windows(&self) -> Result<Vec<Range<u64>>> {
        self.storage.windows(&self.tree).await
    }

    /// One column of the [`fragment`](Self::fragment) with these ids.
    pub async fn spans(&self, column: ColumnId, ids: &IdSet) -> Result<Spans> {
        let mut spans = Vec::new();
        for leaf in self.storage.leaves_with(&self.tree, ids).await? {
            let (live, all) = (&leaf.fragment().ids, leaf.fragment().column(column));
            spans.extend_from_slice(all.only(&live.intersection(ids)).as_slice());
        }
        Ok(spans.into_iter().collect())
    }

    /// Refuses ids that no row has.
    pub async fn require(&self, ids: &IdSet) -> Result<()> {
        let leaves = self.storage.leaves_with(&self.tree, ids).await?;
        let found =
            leaves.iter().flat_map(|leaf| leaf.fragment().ids.intersection(ids).runs().to_vec());
        ids.difference(&IdSet::from_runs(found)).iter().next().map_or(Ok(()), |id| Err(no_row(id)))
    }

    /// The ranges of ids outside which it has the same rows and cells as `other`.
    pub async fn unshared(&self, other: &Self) -> Result<IdSet> {
        self.storage.unshared(&self.tree, &other.tree).await
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snapshot({:?}, {} rows)", self.storage, self.len())
    }
}
