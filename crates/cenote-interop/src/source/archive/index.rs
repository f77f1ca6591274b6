//! The names in archives, checked and sorted, with their links followed.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use cenote_format::{Error, Result};
use cenote_tables::engine::shown;

use super::{Limit, Member};
use crate::{
    paths,
    source::{Listing, is_junk},
};

/// No file system has longer paths.
const MAX_PATH_BYTES: usize = 4096;
/// So many links may lead to one another.
const MAX_HOPS: usize = 8;

/// What an archive has under a name.
pub(super) enum Item {
    File(Member),
    Folder,
    /// With the path that it leads to.
    Link(String),
    Fault(Error),
    /// A pipe or a device.
    Special,
}

#[derive(Default)]
pub(super) struct Index {
    pub(super) files: BTreeMap<Box<str>, Member>,
    folders: BTreeSet<String>,
    links: BTreeMap<String, String>,
    /// A folder of junk is here once.
    junk: BTreeSet<String>,
    faults: Vec<(String, Error)>,
    loops: Vec<String>,
    /// The paths that stand for names which are not UTF-8.
    escaped: HashSet<String>,
}

/// A member's name as a path of a source. One that leaves the archive is an error.
pub(super) fn path_of(name: &str) -> Result<String> {
    if name.len() > MAX_PATH_BYTES {
        return Err(Error::invalid(format!("the path {} is too long for a file", shown(name))));
    }
    if paths::is_absolute(name) || name.split(['/', '\\']).any(|part| part == "..") {
        return Err(Error::invalid(format!(
            "the path {} leads outside the archive; pack it again with relative paths",
            shown(name)
        )));
    }
    Ok(paths::resolve("", name))
}

impl Index {
    /// Of two files with one path the later counts, as it would overwrite the other.
    pub(super) fn add(&mut self, path: String, is_escaped: bool, item: Item) {
        let parts: Vec<_> = path.split('/').collect();
        if let Some(at) = parts.iter().position(|part| is_junk(part)) {
            self.junk.insert(parts[..=at].join("/"));
            return;
        }
        if is_escaped {
            self.escaped.insert(path.clone());
        }
        match item {
            Item::Folder if path.is_empty() => {}
            _ if path.is_empty() => self.faults.push((path, Error::invalid("a file has no name"))),
            Item::File(member) => _ = self.files.insert(path.into(), member),
            Item::Folder => _ = self.folders.insert(path),
            Item::Link(target) => _ = self.links.insert(path, target),
            Item::Fault(error) => self.faults.push((path, error)),
            Item::Special => _ = self.junk.insert(path),
        }
    }

    fn under(&self, folder: &str) -> impl Iterator<Item = (&str, &Member)> {
        let prefix = format!("{folder}/");
        let from = self.files.range(Box::from(prefix.as_str())..);
        from.map_while(move |(path, member)| Some((path.strip_prefix(&prefix)?, member)))
    }

    pub(super) fn top_folder(&self) -> Option<&str> {
        let top = self.files.first_key_value()?.0.split_once('/')?.0;
        paths::below(top, self.files.last_key_value()?.0).map(|_| top)
    }

    /// Lists what each link leads to under the link's name too.
    pub(super) fn follow_links(&mut self, limit: &mut Limit) -> Result<()> {
        for _ in 0..MAX_HOPS {
            let waiting: Vec<_> = self.links.keys().cloned().collect();
            for link in waiting {
                let target = self.links[&link].clone();
                let inside = format!("{target}/");
                let next_link = self.links.range(inside.clone()..).next();
                if target.is_empty() || link.starts_with(&inside) {
                    self.loops.push(link.clone());
                } else if next_link.is_some_and(|(other, _)| other.starts_with(&inside))
                    || !self.copy(&target, &link, limit)?
                {
                    continue;
                }
                self.links.remove(&link);
            }
        }
        for (link, target) in std::mem::take(&mut self.links) {
            let cause = format!("it is a link to {}, which the archive lacks", shown(&target));
            self.faults.push((link, Error::invalid(cause)));
        }
        Ok(())
    }

    /// Copies a file or a folder, and says whether there is one.
    fn copy(&mut self, from: &str, to: &str, limit: &mut Limit) -> Result<bool> {
        let file = self.files.get(from).map(|member| ("", member));
        let mut copies = Vec::new();
        for (rest, member) in file.into_iter().chain(self.under(from)) {
            let path = paths::join(to, rest);
            limit.count(&path, member.size)?;
            copies.push((path.into(), member.clone()));
        }
        let exists = !copies.is_empty() || self.folders.contains(from);
        self.files.extend(copies);
        Ok(exists)
    }

    /// Adds another's names, as `moved` changes them. The error is a path that both have.
    pub(super) fn merge(
        &mut self,
        other: Self,
        container: u32,
        moved: impl Fn(&str) -> String,
    ) -> Result<(), String> {
        let holds_files = |folder: &&String| other.under(folder).next().is_some();
        let unused = other.folders.iter().filter(|folder| !holds_files(folder));
        self.folders.extend(unused.map(|path| moved(path)));
        for (path, member) in other.files {
            let path = moved(&path);
            if self.files.insert(path.as_str().into(), Member { container, ..member }).is_some() {
                return Err(path);
            }
        }
        self.junk.extend(other.junk.iter().map(|path| moved(path)));
        self.loops.extend(other.loops.iter().map(|path| moved(path)));
        self.escaped.extend(other.escaped.iter().map(|path| moved(path)));
        self.faults.extend(other.faults.into_iter().map(|(path, error)| (moved(&path), error)));
        Ok(())
    }

    /// Fills a listing. It gives the member for each file there, and the escaped paths.
    pub(super) fn into_listing(self, listing: &mut Listing) -> (Vec<Member>, HashSet<String>) {
        let parents: HashSet<_> = self.folders.iter().map(|path| paths::parent(path)).collect();
        let is_empty = |folder: &&String| {
            !parents.contains(folder.as_str()) && self.under(folder).next().is_none()
        };
        listing.empty_folders = self.folders.iter().filter(is_empty).cloned().collect();
        self.junk.iter().for_each(|path| listing.junk.add(path));
        listing.faults.extend(self.faults);
        listing.loops = self.loops;
        let mut members = Vec::with_capacity(self.files.len());
        for (path, member) in self.files {
            listing.push(&path, member.size);
            members.push(member);
        }
        (members, self.escaped)
    }
}
