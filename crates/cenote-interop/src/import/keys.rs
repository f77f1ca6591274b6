//! Finds the dataset's rows by the value of a key column.

use std::{
    hash::{BuildHasher, RandomState},
    ops::Range,
};

use cenote_dataset::Snapshot;
use cenote_format::{Cells, Column, Error, Kind, Number, Result, RowId, Setting, Value};

/// The name under which a source may give row ids.
pub const ROW_ID: &str = "_id";
const ROWS_AT_ONCE: u64 = 1 << 16;

/// 128 bits of a key's text under secret hash keys, which no two keys share in practice. So a row
/// costs 25 bytes, however long its key.
type Digest = [u64; 2];

pub(super) struct Keys {
    name: String,
    hashers: [RandomState; 2],
    /// Sorted.
    rows: Vec<(Digest, RowId)>,
    is_matched: Vec<bool>,
    /// Rows that have no key, and so cannot match.
    keyless: u64,
}

impl Keys {
    pub(super) async fn read(snapshot: &Snapshot, name: &str) -> Result<Self> {
        let mut keys = Self {
            name: name.to_owned(),
            hashers: [RandomState::new(), RandomState::new()],
            rows: Vec::new(),
            is_matched: Vec::new(),
            keyless: 0,
        };
        let column = (name != ROW_ID).then(|| snapshot.schema().column(name)).transpose();
        let column = column.map_err(|error| {
            error.and_text(" (for ").and_setting(Setting::new("on")).and_text(")")
        })?;
        column.map(check).transpose()?;
        for segment in snapshot.segments(&[]).await? {
            for start in (0..segment.len()).step_by(ROWS_AT_ONCE as usize) {
                let part = segment.slice(start..segment.len().min(start + ROWS_AT_ONCE));
                let ids = part.ids().await?;
                let values = match column {
                    Some(_) => part.read(name).await?.into_values()?,
                    None => ids.iter().map(|id| id.0.into()).collect(),
                };
                for (id, value) in ids.iter().zip(values) {
                    match text(&value, column) {
                        Some(text) => keys.rows.push((keys.digest(&text), id)),
                        None => keys.keyless += 1,
                    }
                }
            }
        }
        keys.rows.sort_unstable();
        keys.is_matched = vec![false; keys.rows.len()];
        Ok(keys)
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// The rows with these keys, each with the place of its key. It is an error if a key has none,
    /// or came before, and then none is claimed.
    pub(super) fn claim(&mut self, keys: Cells) -> Result<(Vec<RowId>, Vec<usize>)> {
        let mut claimed: Vec<Range<usize>> = Vec::with_capacity(keys.len());
        for key in keys.into_values()? {
            match self.claim_one(&key) {
                Ok(rows) => claimed.push(rows),
                Err(error) => {
                    claimed.into_iter().for_each(|rows| self.is_matched[rows].fill(false));
                    return Err(error);
                }
            }
        }
        let matches = claimed.into_iter().enumerate();
        Ok(matches
            .flat_map(|(at, rows)| self.rows[rows].iter().map(move |(_, id)| (*id, at)))
            .unzip())
    }

    fn claim_one(&mut self, key: &Value) -> Result<Range<usize>> {
        let name = &self.name;
        let text =
            text(key, None).ok_or_else(|| Error::invalid(format!("it has no key {name:?}")))?;
        let digest = self.digest(&text);
        let start = self.rows.partition_point(|(other, _)| *other < digest);
        let equal = self.rows[start..].iter().take_while(|(other, _)| *other == digest);
        let found = start..start + equal.count();
        if found.is_empty() {
            return Err(Error::invalid(format!("no row of the dataset has the {name} {text:?}")));
        }
        if self.is_matched[start] {
            return Err(Error::invalid(format!("the {name} {text:?} is in the source twice")));
        }
        self.is_matched[found.clone()].fill(true);
        Ok(found)
    }

    /// The dataset's rows that nothing has claimed.
    pub(super) fn unmatched(&self) -> u64 {
        self.keyless + self.is_matched.iter().filter(|is_matched| !**is_matched).count() as u64
    }

    fn digest(&self, text: &str) -> Digest {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(text))
    }
}

/// Refuses a column whose values cannot be compared as keys.
pub(super) fn check(column: &Column) -> Result<()> {
    if column.is_scalar() || (column.kind() == Kind::Text && column.nesting() == 0) {
        return Ok(());
    }
    Err(Error::invalid(format!("the key {:?} is {}; ", column.name(), column.type_name()))
        .and_setting(Setting::new("on"))
        .and_text(" takes a column of text, numbers or classes"))
}

/// A key as text, so that the number 7 in one file matches the text `7` in another.
fn text(value: &Value, column: Option<&Column>) -> Option<String> {
    if let Some(text) = value.as_str() {
        return Some(text.to_owned());
    }
    let number = value.as_number()?;
    match column.filter(|column| column.kind() == Kind::Label) {
        Some(column) => column.classes().name(number.as_int()? as usize).map(str::to_owned),
        None => Some(number.as_int().map_or(number, Number::Int).to_string()),
    }
}
