//! Tells a source's format from its files, and accounts for those that the format would not read.

use std::collections::{BTreeSet, HashSet};

use cenote_format::{Error, Result, Setting};
use cenote_media::is_image_name;

use super::{
    FORMATS, SERIES, Sign, Support,
    arrow::files::format_of_saved,
    folder,
    leftovers::{self, MAX_PICTURES, first_few},
    peek::{self, Peek},
    splits::split_in_name,
    support,
    tables::{description::format_of, fields::folder_of},
};
use crate::{Format, import::Input, paths, source::Entry};

/// How many tables of one numbered series are compared with the others.
const COMPARED_TABLES: usize = 32;

/// The files that one format claims.
struct Claim {
    format: Format,
    files: Vec<Entry>,
}

impl Claim {
    fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    fn is_text_table(&self) -> bool {
        matches!(self.format, Format::Csv | Format::Jsonl)
    }

    /// Whether these are tables that may describe media.
    fn may_describe_files(&self, input: &Input) -> bool {
        peek::may_describe_files(input, &self.files[0].path)
    }
}

/// The format that was given or else detected. The files that are no data of it are passed over.
pub(crate) fn choose(input: &mut Input) -> Result<&'static Support> {
    if input.options.stack_series {
        return Ok(SERIES);
    }
    let layout = &input.options.layout;
    let implied =
        (layout.folders.is_some() || !layout.columns.is_empty()).then_some(Format::Folder);
    let given = input.options.format.or(implied);
    let format = match given.or_else(|| format_of(input)).or_else(|| format_of_saved(input)) {
        Some(format) => format,
        None => detect(input)?,
    };
    let support = support(format)?;
    if format != Format::Folder
        && matches!(support.sign, Sign::Files(_))
        && input.annotations.is_none()
    {
        let is_data = |path: &str| {
            (support.owns(path) || !input.source.is_folder()) && !is_aside(input, path)
        };
        let (data, mut others): (Vec<_>, Vec<_>) =
            included(input).partition(|file| is_data(&file.path));
        // The format may read the others too, as a table does the files that it names.
        others
            .retain(|file| is_aside(input, &file.path) || leftovers::is_about_the_data(&file.path));
        if !data.is_empty() {
            others.into_iter().for_each(|file| input.pass_over(file.path));
        }
    }
    Ok(support)
}

/// How a source is read, in words, unless its importer says so itself.
pub(crate) fn reading(input: &Input, support: &Support) -> Option<String> {
    let text = match support.format {
        Format::Folder => return None,
        Format::Coco => "each image that COCO's JSON lists is a row, with its annotations",
        Format::Yolo => "each image is a row, with the objects in the .txt file of its name",
        Format::Voc => "each image is a row, with the objects in the .xml file of its name",
        Format::DeepLake => "each tensor of Deep Lake's branch main is a column",
        format => {
            let files = input.files("files", |path| support.owns(path)).ok()?;
            let names = first_few(files.iter().map(|file| file.path.as_str()));
            return Some(format!("the rows are those of {names}, read as {format}"));
        }
    };
    Some(text.to_owned())
}

fn included(input: &Input) -> impl Iterator<Item = Entry> {
    input.documents().files().iter().filter(|file| input.includes(&file.path))
}

/// Whether a file is media by its name, or else by its content.
fn is_media(input: &Input, path: &str) -> bool {
    folder::is_media(path) || input.kind_of(path).is_some()
}

/// Whether a file is no data, whatever its extension.
fn is_aside(input: &Input, path: &str) -> bool {
    let documents = input.documents();
    leftovers::is_unpacked(path, documents.files())
        || (leftovers::is_table(path) && leftovers::is_submission(path))
}

fn detect(input: &Input) -> Result<Format> {
    let has_layout = |support: &&Support| matches!(support.sign, Sign::Layout(is) if is(input));
    match FORMATS.iter().filter(has_layout).collect::<Vec<_>>()[..] {
        [] => by_files(input),
        [support] => check_no_masks(input, support.format).map(|()| support.format),
        ref several => Err(ambiguous(several.iter().map(|support| support.format.to_string()))),
    }
}

