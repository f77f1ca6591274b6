//! COCO: JSON files of instances, keypoints and captions, joined into one row for each image.
//!
//! A file lists its annotations in any order and may be larger than memory. So a first pass sets
//! each one aside in a [`Spool`] and notes its image, and a row's job parses only its own.

mod categories;
mod document;
mod export;
mod fields;
mod locate;
mod object;
mod row;
mod spool;

use std::{
    collections::{BTreeMap, HashSet, btree_map},
    sync::Arc,
};

use cenote_format::{Context, Error, Result, Setting};
use cenote_media::is_image_name;

pub(super) use self::export::export;
use self::{
    categories::Categories,
    document::{Contents, Document},
    row::{Plan, Rows, Slots},
    spool::Spool,
};
use super::objects::{Images, SNIFFED_BYTES, sniff};
use crate::{
    import::{Input, Place, Sink},
    paths,
    source::{Entry, Source},
};

/// The item of a dataset's metadata that keeps `info` and `licenses`.
const METADATA: &str = "coco";

pub(super) fn has_layout(input: &Input) -> bool {
    let documents = input.documents();
    let mut files: Vec<_> = json_files(documents).take(10_000).collect();
    // Among many small files of another kind, COCO's would be the largest.
    files.sort_by_key(|file| std::cmp::Reverse(file.size));
    files.iter().take(16).any(|file| looks_like_coco(documents, file))
}

fn json_files(source: &Source) -> impl Iterator<Item = Entry> {
    source.files().iter().filter(|file| paths::has_extension(&file.path, &["json"]))
}

/// A damaged file must look so too, or its rows would be passed over in silence.
fn looks_like_coco(source: &Source, file: &Entry) -> bool {
    let name = paths::file_name(&file.path);
    if name.ends_with(".coco.json") || name.starts_with("instances_") {
        return true;
    }
    let start = sniff(source, file);
    let has = |key: &str| {
        let mut found = start.match_indices(key).map(|(at, _)| &start[at + key.len()..]);
        found.any(|rest| rest.trim_start().starts_with(':'))
    };
    let (images, annotations) = (has("\"images\""), has("\"annotations\""));
    !start.trim_start().starts_with('[')
        && ((images && (annotations || has("\"file_name\"") || has("\"coco_url\"")))
            || (annotations && has("\"image_id\""))
            || (has("\"categories\"") && file.size > SNIFFED_BYTES))
}

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let (source, own_folder) = images_of(input)?;
    let mut spool = Spool::new();
    let mut documents = read_documents(input, &mut spool, sink)?;

    let images = Images::new(input, &source, is_image_name);
    let mut located = Vec::new();
    for document in &documents {
        let home = own_folder.map(|folder| paths::join(folder, paths::parent(&document.path)));
        let home = home.unwrap_or_default();
        located.push(locate::image_paths(document, &home, &source, &images, sink));
    }
    drop(images);
    // People download COCO's one archive of annotations, and the images of only some splits.
    let (lost, found): (Vec<_>, Vec<_>) =
        documents.into_iter().zip(located).partition(|(_, paths)| paths.is_none());
    for (Document { path, images, .. }, _) in lost {
        let fault =
            format!("{path}: its images, such as {:?}, are not in the source", images[0].file_name);
        if found.is_empty() {
            let error = Error::not_found(format!("{fault}; give their folder as the source"));
            if input.annotations.is_some() {
                return Err(error);
            }
            return Err(error
                .and_text(", and this file with ")
                .and_setting(Setting::new("annotations")));
        }
        sink.warn(&format!("{fault}, so it was ignored"));
    }
    (documents, located) = found.into_iter().unzip();

    let categories = Categories::gather(&documents, sink);
    let contents =
        documents.iter().map(|own| own.contents).fold(Contents::default(), Contents::union);
    let named: Vec<_> =
        documents.iter().map(|own| (own.path.clone(), locate::split_of(&own.path))).collect();
    let slots = Slots::declare(
        input,
        sink,
        contents,
        &categories,
        named.iter().any(|own| own.1.is_some()),
    )?;
    let mut plans = BTreeMap::new();
    for (at, (mut document, located)) in documents.into_iter().zip(located).enumerate() {
        if !document.about.is_empty() {
            sink.metadata(METADATA, std::mem::take(&mut document.about).into())?;
        }
        plan_rows(&mut plans, document, at, &named, located.unwrap_or_default(), sink)?;
    }
    for Entry { path, .. } in source.files().iter().filter(|file| !plans.contains_key(&file.path)) {
        if is_image_name(&path) && input.includes(&path) {
            sink.warn_at("an image that the annotations do not list was ignored", &path);
        }
        if !named.iter().any(|(own, _)| path.ends_with(own)) {
            sink.ignore(&path);
        }
    }
    plans.retain(|path, _| input.includes(path));
    if plans.is_empty() {
        return Err(input.none_found("listed images"));
    }
    sink.expect(plans.len() as u64)?;

    let (input, documents) = (input.clone(), named);
    let rows = Arc::new(Rows { input, source, spool, documents, categories, contents, slots });
    for (path, plan) in plans {
        let size = rows.size(&plan, rows.source.files().get(&path).map_or(0, |file| file.size));
        let rows = rows.clone();
        sink.push_read(Place::new(path.as_str()), size, move || rows.make(&path, plan))?;
    }
    Ok(())
}

