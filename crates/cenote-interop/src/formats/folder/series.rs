//! DICOM series, each stacked into one volume.

use std::{
    collections::{BTreeMap, HashMap},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use cenote_format::{Column, Context, DType, Kind, Result, Tensor};
use cenote_media::{Slice, Stack, series_of};

use super::{PATH, levels::Levels};
use crate::{
    import::{Input, Place, Row, Sink},
    paths,
    source::{Entry, Source},
    thread,
};

/// Nearly every file names its series within so many bytes.
const HEADER_BYTES: u64 = 32 << 10;

struct Series {
    uid: Option<String>,
    /// Its folder if it has that to itself, or else its first file. It stands where a file would.
    path: String,
    /// Sorted, and not empty.
    files: Vec<Entry>,
}

impl Series {
    /// The folder whose levels give its class and its split.
    fn folder(&self, input: &Input) -> &str {
        // The user may name the level of the series' folder too.
        let are_levels_given = input.options.layout.folders.is_some();
        paths::parent(if are_levels_given { &self.files[0].path } else { &self.path })
    }
}

pub(crate) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let all = group(&input.source, dicom_files(input, sink), sink)?;
    if all.is_empty() {
        return Err(input.none_found("DICOM files"));
    }
    let folders = all.iter().map(|series| series.folder(input).to_owned()).collect();
    let levels = Levels::of_folders(input, &folders);
    sink.explain(format!(
        "each DICOM series like {} is a row, in volume ({})",
        all[0].path,
        all.len()
    ));

    let volume = sink.column(Column::new("volume", Kind::Volume))?;
    let path = sink.column(Column::text(PATH))?;
    let mut named = Vec::new();
    for name in levels.columns(false) {
        named.push((name, sink.column(levels.column(name))?));
        levels.explain(name).into_iter().for_each(|text| sink.explain(text));
    }
    let uid = sink.column(Column::text("series"))?;
    let spacing = sink.column(Column::tensor("spacing", DType::F64).with_shape([Some(3)]))?;
    let affine = sink.column(Column::tensor("affine", DType::F64).with_shape([Some(4); 2]))?;
    sink.expect(all.len() as u64)?;

    for series in all {
        let mut row = Row::new();
        row.set(path, series.path.as_str());
        for &(name, slot) in &named {
            row.set(slot, levels.value_in(name, series.folder(input)));
        }
        row.set(uid, series.uid.as_deref());
        // The slices are held as they were stored, and again as floats of twice the size.
        let size = 3 * series.files.iter().map(|file| file.size).sum::<u64>();
        let input = input.clone();
        sink.push_read(Place::new(format!("the series of {}", series.path)), size, move || {
            let stack = stack(&input, &series.files)?;
            if stack.is_sheared {
                row.warn(
                    "a series was scanned at a tilt, so its volume is sheared, as its affine says",
                );
            }
            row.set(volume, stack.volume);
            row.set(spacing, Tensor::from_vec([3], stack.spacing.to_vec())?);
            row.set(affine, Tensor::from_vec([4, 4], stack.affine.concat())?);
            Ok(row)
        })?;
    }
    Ok(())
}

fn dicom_files(input: &Input, sink: &mut Sink) -> Vec<Entry> {
    let mut files = Vec::new();
    for file in input.source.files().iter().filter(|file| input.includes(&file.path)) {
        match input.kind_of(&file.path) {
            Some(Kind::Volume) if !paths::has_extension(&file.path, &["nii", "gz"]) => {
                files.push(file)
            }
            Some(_) => sink.warn_at("a media file that is not DICOM was left out", &file.path),
            None => sink.ignore(&file.path),
        }
    }
    files
}

/// Sorts files into series, in the order of their paths. Those that name no series go by folder.
fn group(source: &Source, files: Vec<Entry>, sink: &mut Sink) -> Result<Vec<Series>> {
    let mut uids: Vec<_> = files.iter().map(|_| Err(thread::panicked())).collect();
    thread::for_each(files.iter().zip(&mut uids), source.is_remote(), |(file, uid)| {
        *uid = read_uid(source, file);
    });
    let mut groups = BTreeMap::<_, Vec<Entry>>::new();
    for (file, uid) in files.into_iter().zip(uids) {
        match uid {
            Ok(uid) => {
                let folder = uid.is_none().then(|| paths::parent(&file.path).to_owned());
                groups.entry((uid, folder)).or_default().push(file);
            }
            Err(error) => sink.reject(Place::new(file.path), error)?,
        }
    }

    let mut in_folder = HashMap::<String, usize>::new();
    for files in groups.values() {
        *in_folder.entry(common_folder(files).to_owned()).or_default() += 1;
    }
    let mut all = Vec::new();
    for ((uid, _), files) in groups {
        let folder = common_folder(&files);
        let path =
            if in_folder[folder] == 1 && !folder.is_empty() { folder } else { &files[0].path };
        all.push(Series { uid, path: path.to_owned(), files });
    }
    all.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(all)
}

fn read_uid(source: &Source, file: &Entry) -> Result<Option<String>> {
    match series_of(&source.read_range(&file.path, 0..file.size.min(HEADER_BYTES))?) {
        None if file.size > HEADER_BYTES => Ok(series_of(&source.read(&file.path)?)),
        uid => Ok(uid),
    }
}

fn common_folder(files: &[Entry]) -> &str {
    let mut folder = paths::parent(&files[0].path);
    while files.iter().any(|file| paths::below(folder, &file.path).is_none()) {
        folder = paths::parent(folder);
    }
    folder
}

fn stack(input: &Input, files: &[Entry]) -> Result<Stack> {
    let size = AtomicU64::new(0);
    let read = |file: &Entry| -> Result<Slice> {
        input.check_row_size("the slices so far", size.load(Relaxed))?;
        let slice = Slice::read(&input.source.read(&file.path)?)?;
        size.fetch_add(slice.size() as u64, Relaxed);
        Ok(slice)
    };
    let mut slices: Vec<_> = files.iter().map(|_| Err(thread::panicked())).collect();
    thread::for_each(files.iter().zip(&mut slices), input.source.is_remote(), |(file, slice)| {
        *slice = read(file).within(|| &file.path).map(|slice| (file.path.as_str(), slice));
    });
    Stack::new(slices.into_iter().collect::<Result<_>>()?)
}
