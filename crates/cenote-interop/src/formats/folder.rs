//! Media files in folders: `[split/][class/]…/file`.

use std::collections::{BTreeMap, BTreeSet};

use cenote_format::{Column, Context, Error, Kind, Result, Setting};
use cenote_media::kind_of_name;

use super::splits::split_of_name;
use crate::{
    export::{
        Output, Picks, media,
        names::{UniqueNames, safe_name},
    },
    import::{Input, Place, Row, Sink},
    paths,
};

/// The kinds that are files, in the order of their columns. A column has its kind's name.
const KINDS: [Kind; 5] = [Kind::Image, Kind::Video, Kind::Audio, Kind::Volume, Kind::PointCloud];

/// Images that cannot be decoded. To ignore them like a README would lose rows in silence.
const FOREIGN: &[&str] = &["avif", "cr2", "dng", "exr", "heic", "heif", "jp2", "jxl", "nef"];

pub(super) fn is_media(path: &str) -> bool {
    kind_of_name(path).is_some() || paths::has_extension(path, FOREIGN)
}

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    if input.annotations.is_some() {
        return Err(
            Error::invalid("the format folder takes no ").and_setting(Setting::new("annotations"))
        );
    }
    let source = &input.source;
    let is_media = |path: &str| is_media(path) || input.kind_of(path).is_some();
    let is_wanted = |path: &str| is_media(path) && input.includes(path);
    let mut survey = Survey::default();
    for file in source.files().iter() {
        if is_wanted(&file.path) {
            survey.add_file(&file.path, input.kind_of(&file.path));
        } else if !is_media(&file.path) {
            if file.size == 0 && paths::has_extension(&file.path, &["json", "xml", "yaml", "yml"]) {
                sink.warn_at("a file is empty, so no annotations were read from it", &file.path);
            }
            sink.ignore(&file.path);
        }
    }
    if survey.files == 0 {
        return Err(input.none_found("images or other media files"));
    }
    let layout = Layout::new(&survey, &source.files().empty_folders, sink);

    let mut media = Vec::new();
    for kind in KINDS.into_iter().filter(|kind| survey.kinds.contains(kind)) {
        media.push((kind, sink.column(Column::new(kind.name(), kind))?));
    }
    if media.len() > 1 {
        sink.warn("the media are of several kinds, so each row fills one column; include fewer files to avoid that");
    }
    let path = sink.column(Column::text("path"))?;
    let label = Column::label("label", &layout.classes);
    let label = (!layout.classes.is_empty()).then(|| sink.column(label)).transpose()?;
    let split = layout.has_splits.then(|| sink.column(Column::text("split"))).transpose()?;
    sink.expect(survey.files)?;

    for file in source.files().iter().filter(|file| is_wanted(&file.path)) {
        let place = Place::new(file.path.as_str());
        let kind = input.kind_of(&file.path);
        let Some(&(kind, slot)) = media.iter().find(|(own, _)| Some(*own) == kind) else {
            let extension = paths::extension(&file.path);
            let cause = format!("{extension} files cannot be decoded; convert it first");
            sink.reject(place, Error::unsupported(cause))?;
            continue;
        };
        let mut row = Row::new();
        let (own_split, class) = layout.read(paths::parent(&file.path));
        if layout.has_splits && own_split.is_none() {
            row.warn("a file outside the split folders has no split");
        }
        if label.is_some() && class.is_none() {
            row.warn("a file outside the class folders has no label");
        }
        if source.is_escaped(&file.path) {
            row.warn("a name is not UTF-8, so its path has %XX for those bytes");
        }
        row.set(path, file.path.as_str());
        row.set(label, class);
        row.set(split, own_split);
        let source = source.clone();
        sink.push_read(place, file.size, move || {
            row.set(slot, source.read_media(kind, &file.path)?);
            Ok(row)
        })?;
    }
    Ok(())
}

/// What a first look at the paths shows.
#[derive(Default)]
struct Survey {
    files: u64,
    kinds: Vec<Kind>,
    /// The outermost folders with media, each with those inside it; `None` for a file.
    folders: BTreeMap<String, BTreeSet<Option<String>>>,
    last_folder: String,
}

impl Survey {
    fn has_the_same_folders_in_each(&self) -> bool {
        let mut insides = self.folders.values();
        let first = insides.next().filter(|first| first.len() > 1 && !first.contains(&None));
        first.is_some_and(|first| insides.all(|inside| inside == first))
    }

    /// The only folder in a split, if it is `images`, or is not among another split's classes.
    fn lone_classes(&self) -> impl Iterator<Item = (&str, &str)> {
        let several: Vec<_> = self.folders.values().filter(|inside| inside.len() > 1).collect();
        self.folders.iter().filter_map(move |(split, inside)| {
            let only = inside.first().filter(|_| inside.len() == 1)?;
            let class = only.as_deref()?;
            (class.eq_ignore_ascii_case("images")
                || several.iter().any(|other| !other.contains(only)))
            .then_some((split.as_str(), class))
        })
    }