/// The folder of images, and where in it the annotation files' paths start, if they are in it.
fn images_of(input: &Input) -> Result<(Source, Option<&str>)> {
    let source = &input.source;
    let name = paths::file_name(source.location());
    if input.annotations.is_some() {
        Ok((source.whole_folder()?, None))
    } else if !source.is_folder() && name.eq_ignore_ascii_case("annotations") {
        Ok((source.folder_above()?, Some(name)))
    } else {
        Ok((source.whole_folder()?, Some("")))
    }
}

/// Reads the annotation files, with those of objects first.
fn read_documents(input: &Input, spool: &mut Spool, sink: &mut Sink) -> Result<Vec<Document>> {
    let source = input.documents();
    let files: Vec<_> = match source.is_folder() {
        true => json_files(source).filter(|file| looks_like_coco(source, file)).collect(),
        false => source.files().iter().collect(),
    };
    let mut documents = Vec::new();
    for Entry { path, .. } in &files {
        let document = Document::read(source, path, spool).within(|| path)?;
        if !document.is_panoptic {
            documents.push(document);
        } else if files.len() == 1 {
            return Err(Error::unsupported(format!(
                "{path}: panoptic annotations cannot be imported"
            )));
        } else {
            sink.warn_at("panoptic annotations cannot be imported, and were ignored", path);
        }
    }
    if documents.is_empty() {
        return Err(Error::invalid("it has no JSON file in COCO's format; name one with ")
            .and_setting(Setting::new("annotations")));
    }
    documents.sort_by_key(|document| (!document.contents.objects, document.contents.keypoints > 0));
    Ok(documents)
}

/// Adds a document's images to `plans`, and rejects what belongs to no image.
fn plan_rows(
    plans: &mut BTreeMap<String, Plan>,
    mut document: Document,
    at: usize,
    named: &[(String, Option<String>)],
    located: Vec<Result<String>>,
    sink: &mut Sink,
) -> Result<()> {
    let file = document.path;
    document.faults.into_iter().try_for_each(|(place, error)| sink.reject(place, error))?;
    let (mut ids, mut repeated) = (HashSet::new(), HashSet::new());
    let distinct: HashSet<_> =
        document.images.iter().map(|own| (&own.id, &own.file_name)).collect();
    repeated
        .extend(distinct.into_iter().filter(|(id, _)| !ids.insert(*id)).map(|(id, _)| id.clone()));
    for (image, path) in document.images.into_iter().zip(located) {
        let annotations = (at, document.annotations.remove(&image.id).unwrap_or_default());
        if repeated.contains(&image.id) {
            let cause = format!("{:?} has the id {} of another image", image.file_name, image.id);
            sink.reject(Place::new(file.as_str()), Error::invalid(cause))?;
            continue;
        }
        let path = match path {
            Ok(path) => path,
            Err(error) => {
                sink.reject(Place::new(file.as_str()), error)?;
                continue;
            }
        };
        match plans.entry(path) {
            btree_map::Entry::Vacant(entry) => {
                entry.insert(Plan { image, document: at, annotations: vec![annotations] });
            }
            btree_map::Entry::Occupied(mut entry) => {
                let is_vague = |split: Option<&str>| matches!(split, None | Some("trainval"));
                let (old, new) = (named[entry.get().document].1.as_deref(), named[at].1.as_deref());
                if is_vague(old) && new.is_some() {
                    entry.get_mut().document = at;
                } else if !is_vague(new) && old != new {
                    sink.warn_at(
                        "an image is in two splits, and was kept in the first",
                        entry.key(),
                    );
                }
                entry.get_mut().annotations.push(annotations);
            }
        }
    }
    let mut unlisted: Vec<_> = document.annotations.into_keys().collect();
    unlisted.sort();
    unlisted.into_iter().try_for_each(|id| {
        let cause = format!("an annotation has the image_id {id}, which no image has");
        sink.reject(Place::new(file.as_str()), Error::invalid(cause))
    })
}
