//! Branches, tags, and the other ways to name a commit.

use std::collections::BTreeMap;

use cenote_format::{
    Error, Result,
    layout::{CommitId, Entry, Refs},
    suggest,
};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};

use crate::{Dataset, commit::Version, dataset::MAIN, log::Log, protocol::Attempts};

pub(crate) const MAX_NAME: usize = 255;

/// Reads a time as references have it: `2026-03-01`, `2026-03-01 14:30` or RFC 3339. A date means
/// its start, and a time with no offset is in UTC.
#[doc(hidden)]
pub fn parse_time(text: &str) -> Result<DateTime<Utc>> {
    let text = text.trim().trim_end_matches(" UTC");
    let plain = text.replacen(' ', "T", 1);
    let naive = |format| NaiveDateTime::parse_from_str(plain.trim_end_matches('Z'), format).ok();
    let date = || Some(NaiveDate::parse_from_str(text, "%Y-%m-%d").ok()?.and_time(NaiveTime::MIN));
    (text.parse::<DateTime<Utc>>().ok())
        .or_else(|| {
            Some(
                naive("%Y-%m-%dT%H:%M:%S%.f")
                    .or_else(|| naive("%Y-%m-%dT%H:%M"))
                    .or_else(date)?
                    .and_utc(),
            )
        })
        .ok_or_else(|| {
            Error::invalid(format!(
                "{text:?} is not a time such as 2026-03-01 or 2026-03-01T14:30:00Z"
            ))
        })
}

pub(crate) fn no_such(sort: &str, name: &str, refs: &Refs) -> Error {
    Error::not_found(format!(
        "no {sort} {name:?}{}",
        suggest(name, refs.keys().map(String::as_str))
    ))
}

/// Refuses a name that is taken, or that could be read as another sort of reference.
fn check_new_name(name: &str, branches: &Refs, tags: &Refs) -> Result<()> {
    let odd = |c: char| c.is_whitespace() || c.is_control() || "~@".contains(c);
    let fault = if name.is_empty() || name.len() > MAX_NAME {
        format!("a name has 1 to {MAX_NAME} bytes")
    } else if name.contains(odd) || name.starts_with('-') {
        "a name has no space, '~' or '@', and does not start with '-'".to_owned()
    } else if parse_time(name).is_ok() {
        format!("it would be read as a time; try \"v{name}\"")
    } else if name.len() >= 12 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        "it would be read as a commit id".to_owned()
    } else if branches.contains_key(name) {
        "there is already a branch of that name".to_owned()
    } else if tags.contains_key(name) {
        "there is already a tag of that name".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("cannot use the name {name:?}: {fault}")))
}

impl Log {
    /// The one commit up to the slot `newest` whose id starts so. `peer` is any other.
    pub(crate) async fn commit_by_prefix(
        &self,
        prefix: &str,
        peer: Option<CommitId>,
        newest: u64,
    ) -> Result<Option<CommitId>> {
        if !(4..=32).contains(&prefix.len()) || !prefix.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            return Ok(None);
        }
        let (prefix, mut found) = (prefix.to_ascii_lowercase(), Vec::new());
        for slot in peer.map(|peer| peer.slots_for(&prefix, newest)).unwrap_or_default() {
            let id = self.entry(slot).await?.commit.as_ref().map(|commit| commit.id);
            found.extend(id.filter(|id| id.to_string().starts_with(&prefix)));
        }
        match found[..] {
            [a, b, ..] => Err(Error::invalid(format!(
                "both {a:?} and {b:?} start with {prefix}; give more digits"
            ))),
            _ => Ok(found.pop()),
        }
    }

    async fn head_at(&self, state: &Entry, branch: &str, time: DateTime<Utc>) -> Result<CommitId> {
        let then = self.entry_at(time.timestamp_micros(), state.slot + 1).await?;
        let head = match then {
            Some(then) => self.head_id(&then, branch).await?,
            None => None,
        };
        head.ok_or_else(|| Error::not_found(format!("there was no branch {branch:?} at {time}")))
    }
}

impl Dataset {
    /// The version that a reference names in `state`, unless it has expired.
    pub(crate) async fn resolve(&self, state: &Entry, reference: &str) -> Result<Version> {
        let mut parts = reference.split('~');
        let mut id = self.resolve_name(state, parts.next().unwrap_or_default()).await?;
        for steps in parts {
            let steps = if steps.is_empty() { Ok(1u64) } else { steps.parse() };
            for _ in 0..steps.map_err(|_| {
                Error::invalid(format!("in {reference:?}, '~' must be followed by a number"))
            })? {
                let parent = self.log.parents(id).await?.first().copied();
                id = parent.ok_or_else(|| {
                    Error::not_found(format!("{reference:?} is before the first commit"))
                })?;
            }
        }
        self.log.live_version(state, id).await
    }

