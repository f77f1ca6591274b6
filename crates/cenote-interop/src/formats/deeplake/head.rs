//! Finds the objects of the newest state of a Deep Lake dataset's main branch.

use std::collections::HashMap;

use bytes::Bytes;
use cenote_format::{Context, Error, ErrorKind, Result};
use cenote_tables::engine::quote_floats;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{import::Row, paths, source::Source};

/// The commit whose objects lie at the root.
const FIRST: &str = "firstdbf9474d461a19e9333c2fd19b46115348f";
const HISTORY: &str = "version_control_info.json";
const PICKLED_HISTORY: &str = "version_control_info";

#[derive(Deserialize)]
struct History {
    commits: HashMap<String, Commit>,
    branches: HashMap<String, String>,
}

#[derive(Deserialize)]
struct Commit {
    parent: Option<String>,
}

pub(super) struct Head {
    pub(super) source: Source,
    /// From the head back to the first.
    commits: Vec<String>,
    pub(super) other_branches: usize,
}

fn path_in(commit: &str, path: &str) -> String {
    if commit == FIRST { path.to_owned() } else { format!("versions/{commit}/{path}") }
}

impl Head {
    pub(super) fn open(source: &Source) -> Result<Self> {
        let mut head =
            Self { source: source.clone(), commits: vec![FIRST.into()], other_branches: 0 };
        let Some(history) = head.json::<History>(HISTORY)? else {
            return match (
                source.files().get(PICKLED_HISTORY),
                source.files().under("versions").next(),
            ) {
                (Some(_), _) => Err(Error::unsupported(format!(
                    "{PICKLED_HISTORY} is a Python pickle, which is never loaded, since it can run \
                     code; if you trust the dataset, copy it with deeplake.deepcopy of version 3.9"
                ))),
                (_, Some(_)) => {
                    Err(Error::invalid(format!("{HISTORY} is missing, so the head is unknown")))
                }
                _ => Ok(head),
            };
        };
        let broken =
            || Error::invalid(format!("{HISTORY} has no whole history of the branch main"));
        let mut next = Some(history.branches.get("main").ok_or_else(broken)?);
        head.commits.clear();
        while let Some(id) = next {
            let commit =
                history.commits.get(id).filter(|_| head.commits.len() < history.commits.len());
            next = commit.ok_or_else(broken)?.parent.as_ref();
            head.commits.push(id.clone());
        }
        head.other_branches = history.branches.len() - 1;
        Ok(head)
    }

    /// An object of the head, which is empty if there is none.
    pub(super) fn read<T>(&self, path: &str, parse: impl FnOnce(Bytes) -> Result<T>) -> Result<T> {
        self.read_in(&self.commits[0], path, parse)
    }

    fn read_in<T>(
        &self,
        commit: &str,
        path: &str,
        parse: impl FnOnce(Bytes) -> Result<T>,
    ) -> Result<T> {
        let path = path_in(commit, path);
        match self.source.read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => parse(Bytes::new()),
            bytes => bytes.and_then(parse),
        }
        .within(|| path)
    }

    pub(super) fn json<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        self.read(path, |bytes| {
            let text = String::from_utf8_lossy(&bytes);
            let parsed = (!text.is_empty())
                .then(|| serde_json::from_str(&quote_floats(&text, &mut Row::new())));
            parsed.transpose().map_err(|error| Error::invalid(format!("it is damaged: {error}")))
        })
    }

    /// The paths of those chunks of a tensor that a commit after the first has written or merged.
    pub(super) fn chunk_paths(&self, key: &str) -> Result<HashMap<String, String>> {
        let mut found = HashMap::new();
        for commit in self.commits.iter().filter(|commit| *commit != FIRST) {
            let entries = self.read_in(commit, &paths::join(key, "chunk_set"), Ok)?;
            for entry in
                String::from_utf8_lossy(&entries).split(',').filter(|entry| !entry.is_empty())
            {
                let mut parts = entry.split(':');
                let name = parts.next().unwrap_or_default();
                let (commit, key) = (parts.next().unwrap_or(commit), parts.next().unwrap_or(key));
                found
                    .entry(name.to_owned())
                    .or_insert_with(|| path_in(commit, &format!("{key}/chunks/{name}")));
            }
        }
        Ok(found)
    }
}