    fn add_file(&mut self, path: &str, kind: Option<Kind>) {
        self.files += 1;
        self.kinds.extend(kind.filter(|kind| !self.kinds.contains(kind)));
        let folder = paths::parent(path);
        if !folder.is_empty() && folder != self.last_folder {
            let mut names = folder.split('/').map(str::to_owned);
            self.folders.entry(names.next().unwrap_or_default()).or_default().insert(names.next());
            folder.clone_into(&mut self.last_folder);
        }
    }
}

/// What the folders' names mean.
pub(super) struct Layout {
    pub(super) has_splits: bool,
    /// Sorted.
    pub(super) classes: BTreeSet<String>,
}

impl Layout {
    /// For rows that have these paths.
    pub(super) fn of_paths<'a>(paths: impl Iterator<Item = &'a str>, sink: &mut Sink) -> Self {
        let mut survey = Survey::default();
        paths.for_each(|path| survey.add_file(path, None));
        Self::new(&survey, &[], sink)
    }

    fn new(survey: &Survey, empty_folders: &[String], sink: &mut Sink) -> Self {
        let folders = &survey.folders;
        let splits = folders.keys().filter(|name| split_of_name(name).is_some()).count();
        // One "train" among other names is a class, as in CIFAR-100.
        let has_splits = splits >= 2 || (splits == 1 && folders.len() == 1);
        let is_nested = |inside: &BTreeSet<Option<String>>| !inside.contains(&None);
        if !has_splits && splits == 1 && folders.values().all(is_nested) {
            sink.warn("only one folder is named like a split, so they were all taken as classes");
        } else if !has_splits && folders.len() == 1 && folders.values().all(is_nested) {
            sink.warn(
                "there is one class, with folders in it; if those are the classes, import it",
            );
        } else if !has_splits && survey.has_the_same_folders_in_each() {
            sink.warn(
                "every class holds the same folders; if those are the classes, name the outer ones \
                 train, val and test",
            );
        } else if !has_splits && folders.keys().any(|name| name.eq_ignore_ascii_case("images")) {
            sink.warn(
                "the folder \"images\" was taken as a class; if it has annotations, name their format",
            );
        }
        for (split, class) in has_splits.then(|| survey.lone_classes()).into_iter().flatten() {
            sink.warn_at(
                "a split's only folder was taken as a class; if it is none, import that folder alone",
                paths::join(split, class),
            );
        }
        let mut classes: BTreeSet<String> = match has_splits {
            true => folders.values().flatten().flatten().cloned().collect(),
            false => folders.keys().cloned().collect(),
        };
        let mut layout = Self { has_splits, classes: BTreeSet::new() };
        if !classes.is_empty() {
            let empty = empty_folders.iter().filter_map(|folder| layout.read(folder).1);
            classes.extend(empty.map(str::to_owned));
        }
        layout.classes = classes;
        layout
    }

    /// The split and the class of the files in a folder.
    pub(super) fn read<'a>(&self, folder: &'a str) -> (Option<&'a str>, Option<&'a str>) {
        let mut names = folder.split('/').filter(|name| !name.is_empty());
        (if self.has_splits { names.next() } else { None }, names.next())
    }
}

pub(super) fn export(output: &Output) -> Result<()> {
    let mut picks = Picks::new(output);
    let of_kind =
        |kind: Kind| picks.any(kind.name(), |own| own.kind() == kind && own.nesting() == 0);
    let media = KINDS.map(of_kind);
    if !media.iter().any(|pick| pick.exists()) {
        return Err(Error::invalid("no column has media files; export a table such as parquet"));
    }
    let (path, split) = (picks.name("path"), picks.name("split"));
    let mut label = picks.name("label");
    if !label.exists() {
        label = picks.any("label", |column| column.kind() == Kind::Label && column.is_scalar());
    }
    let mut names = UniqueNames::default();
    for record in picks.records() {
        let record = record?;
        let mut folder = String::new();
        for name in [split, label].into_iter().filter_map(|pick| record.name(pick)) {
            let safe = safe_name(name);
            if safe != name {
                output.warn_at("a class or split was renamed to make a folder's name", name);
            }
            folder = paths::join(&folder, &safe);
        }
        if split.exists() && record.name(split).is_none() && !folder.is_empty() {
            output
                .warn_at("a row has no split, so its class lies beside the splits", record.place());
        }
        let mut is_written = false;
        for (pick, column) in media.iter().filter_map(|pick| Some((*pick, pick.column()?))) {
            let cell = record.get(pick);
            let file = media::file_of(column, cell).within(|| record.place())?;
            let Some(file) = file else { continue };
            let (stem, ending) =
                media::name_of(record.get(path), record.position, column.kind(), cell, &file);
            // The folders must say what the row says now, whatever its path once did.
            let may_nest = !label.exists() || record.name(label).is_some();
            let stem = match paths::below(&folder, &stem) {
                Some(rest) if may_nest || !rest.contains('/') => rest,
                _ if label.exists() => paths::file_name(&stem),
                _ => &stem,
            };
            let name = names.take(&paths::join(&folder, stem), &ending);
            output.target.put(&name, file.bytes().clone())?;
            is_written = true;
        }
        if !is_written {
            output.leave_out("a row with no media was left out", record.place());
        }
    }
    Ok(())
}
