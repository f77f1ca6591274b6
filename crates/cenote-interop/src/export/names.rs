//! Makes file names from a dataset's text, which may be anything.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use crate::paths;

/// File systems take 255 bytes; this leaves room for a counter and another extension.
const MAX_NAME_BYTES: usize = 230;

/// Text as one name in a path: never empty, hidden or too long, with no separator or control.
pub(crate) fn safe_name(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || "/\\".contains(c) || (cfg!(windows) && "<>:\"|?*".contains(c));
    let mut name = text.replace(is_unsafe, "_");
    if name.is_empty() || crate::source::is_junk(&name) {
        name.insert(0, '_');
    }
    if name.len() > MAX_NAME_BYTES {
        let extension = paths::extension(&name);
        let ending = if (1..=8).contains(&extension.len()) { extension.len() + 1 } else { 0 };
        name.drain(name.floor_char_boundary(MAX_NAME_BYTES - ending)..name.len() - ending);
    }
    name
}

/// Text as a relative path that stays under its root. It is empty if the text names nothing.
pub(crate) fn safe_path(text: &str) -> String {
    let text = text.split_once("://").map_or(text, |(_, rest)| rest);
    let names = text.split(['/', '\\']).filter(|name| !matches!(*name, "" | "." | ".."));
    names.map(safe_name).collect::<Vec<_>>().join("/")
}

/// Hands out each name once. It keeps hashes, and two names that share one cost only a counter.
#[derive(Default)]
pub(crate) struct UniqueNames {
    hasher: RandomState,
    /// The last counter that was tried after each name.
    taken: HashMap<u64, u32>,
}

impl UniqueNames {
    /// `stem` and `ending` joined, with `-2`, `-3` and so on between them if that is taken.
    pub(crate) fn take(&mut self, stem: &str, ending: &str) -> String {
        let mut name = format!("{stem}{ending}");
        let first = self.hasher.hash_one(&name);
        let mut counter = self.taken.get(&first).copied().unwrap_or(1);
        while self.taken.contains_key(&self.hasher.hash_one(&name)) {
            counter += 1;
            name = format!("{stem}-{counter}{ending}");
        }
        self.taken.insert(self.hasher.hash_one(&name), 1);
        self.taken.insert(first, counter);
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_a_path_inside_the_target() {
        for (text, path) in [
            ("a b/é#%.jpg", "a b/é#%.jpg"),
            ("../../etc/passwd", "etc/passwd"),
            (r"\\host\a\..\b", "host/a/b"),
            ("s3://bucket/.hidden\n", "bucket/_.hidden_"),
            ("/..", ""),
        ] {
            assert_eq!(safe_path(text), path);
        }
        let long = safe_name(&format!("{}.jpeg", "é".repeat(300)));
        assert!(long.len() <= MAX_NAME_BYTES && long.ends_with("é.jpeg"));
    }

    #[test]
    fn no_name_comes_twice() {
        let mut names = UniqueNames::default();
        let taken = ["a", "a-2", "a", "a", "a-3"].map(|stem| names.take(stem, ".jpg"));
        assert_eq!(taken, ["a.jpg", "a-2.jpg", "a-3.jpg", "a-4.jpg", "a-3-2.jpg"]);
    }
}
