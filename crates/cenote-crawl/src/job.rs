//! A job and the progress of its shares, as the dataset's metadata holds them.
//!
//! `urls/NAME` fixes what the numbers of rows mean, and `urls/NAME/I` says which of them share `I`
//! has done. Progress is thus committed with its rows, and follows a branch or a revert.

use std::collections::BTreeSet;

use cenote_format::{Error, Result, Schema, Setting};
use cenote_interop::engine::JobOptions;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value as Json, json};

pub(crate) const PREFIX: &str = "urls/";

/// An item of a dataset's metadata, if it has it.
pub(crate) fn item<T: DeserializeOwned>(schema: &Schema, key: &str) -> Result<Option<T>> {
    schema.metadata().get(key).map(T::deserialize).transpose().map_err(|error| {
        Error::invalid(format!("the metadata {key:?} is not what an import wrote: {error}"))
    })
}

pub(crate) struct Job {
    pub(crate) name: String,
    /// What all its runs must agree on, by the name of the option.
    pub(crate) settings: Json,
    pub(crate) share: (u64, u64),
}

impl Job {
    /// The job that was named, or else one of this very table, or else that of the source's name.
    pub(crate) fn find(
        source: &str,
        digest: String,
        options: &JobOptions,
        schema: &Schema,
    ) -> Result<Self> {
        let urls = &options.urls;
        let settings = json!({
            "table": digest,
            "urls": urls.column,
            "into": urls.media_name(),
            "resize": urls.resize,
            "shares": urls.share.1,
            "header": options.header,
            "delimiter": options.delimiter,
            "quoting": options.quoting,
        });
        let is_same =
            |other: &Json| ["table", "urls"].iter().all(|key| other[key] == settings[key]);
        let file_name = source.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let known = schema.metadata().iter().filter(|(_, other)| is_same(other));
        let known: Vec<_> = known.filter_map(|(key, _)| key.strip_prefix(PREFIX)).collect();
        let known = known.iter().find(|name| **name == file_name).or(known.first());
        let name = urls.job.as_deref().or(known.copied()).unwrap_or(file_name).to_owned();
        let job = Self { name, settings, share: urls.share };
        job.has_started(schema).map(|_| job)
    }

    pub(crate) fn key(&self) -> String {
        format!("{PREFIX}{}", self.name)
    }

    pub(crate) fn share_key(&self) -> String {
        format!("{PREFIX}{}/{}", self.name, self.share.0)
    }

    /// Whether a dataset has this job. It is an error if it has it with other settings.
    pub(crate) fn has_started(&self, schema: &Schema) -> Result<bool> {
        let Some(stored) = schema.metadata().get(&self.key()) else { return Ok(false) };
        let mut settings = self.settings.as_object().into_iter().flatten();
        let Some((key, _)) = settings.find(|(key, value)| stored[key] != **value) else {
            return Ok(true);
        };
        let error = Error::invalid(format!("the job {:?} was started with ", self.name));
        let error = match (key.as_str(), &stored[key]) {
            ("table", _) => error.and_text("another table, or this one has changed since"),
            ("shares", count) => {
                error.and_setting(Setting::new("share").set_to(format!("I/{count}")))
            }
            (_, Json::Null) => error.and_text("no ").and_setting(Setting::new(key)),
            (_, Json::String(text)) => error.and_setting(Setting::new(key).set_to(text)),
            (_, value) => error.and_setting(Setting::new(key).set_to(value)),
        };
        Err(error
            .and_text("; go on as it was started, or give ")
            .and_setting(Setting::new("job"))
            .and_text(" a new name to add all the rows again"))
    }

    /// How many of a table's first rows are this share's. It is also the place of the next one.
    pub(crate) fn rows_among(&self, rows: u64) -> u64 {
        rows.saturating_sub(self.share.0).div_ceil(self.share.1)
    }
}

/// What one share has done. It counts rows by their places among its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// All rows before this one are done, but for the open ones.
    next: u64,
    #[serde(with = "gaps")]
    open: BTreeSet<u64>,
    /// How many of the rows that are done have failed.
    pub(crate) failed: u64,
    /// The failures of the last checkpoint, as staged rows in Base64.
    pub(crate) failures: Option<String>,
    /// New at each checkpoint, so that two commits of one share conflict even if they did the same.
    pub(crate) nonce: u32,
}

impl Progress {
    pub(crate) fn mark(&mut self, place: u64) {
        self.open.extend(self.next..place);
        self.open.remove(&place);
        self.next = self.next.max(place + 1);
    }

    /// Takes a row that has failed as not yet done.
    pub(crate) fn reopen(&mut self, place: u64) {
        if place < self.next && self.open.insert(place) {
            self.failed = self.failed.saturating_sub(1);
        }
    }

    pub(crate) fn is_done(&self, place: u64) -> bool {
        place < self.next && !self.open.contains(&place)
    }

    pub(crate) fn done(&self) -> u64 {
        self.next.saturating_sub(self.open.len() as u64)
    }

    /// The places that are not done, in order and without end.
    pub(crate) fn left(&self) -> impl Iterator<Item = u64> + use<> {
        self.open.clone().into_iter().chain(self.next..u64::MAX)
    }
}

/// Ascending numbers as one text of their distances, which is small in memory too.
mod gaps {
    use std::collections::BTreeSet;

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(crate) fn serialize<S: Serializer>(set: &BTreeSet<u64>, to: S) -> Result<S::Ok, S::Error> {
        let gaps = set.iter().zip([&0].into_iter().chain(set)).map(|(a, b)| (a - b).to_string());
        to.serialize_str(&gaps.collect::<Vec<_>>().join(" "))
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<BTreeSet<u64>, D::Error> {
        let mut sum = 0u64;
        let add = |gap: &str| {
            sum = sum.saturating_add(gap.parse().map_err(D::Error::custom)?);
            Ok(sum)
        };
        String::deserialize(from)?.split_whitespace().map(add).collect()
    }
}
