//! Decides which archives stand for folders, and where their files then are.

use cenote_format::{Context, Error, ErrorPlace, Result};
use cenote_media::kind_of_name;

use super::{
    arrow::files::is_arrow,
    idx::is_idx,
    npy::is_npy,
    splits::split_of_name,
    tfrecord::is_tfrecord,
    webdataset::{are_shards, is_tar},
};
use crate::{
    Format,
    import::Input,
    paths,
    source::{
        Entry, Source,
        archive::{Archive, Limit, Unpacker, bare_name, is_zip},
    },
};

/// An archive may hold archives, as Kaggle's do, but those may not.
const MAX_DEPTH: usize = 2;
/// Files that only have a meaning at the root of a source.
const ROOT_FILES: [&str; 2] = ["cenote.json", "dataset_meta.json"];

/// The same input, with the files in its archives in place of those.
pub(crate) fn unpack(mut input: Input) -> Result<Input> {
    if let Some(annotations) = &input.annotations
        && let Some(chosen) = choose(annotations, &input, |_| true)?
    {
        input.annotations = Some(chosen.unpack(annotations, &input, |_| true, &mut None)?);
    }
    let mut limit = None;
    for _ in 0..MAX_DEPTH {
        // In a folder, `include` chooses archives or other files, or else files in the archives.
        let names_archives = includes_any(&input, is_archive);
        if !names_archives && includes_any(&input, is_data) {
            break;
        }
        let is_wanted = |path: &str| !names_archives || input.includes(path);
        let Some(chosen) = choose(&input.source, &input, is_wanted)? else { break };
        input.set_source(chosen.unpack(&input.source, &input, is_wanted, &mut limit)?);
        if names_archives {
            input.include_all();
        }
    }
    Ok(input)
}

fn includes_any(input: &Input, test: fn(&str) -> bool) -> bool {
    let mut files = input.source.files().iter();
    input.source.is_folder() && files.any(|file| test(&file.path) && input.includes(&file.path))
}

fn is_archive(path: &str) -> bool {
    is_zip(path) || is_tar(path)
}

/// Whether a file is media, a table or an array.
pub(super) fn is_data(path: &str) -> bool {
    kind_of_name(path).is_some()
        || cenote_tables::Format::of_name(path).is_some()
        || is_npy(path)
        || is_arrow(path)
        || is_idx(path)
        || is_tfrecord(path)
}

/// The archives of a source that are to be unpacked.
struct Chosen {
    archives: Vec<Entry>,
    /// Whether the source is nothing but one archive.
    is_alone: bool,
}

fn choose(
    source: &Source,
    input: &Input,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Option<Chosen>> {
    let (mut archives, mut other_bytes) = (Vec::new(), None);
    for file in source.files().iter().filter(|file| is_wanted(&file.path)) {
        if is_archive(&file.path) {
            archives.push(file);
        } else if is_data(&file.path) || input.kind_of(&file.path).is_some() {
            *other_bytes.get_or_insert(0) += file.size;
        } else if !source.is_folder() {
            check_is_readable(&file.path)?;
        }
    }
    // An archive beside what was unpacked from it has at most about half of the bytes.
    if archives.is_empty() || size_of_all(&archives) / 3 < other_bytes.unwrap_or(0) {
        return Ok(None);
    }
    if let Some(first) = archives.iter().find(|file| is_tar(&file.path)) {
        let are_shards = match input.options.format {
            Some(Format::WebDataset) => true,
            _ if input.annotations.is_some() => false,
            Some(_) if other_bytes.is_none() => false,
            // The format may be that of the tables beside some shards.
            Some(_) => are_shards(source, first, input).unwrap_or(false),
            None => {
                are_shards(source, first, input).at(|| ErrorPlace::Object(first.path.clone()))?
            }
        };
        if are_shards {
            return Ok(None);
        }
    }
    Ok(Some(Chosen { is_alone: archives.len() == 1 && other_bytes.is_none(), archives }))
}

fn size_of_all(files: &[Entry]) -> u64 {
    files.iter().map(|file| file.size).sum()
}

fn check_is_readable(path: &str) -> Result<()> {
    if !paths::has_extension(path, &["7z", "bz2", "rar", "tbz2", "txz", "xz"]) {
        return Ok(());
    }
    let extension = paths::extension(path);
    Err(Error::unsupported(format!(
        "{extension} files cannot be read, though ZIP, tar, gzip and zstd can; unpack it first"
    )))
}

impl Chosen {
    /// `limit` is set by the outermost archives, and holds for those in them too.
    fn unpack(
        self,
        source: &Source,
        input: &Input,
        is_wanted: impl Fn(&str) -> bool,
        limit: &mut Option<Limit>,
    ) -> Result<Source> {
        let packed_bytes = size_of_all(&self.archives);
        let limit = limit.get_or_insert(Limit::new(input.options.table.max_unpacked, packed_bytes));
        let mut unpacker = Unpacker::new(source, limit);
        for Entry { path, .. } in &self.archives {
            let archive = unpacker.open(path)?;
            if self.is_alone {
                let wrapper = wrapper(&archive, path).unwrap_or_default().to_owned();
                unpacker.add(archive, &wrapper, "")?;
            } else {
                let folder = folder_for(&archive, path);
                unpacker.add(archive, "", &folder)?;
            }
        }
        for file in source.files().iter().filter(|_| !self.is_alone) {
            if is_wanted(&file.path) && !is_archive(&file.path) {
                unpacker.keep(file)?;
            }
        }
        Ok(unpacker.finish())
    }
}

/// The folder that an archive was made of, where its name says nothing of the rows.
fn wrapper<'a>(archive: &'a Archive, path: &str) -> Option<&'a str> {
    let top = archive.top_folder()?;
    let is_named = top.eq_ignore_ascii_case(bare_name(path)) && split_of_name(top).is_none();
    (is_named || ROOT_FILES.iter().any(|name| archive.has(&paths::join(top, name)))).then_some(top)
}

/// Where one archive among other files is unpacked: into a folder of its name, unless it has one.
/// So `images_01.zip` and `images_02.zip` may both fill `images`.
fn folder_for(archive: &Archive, path: &str) -> String {
    let (folder, name) = (paths::parent(path), bare_name(path));
    if archive.top_folder().is_some_and(|top| name.starts_with(top)) {
        return folder.to_owned();
    }
    paths::join(folder, name)
}