/// Refuses masks that a format which takes every image for a row would take for rows.
fn check_no_masks(input: &Input, format: Format) -> Result<()> {
    let is_mask = |path: &str| {
        is_image_name(path)
            && !path.contains("Segmentation")
            && input.includes(path)
            && folder::is_in_mask_folder(path)
    };
    if !matches!(format, Format::Yolo | Format::Voc) {
        return Ok(());
    }
    let files = input.source.files();
    // Tools often keep the images with their annotations, and then in a folder of that name.
    let is_alone =
        |path: &str| files.starting_with(&format!("{}.", paths::stem(path))).nth(1).is_none();
    let Some(mask) =
        files.iter().find(|file| is_mask(&file.path)).filter(|file| is_alone(&file.path))
    else {
        return Ok(());
    };
    let folder = paths::parent(&mask.path);
    Err(Error::invalid(format!(
        "it has {format}'s boxes and also masks, such as {}; read the masks with ",
        mask.path
    ))
    .and_setting(Setting::new("format").set_to(Format::Folder))
    .and_text(", or the boxes with ")
    .and_setting(Setting::new("exclude").set_to(folder)))
}

fn by_files(input: &Input) -> Result<Format> {
    let (mut claims, unknown) = claims(input);
    if input.annotations.is_some() && is_for_a_folder(input, &claims)? {
        return Ok(Format::Folder);
    }
    let media = claims.iter().position(|claim| claim.format == Format::Folder);
    let media = media.map(|at| claims.remove(at));
    let (tables, others): (Vec<_>, Vec<_>) = claims.iter().partition(|claim| claim.is_text_table());
    if let Some(media) = media.filter(|media| !are_pictures(input, media, &claims)) {
        let is_joined = |claim: &&Claim| {
            claim.format == Format::Npy || (tables.is_empty() && claim.may_describe_files(input))
        };
        if !others.iter().all(is_joined) {
            return Err(rivals(claims.iter().chain([&media])));
        }
        return match tables[..] {
            [tables] if lists_all_files(input, tables)? => Ok(tables.format),
            _ => Ok(Format::Folder),
        };
    }
    if let [Claim { format: Format::Npy, files }] = others[..]
        && folder::are_samples(files)?
    {
        return Ok(Format::Folder);
    }
    claims.sort_by_key(|claim| std::cmp::Reverse(claim.bytes()));
    let Some((largest, others)) = claims.split_first() else {
        let names: Vec<_> = FORMATS.iter().map(|support| support.format.name()).collect();
        let none = input.none_found("files of a known format");
        return Err(none
            .and_text("; ")
            .and_setting(Setting::new("format"))
            .and_text(format!(" takes {}", names.join(", "))));
    };
    if !others.iter().all(|other| is_index_of(other, largest)) {
        return Err(rivals(claims.iter()));
    }
    if let Some(error) = leftovers::unexplained(unknown.iter().map(String::as_str)) {
        return Err(error);
    }
    if largest.is_text_table() || largest.format == Format::Parquet {
        check_alike(input, largest)?;
    }
    Ok(largest.format)
}

/// The claims, and the paths of the data that nothing claims. Of media, only the first few are kept.
fn claims(input: &Input) -> (Vec<Claim>, Vec<String>) {
    let (mut claims, mut unknown) = (Vec::<Claim>::new(), Vec::new());
    let is_alone = included(input).nth(1).is_none();
    for file in included(input).filter(|file| is_alone || !is_aside(input, &file.path)) {
        let by_name = FORMATS.iter().find(|support| support.owns(&file.path));
        let by_content = || input.kind_of(&file.path).and(support(Format::Folder).ok());
        let Some(support) = by_name.or_else(by_content) else {
            unknown.extend(leftovers::looks_like_data(&file.path).then_some(file.path));
            continue;
        };
        match claims.iter_mut().find(|claim| claim.format == support.format) {
            Some(claim) if claim.format == Format::Folder && claim.files.len() > MAX_PICTURES => {}
            Some(claim) => claim.files.push(file),
            None => claims.push(Claim { format: support.format, files: vec![file] }),
        }
    }
    (claims, unknown)
}

/// Whether `annotations` has masks or captions, or a table that names files by less than their paths.
fn is_for_a_folder(input: &Input, claims: &[Claim]) -> Result<bool> {
    let is_sample =
        |file: Entry| is_media(input, &file.path) || paths::has_extension(&file.path, &["npy"]);
    if !input.source.files().iter().any(is_sample) {
        return Ok(false);
    }
    match claims {
        [tables] if tables.is_text_table() => {
            let path = &tables.files[0].path;
            let is_hugging_face = paths::file_name(path).starts_with("metadata.");
            let paths = Peek::of(input, path, Some(100))?.columns_of_paths(input).len();
            Ok(paths <= usize::from(is_hugging_face))
        }
        _ => Ok(claims.iter().all(|claim| {
            claim.may_describe_files(input) || matches!(claim.format, Format::Folder | Format::Npy)
        })),
    }
}

