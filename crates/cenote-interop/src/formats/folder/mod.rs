//! Media files in folders, with the files and tables that lie beside them.
//!
//! Each *sample* is a row. Its *companions*, such as a mask or a caption, are further columns, and so
//! are the tables and lists that name it. Its folders give its class and its split. A file that is
//! none of these is either no data, or ends the import.

mod content;
mod documents;
mod doubts;
mod export;
mod finder;
mod groups;
mod join;
mod keys;
mod labelme;
mod labels;
mod levels;
mod lists;
mod overlap;
mod patterns;
mod readers;
mod roles;
mod series;
mod sorter;
mod trails;

use std::sync::Arc;

use cenote_format::{Column, Error, Kind, Result, Setting};

use self::{
    content::Content,
    finder::Finder,
    groups::Group,
    join::Join,
    levels::{LABEL, Levels, SPLIT},
    lists::Lists,
    readers::{Declarer, Reader},
    sorter::Sorter,
};
pub(super) use self::{
    content::{are_samples, is_media},
    export::export,
    roles::is_in_mask_folder,
    series::import as import_series,
};
use super::leftovers;
use crate::{
    import::{Input, Place, Row, Sink, Slot, Type},
    paths,
    source::{Entry, Source},
};

/// The kinds that are files, in the order of their columns. A column has its kind's name.
const KINDS: [Kind; 5] = [Kind::Image, Kind::Video, Kind::Audio, Kind::Volume, Kind::PointCloud];
const PATH: &str = "path";

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let mut sorter = Sorter::new(input)?;
    sorter.pair_documents(sink)?;
    let mut files = sorter.files;
    files.name_masks();
    let mut rest = std::mem::take(&mut files.rest);
    let finder = Finder::new(&files);
    let mut declarer = Declarer::new(input)?;
    let lists = Lists::read(input, &finder, &mut rest, sink)?;
    let mut join = Join::read(input, &finder, &mut rest, &declarer.columns, sink)?;
    drop(finder);
    account_for(input, rest, sink)?;
    if input.annotations.is_some() && files.groups.is_empty() && join.is_empty() && lists.is_empty()
    {
        return Err(Error::invalid("no file has an annotation in the place given by ")
            .and_setting(Setting::new("annotations")));
    }
    let mut levels = Levels::new(input, &files, !join.is_empty(), sink)?;
    if declarer.columns.given(LABEL).is_none_or(|given| matches!(given, Type::Kind(Kind::Label))) {
        labels::settle(&mut join, &mut levels, &files)?;
    }
    if levels.classes.is_empty() && files.groups.is_empty() && join.is_empty() && lists.is_empty() {
        doubts::warn_of_classes_in_names(&files, sink);
    }

    let mut samples = Vec::new();
    for (&content, (count, first)) in &files.census().contents {
        let name = files.sample_name.as_deref().unwrap_or(content.name());
        sink.explain(format!("each file like {} is a row, in {name} ({count})", first.path));
        samples.push((content, declarer.samples(name, content, first, sink)?));
    }
    if samples.len() > 1 {
        sink.warn("the media are of several kinds, so each row fills one column; include fewer files to avoid that");
    }
    let mut companions = Vec::new();
    for group in &files.groups {
        let paired: Vec<_> = files.samples().filter_map(|row| group.pairs.of(&row.path)).collect();
        let reader = declarer.companions(group, &paired, sink)?;
        companions.push((group.source.clone(), reader));
    }
    let path = declarer.declare(Column::text(PATH), sink)?;
    let mut named = Vec::new();
    for name in levels.columns(lists.has_splits() || join.has_splits()) {
        if !join.has_column(name) {
            named.push((name, declarer.declare(levels.column(name), sink)?));
            levels.explain(name).into_iter().for_each(|text| sink.explain(text));
        }
    }
    let texts = lists.declare(&mut declarer, sink)?;
    join.declare(&mut declarer, sink)?;
    declarer.finish()?;

    sink.expect((files.census().count + join.repeats()) as u64)?;
    for Entry { path, .. } in &files.orphans {
        let cause = "no sample has its name, so it belongs to no row";
        sink.reject(Place::new(path.as_str()), Error::invalid(cause))?;
    }
    join.reject_faults(sink)?;
    let readers = Arc::new(Readers { input: input.clone(), samples, companions });
    let rows =
        Rows { readers, groups: &files.groups, levels: &levels, lists, join, path, named, texts };
    files.samples().try_for_each(|file| rows.push(file, sink))
}