    async fn resolve_name(&self, state: &Entry, name: &str) -> Result<CommitId> {
        if let Some(id) = self.log.head_id(state, name).await? {
            return Ok(id);
        }
        let mut names = self.log.tags(state).await?;
        if let Some(id) = names.get(name) {
            return Ok(*id);
        }
        if let Some((branch, time)) = name.split_once('@') {
            return self.log.head_at(state, branch, parse_time(time)?).await;
        }
        if let Ok(time) = parse_time(name) {
            return self.log.head_at(state, self.branch().unwrap_or(MAIN), time).await;
        }
        let id =
            self.log.commit_by_prefix(name, state.branches.get(MAIN).copied(), state.slot).await?;
        if id.is_none() {
            names.extend(self.log.branches(state).await?);
        }
        id.ok_or_else(|| no_such("branch, tag, commit or time", name, &names))
    }

    /// The head of every branch, as it is now.
    pub async fn branches(&self) -> Result<BTreeMap<String, CommitId>> {
        self.log.branches(&*self.log.state().await?).await
    }

    /// The commit of every tag, as it is now.
    pub async fn tags(&self) -> Result<BTreeMap<String, CommitId>> {
        self.log.tags(&*self.log.state().await?).await
    }

    /// Starts a branch at this handle's commit, and gives a handle on it. It copies nothing.
    pub async fn create_branch(&self, name: &str) -> Result<Self> {
        let version = self.version();
        let id = version.existing()?.id;
        let (slot, _) = self
            .change_refs(Some(id), |branches, tags| {
                check_new_name(name, branches, tags)?;
                Ok(branches.insert(name.to_owned(), id))
            })
            .await?;
        Ok(self.handle(Some(name), slot, version))
    }

    /// Names this handle's commit. A tag never moves, and keeps its commit from expiring.
    pub async fn create_tag(&self, name: &str) -> Result<()> {
        let id = self.commit_id()?;
        let create = |branches: &mut Refs, tags: &mut Refs| {
            check_new_name(name, branches, tags)?;
            Ok(tags.insert(name.to_owned(), id))
        };
        self.change_refs(Some(id), create).await.map(drop)
    }

    /// Deletes a branch and gives its head, which opens by its id until history is expired.
    pub async fn delete_branch(&self, name: &str) -> Result<CommitId> {
        if name == MAIN {
            return Err(Error::invalid("the branch \"main\" cannot be deleted"));
        }
        let delete = |branches: &mut Refs, _: &mut Refs| {
            branches.remove(name).ok_or_else(|| no_such("branch", name, branches))
        };
        Ok(self.change_refs(None, delete).await?.1)
    }

    /// Deletes a tag and gives its commit.
    pub async fn delete_tag(&self, name: &str) -> Result<CommitId> {
        let delete = |_: &mut Refs, tags: &mut Refs| {
            tags.remove(name).ok_or_else(|| no_such("tag", name, tags))
        };
        Ok(self.change_refs(None, delete).await?.1)
    }

    /// Logs a change to the branches and tags, in which `named` gets a new name.
    async fn change_refs<T>(
        &self,
        named: Option<CommitId>,
        change: impl Fn(&mut Refs, &mut Refs) -> Result<T>,
    ) -> Result<(u64, T)> {
        let mut attempts = Attempts::new(&self.log);
        loop {
            let mut draft = attempts.draft().await?;
            if let Some(id) = named {
                self.log.require_live(&draft, id).await?;
            }
            let before = self.log.tags(&draft).await?;
            let mut tags = before.clone();
            let old_heads = self.log.branches(&draft).await?;
            let mut heads = old_heads.clone();
            let result = change(&mut heads, &mut tags)?;
            for name in heads.keys().chain(old_heads.keys()) {
                if heads.get(name) != old_heads.get(name) {
                    self.log.set_head(&mut draft, name, heads.get(name).copied()).await?;
                }
            }
            if tags != before {
                (draft.tags, draft.tags_slot) = (tags, Some(draft.slot));
            }
            if let Some(entry) = attempts.offer(draft).await? {
                return Ok((entry.slot, result));
            }
        }
    }
}
