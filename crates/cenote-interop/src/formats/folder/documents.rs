//! Pairs the files that are no media, such as captions, with their samples.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

use cenote_format::{Kind, Result};

use super::{
    content::Content,
    groups::{Candidates, Group, Use},
    overlap::Overlap,
    roles::{self, Folder},
    sorter::{MAX_SORTS, Sort, Sorter},
};
use crate::{
    formats::{
        leftovers::{self, Leftover},
        pairing,
    },
    import::Sink,
    paths,
};

/// More files than this with one unknown extension are data.
const MAX_STRAYS: usize = 20;

impl Sorter<'_> {
    /// Pairs the files that are no media, and all that `annotations` has.
    pub(super) fn pair_documents(&mut self, sink: &mut Sink) -> Result<()> {
        let source = self.input.documents();
        let mut files: Vec<_> = self.files.with_use(Use::Document).map(|(_, file)| file).collect();
        if let Some(overlap) = Overlap::of(self.input) {
            files.iter().for_each(|file| sink.ignore(&file.path));
            files = source.files().iter().filter(|file| !overlap.is_sample(&file.path)).collect();
        }
        let mut sorts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for file in files {
            let is_aside = leftovers::is_about_the_data(&file.path)
                || leftovers::is_unpacked(&file.path, source.files());
            if source.is_folder() && is_aside {
                sink.ignore(&file.path);
            } else {
                let role = roles::of_folders(paths::parent(&file.path).split('/'));
                // `labels/1.txt` and `2.txt` are of one sort, and `captions/1.txt` is of another.
                sorts
                    .entry(Sort::of(self.input, &file.path, role.filter(|role| !role.is_mask)))
                    .or_default()
                    .push(file);
            }
        }
        let mut sorts: Vec<_> = sorts.into_iter().collect();
        sorts.sort_by_key(|(_, files)| Reverse(files.len()));
        for (_, files) in sorts.split_off(MAX_SORTS.min(sorts.len())) {
            self.files.leave(Candidates::apart(source, files), true);
        }
        for (sort, files) in sorts {
            self.pair_document_sort(&sort, Candidates::apart(source, files))?;
        }
        Ok(())
    }

    fn pair_document_sort(&mut self, sort: &Sort, candidates: Candidates) -> Result<()> {
        let samples = self.files.census().count;
        let is_worth_a_pass = self.input.annotations.is_some()
            || roles::is_in_mask_folder(&candidates.files[0].path)
            || self.is_worth_a_pass(&candidates);
        let pairs = is_worth_a_pass.then(|| self.files.pair_loosely(self.input, &candidates));
        let mut pairs = pairs.transpose()?.unwrap_or_default();
        let is_table = leftovers::is_table(&candidates.files[0].path);
        let most = samples.min(pairs.len() + pairs.orphans.len());
        if is_worth_a_pass && most == 0 {
            return Ok(());
        }
        if 2 * pairs.len() <= most || (is_table && pairs.len() < 2) {
            let is_unknown = !matches!(&*sort.extension, "txt" | "json");
            let are_many = is_unknown && candidates.files.len() > MAX_STRAYS;
            self.files.leave(candidates, are_many || sort.content != Content::Other);
            return Ok(());
        }
        let is_image =
            self.files.census().contents.keys().any(|content| content.kind() == Some(Kind::Image));
        let name = match (sort.content, &*sort.extension) {
            (Content::Other, "json") if sort.tail.is_empty() => "json",
            (Content::Other, "json") => &sort.tail,
            (Content::Other, "txt" | "caption" | "lab") if !are_boxes(&candidates) => {
                if is_image {
                    "caption"
                } else {
                    "text"
                }
            }
            (Content::Other, _) => {
                self.files.leave(candidates, true);
                return Ok(());
            }
            _ if sort.tail.is_empty() => "mask",
            _ => &sort.tail,
        };
        // Lists and metadata lie among them, so the others get a second look.
        let homes: HashSet<_> = self
            .files
            .samples()
            .filter_map(|file| pairs.of(&file.path))
            .map(|file| paths::parent(&file.path).to_owned())
            .collect();
        for entry in std::mem::take(&mut pairs.orphans) {
            let is_lost = homes.contains(paths::parent(&entry.path))
                && !leftovers::is_metadata(&entry.path)
                && Folder::named(pairing::stem(&entry.path)).split.is_none();
            if is_lost {
                pairs.orphans.push(entry);
            } else {
                self.files.rest.push(Leftover::new(entry));
            }
        }
        self.files.add(Group::new(name, sort.content != Content::Other, &candidates, pairs));
        Ok(())
    }
}

/// Whether text files have rows of numbers, as YOLO's do, and so are no captions.
fn are_boxes(candidates: &Candidates) -> bool {
    let first = candidates.files.iter().find(|file| file.size > 0);
    let text = first.and_then(|file| candidates.source.read_text(&file.path).ok());
    let mut words = text.iter().flat_map(|text| text.split_whitespace());
    words.try_fold(0, |count, word| crate::text::number(word).map(|_| count + 1)) >= Some(4)
}