/// Counts the files that are no data, and refuses the others.
fn account_for(input: &Input, rest: Vec<leftovers::Leftover>, sink: &mut Sink) -> Result<()> {
    let is_detected = input.options.format.is_none();
    let unexplained = rest.iter().filter(|file| file.is_data).map(|file| &*file.entry.path);
    if is_detected && let Some(error) = leftovers::unexplained(unexplained) {
        let is_table = |file: &leftovers::Leftover| leftovers::is_table(&file.entry.path);
        return Err(if rest.iter().filter(|file| file.is_data).all(is_table) {
            error
                .and_text(", or name a table's column of file names with ")
                .and_setting(Setting::new("type").set_to("COLUMN=image"))
        } else {
            error.and_text(", or give them a column with ").and_setting(Setting::new("column"))
        });
    }
    for leftovers::Leftover { entry: Entry { path, size }, is_data } in rest {
        if is_data {
            sink.warn_at("a file looks like data, but belongs to no row", &path);
        } else if size == 0
            && paths::has_extension(&path, &["csv", "json", "jsonl", "xml", "yaml", "yml"])
        {
            // It may be annotations whose download or export failed.
            if is_detected && !leftovers::is_metadata(&path) {
                let cause = format!("{path} is empty; to read the other files without it, use ");
                return Err(Error::invalid(cause).and_setting(Setting::new("exclude").set_to(path)));
            }
            sink.warn_at("a file is empty, so no annotations were read from it", &path);
        }
        sink.ignore(&path);
    }
    Ok(())
}

/// What the jobs share.
struct Readers {
    input: Input,
    samples: Vec<(Content, Reader)>,
    /// One for each group.
    companions: Vec<(Source, Reader)>,
}

impl Readers {
    /// Adds a sample's file to its row, and its companions, each after the index of its group.
    fn fill(&self, mut row: Row, path: &str, companions: &[(usize, String)]) -> Result<Row> {
        let content = Content::of(&self.input, path);
        let Some((_, reader)) = self.samples.iter().find(|(known, _)| *known == content) else {
            return Err(content::undecodable(path));
        };
        let image = reader.read(&self.input, &self.input.source, path, None, &mut row)?;
        for (group, path) in companions {
            let (source, reader) = &self.companions[*group];
            reader
                .read(&self.input, source, path, image.as_ref(), &mut row)
                .map_err(|e| e.within(path))?;
        }
        Ok(row)
    }
}

/// Makes the rows of each sample: one, unless a table has several for it.
struct Rows<'a> {
    readers: Arc<Readers>,
    groups: &'a [Group],
    levels: &'a Levels,
    lists: Lists,
    join: Join,
    path: Slot,
    /// The columns that folders name.
    named: Vec<(&'a str, Slot)>,
    /// Those of the lists.
    texts: Vec<Slot>,
}

impl Rows<'_> {
    fn push(&self, file: Entry, sink: &mut Sink) -> Result<()> {
        let mut size = file.size;
        let mut companions = Vec::new();
        for (at, group) in self.groups.iter().enumerate() {
            if let Some(companion) = group.pairs.of(&file.path) {
                let more = self.readers.companions[at].1.memory(companion.size, file.size);
                size = size.saturating_add(more);
                companions.push((at, companion.path.clone()));
            }
        }
        for nth in 0..self.join.count(&file.path).max(1) {
            let row = self.start(&file.path, nth)?;
            let (readers, path) = (self.readers.clone(), file.path.clone());
            let companions = companions.clone();
            let job = move || readers.fill(row, &path, &companions);
            sink.push_read(Place::new(file.path.as_str()), size, job)?;
        }
        Ok(())
    }

    /// A row with all that needs no file read.
    fn start(&self, path: &str, nth: usize) -> Result<Row> {
        let mut row = Row::new();
        if self.readers.input.source.is_escaped(path) {
            row.warn("a name is not UTF-8, so its path has %XX for those bytes");
        }
        row.set(self.path, path);
        let listed = self.lists.of(path);
        let stated = self.join.text(LABEL, path, nth)?;
        for &(name, slot) in &self.named {
            let mut value = self.levels.value(name, path);
            if name == SPLIT {
                value = self.join.split(path, nth, value).or(listed.and_then(|line| line.split));
            } else if name == LABEL {
                value = value.or(stated.as_deref()).or_else(|| listed?.class(&self.levels.classes));
            }
            if value.is_none() {
                let folders = if name == LABEL { "class" } else { name };
                row.warn(format!("a file outside the {folders} folders has no {name}"));
            }
            row.set(slot, value);
        }
        for (at, text) in listed.iter().flat_map(|listed| &listed.texts) {
            row.set(self.texts[*at], text.as_str());
        }
        self.join.fill(path, nth, &mut row)?;
        if let Some(slot) = self.join.slot_of_text(SPLIT).filter(|_| self.join.count(path) == 0) {
            row.set(slot, self.levels.value(SPLIT, path));
        }
        Ok(row)
    }
}