fn are_pictures(input: &Input, media: &Claim, others: &[Claim]) -> bool {
    let is_named = |claim: &Claim| {
        let peek = Peek::of(input, &claim.files[0].path, Some(100));
        peek.is_ok_and(|peek| {
            !peek.columns_of_paths(input).is_empty() || peek.names_any(&media.files)
        })
    };
    media.files.len() <= MAX_PICTURES
        && media.files.iter().all(|file| is_image_name(&file.path))
        && others.iter().any(|other| other.bytes() / 10 >= media.bytes())
        && !others.iter().filter(|claim| claim.may_describe_files(input)).any(is_named)
}

/// Whether the tables have several files in each row, and so say themselves which belong together.
/// They must then have all the media.
fn lists_all_files(input: &Input, tables: &Claim) -> Result<bool> {
    let Ok(first) = Peek::of(input, &tables.files[0].path, Some(100)) else { return Ok(false) };
    let columns = first.columns_of_paths(input);
    if columns.iter().any(|at| first.findings[*at].column.nesting() > 0) {
        return Ok(true);
    }
    if columns.len() < 2 {
        return Ok(false);
    }
    let mut named = HashSet::new();
    for Entry { path, .. } in &tables.files {
        let table = Peek::of(input, path, None)?;
        for column in table.columns_of_paths(input) {
            let cells = table.texts(column)?;
            named.extend(cells.iter().map(|cell| paths::resolve(folder_of(input, path), cell)));
        }
    }
    let media = included(input).map(|file| file.path).filter(|path| is_media(input, path));
    let unnamed: Vec<_> = media.filter(|path| !named.contains(path)).collect();
    if let Some(error) = leftovers::unexplained(unnamed.iter().map(String::as_str)) {
        return Err(error);
    }
    check_alike(input, tables).map(|()| true)
}

/// Whether a small file lies beside each large one, as img2dataset's Parquet does beside its tar.
fn is_index_of(small: &Claim, large: &Claim) -> bool {
    let stems: HashSet<_> = large.files.iter().map(|file| paths::stem(&file.path)).collect();
    large.format == Format::WebDataset
        && small.files.iter().all(|file| stems.contains(paths::stem(&file.path)))
}

/// Refuses tables that are not parts of one.
fn check_alike(input: &Input, tables: &Claim) -> Result<()> {
    let mut seen: Vec<(&str, BTreeSet<String>)> = Vec::new();
    let mut series = HashSet::new();
    let series_of = |path: &str| path.replace(|c: char| c.is_ascii_digit(), "");
    let split_of = |path: &str| path.rsplit('/').find_map(split_in_name);
    for (at, Entry { path, .. }) in
        tables.files.iter().enumerate().filter(|_| tables.files.len() > 1)
    {
        let is_new = series.len() < 8 * COMPARED_TABLES && series.insert(series_of(path));
        if !is_new && at >= COMPARED_TABLES {
            continue;
        }
        // The importer reports a file that cannot be read.
        let Ok(names) = peek::column_names(input, path) else { continue };
        let names: BTreeSet<_> = names.into_iter().collect();
        for (other, theirs) in seen.iter().filter(|(_, theirs)| *theirs != names) {
            // A test split lacks the answers, and a later shard may have a column more.
            let splits = split_of(path).zip(split_of(other));
            let shared = names.intersection(theirs).count();
            let fewest = names.len().min(theirs.len());
            // The rows of JSON that were seen need not have all members.
            let is_part =
                shared == fewest || (tables.format == Format::Jsonl && 2 * shared > fewest);
            let are_splits = splits.is_some_and(|(a, b)| a != b) && 2 * shared >= fewest;
            if !(are_splits || (is_part && series_of(path) == series_of(other))) {
                let [ours, theirs] =
                    [&names, theirs].map(|names| first_few(names.iter().map(String::as_str)));
                let cause =
                    format!("{other} ({theirs}) and {path} ({ours}) have different columns; ");
                return Err(leftovers::and_choose(Error::invalid(cause), path)
                    .and_text(", or stack them all with ")
                    .and_setting(Setting::new("format").set_to(tables.format)));
            }
        }
        seen.push((path, names));
    }
    Ok(())
}

fn rivals<'a>(claims: impl Iterator<Item = &'a Claim>) -> Error {
    let error =
        ambiguous(claims.map(|claim| format!("{} ({})", claim.format, claim.files[0].path)));
    leftovers::and_choose(error.and_text(", or "), "PATTERN")
}

fn ambiguous(candidates: impl Iterator<Item = String>) -> Error {
    let candidates = candidates.collect::<Vec<_>>().join(" or ");
    Error::invalid(format!("it could be read as {candidates}; choose one with "))
        .and_setting(Setting::new("format"))
}
