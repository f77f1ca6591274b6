//! Pascal VOC: an XML file of boxes for each image, with lists of splits and segmentation PNGs.

mod annotation;
mod masks;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use cenote_format::{BoxFormat, BoxUnit, Column, Context, DType, Error, Form, Kind, Result, Value};
use cenote_media::is_image_name;

use self::{
    annotation::{Annotation, FLAGS},
    masks::{Palette, is_label_map},
};
use super::{
    objects::{
        Canvas, FIRST_PIXEL, ImageSlots, Images, Sidecars, Size, check_box, floats, is_in_folder,
        optional, pixel_start, sniff,
    },
    pairing::Pairs,
    splits::{split_of_folder, split_of_name},
};
use crate::{
    import::{Input, Place, Row, Sink, Slot},
    paths,
    source::{Entry, Source},
    text,
    thread::{self, lock},
};

const XML_FOLDERS: &[&str] = &["annotations", "labels", "xml", "xmls"];
const CLASS_MASKS: &str = "SegmentationClass";
const OBJECT_MASKS: &str = "SegmentationObject";

pub(super) fn has_layout(input: &Input) -> bool {
    let documents = input.documents();
    let is_voc = |file: Entry| {
        let text = sniff(documents, &file);
        // An empty file counts, so that a failed export is reported and not passed over.
        file.size == 0 || text.contains("<annotation>") || text.contains("<annotation ")
    };
    let has = |folder| input.source.files().iter().any(|file| is_in_folder(&file.path, folder));
    documents.files().iter().filter(|file| is_xml(&file.path)).take(8).any(is_voc)
        || (input.annotations.is_none() && has(CLASS_MASKS) && has("JPEGImages"))
}

fn is_xml(path: &str) -> bool {
    paths::has_extension(path, &["xml"])
}

fn is_photo(path: &str) -> bool {
    is_image_name(path) && !paths::parent(path).split('/').any(|n| n.starts_with("Segmentation"))
}

fn photos(source: &Source) -> impl Iterator<Item = Entry> {
    source.files().iter().filter(|file| is_photo(&file.path))
}

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let source = &input.source;
    if !source.is_folder() || !input.documents().is_folder() {
        return Err(Error::invalid("Pascal VOC is read from a folder, not from one file"));
    }
    let images = || photos(source).filter(|file| input.includes(&file.path));
    if images().next().is_none() {
        return Err(input.none_found("images"));
    }
    let sidecars = pair_annotations(input)?;
    let class_masks = pair_masks(input, CLASS_MASKS)?;
    let has_xml = input.documents().files().iter().any(|file| is_xml(&file.path));
    if sidecars.is_empty() && (has_xml || class_masks.len() == 0) {
        return Err(Error::invalid("no image has an XML file of its name, or one that names it"));
    }
    sidecars.report_others(source, sink, |path| path.contains("ImageSets/") || is_label_map(path));
    let listed = listed_splits(input, sink)?;
    let split_of =
        |image: &str| listed.get(image).copied().or_else(|| split_of_folder(paths::parent(image)));

    let survey = Mutex::new(Survey::default());
    let files = images().filter_map(|image| sidecars.of(&image.path));
    thread::for_each(files, input.is_remote(), |file| {
        // A file that cannot be read is reported with its row.
        if let Ok(annotation) = Annotation::read(&sidecars.source, &file.path) {
            lock(&survey).add(annotation);
        }
    });
    let survey = std::mem::take(&mut *lock(&survey));

    let image = ImageSlots::declare(input, sink)?;
    let slots = has_xml.then(|| Slots::declare(input, sink, &survey)).transpose()?;
    let mut masks = Vec::new();
    for (name, pairs) in
        [("masks", class_masks), ("object_masks", pair_masks(input, OBJECT_MASKS)?)]
    {
        if pairs.len() > 0 {
            let palette =
                if name == "masks" { Palette::of_classes(source)? } else { Palette::standard() };
            let column = Column::new(name, Kind::Mask).with_classes(palette.classes.clone());
            masks.push((sink.column(column)?, pairs, Arc::new(palette)));
        }
    }
    let has_splits = images().any(|image| split_of(&image.path).is_some());
    let split = optional(sink, has_splits, Column::text("split"))?;
    sink.expect(images().count() as u64)?;

    for Entry { path, mut size } in images() {
        let file = sidecars.of(&path).cloned();
        let split_name = split_of(&path);
        let mut mask_files = Vec::new();
        for (slot, pairs, palette) in &masks {
            if let Some(mask) = pairs.of(&path) {
                size += mask.size;
                mask_files.push((*slot, mask.path.clone(), palette.clone()));
            }
        }
        let (source, documents) = (source.clone(), sidecars.source.clone());
        sink.push_read(Place::new(path.as_str()), size, move || {
            let (mut row, form) = image.read(&source, &path)?;
            row.set(split, split_name);
            if let Some((slots, Entry { path, .. })) = slots.zip(file) {
                let annotation = Annotation::read(&documents, &path).within(|| &path)?;
                slots.fill(&mut row, annotation, &form)?;
            }
            for (slot, path, palette) in mask_files {
                let mask = palette.read_mask(&source, &path, &form, &mut row).within(|| &path)?;
                row.set(slot, mask);
            }
            Ok(row)
        })?;
    }
    Ok(())
}

/// Pairs the XML files by their names, or if none has an image's name, by their `<filename>`.
fn pair_annotations(input: &Input) -> Result<Sidecars> {
    let documents = input.documents();
    let is_included = |path: &str| input.includes(path);
    let files = Sidecars::candidates(documents, XML_FOLDERS, is_xml);
    let mut sidecars = Sidecars::pair(documents, files, || photos(&input.source), is_included)?;
    if sidecars.is_empty() {
        let stem = |path: &str| paths::file_name(paths::stem(path)).to_owned();
        let stated = |path: &str| {
            let name = Annotation::read(documents, path).ok().and_then(|xml| xml.file_name);
            name.map_or_else(|| stem(path), |name| stem(&name.replace('\\', "/")))
        };
        let files = sidecars.pairs.into_iter().flat_map(|pairs| pairs.orphans);
        let images = (photos(&input.source), stem);
        let pairs = Pairs::by_stems(images, (files, stated), is_included)?;
        sidecars.pairs = [pairs, Pairs::default()];
    }
    Ok(sidecars)
}

fn pair_masks(input: &Input, folder: &str) -> Result<Pairs> {
    let is_mask = |path: &str| paths::has_extension(path, &["png"]) && is_in_folder(path, folder);
    let masks = input.source.files().iter().filter(|file| is_mask(&file.path));
    Pairs::new(photos(&input.source), masks, |path| input.includes(path))
}

/// The split of each image that `ImageSets` lists.
fn listed_splits(input: &Input, sink: &mut Sink) -> Result<HashMap<String, &'static str>> {
    let source = &input.source;
    let mut lists = Vec::new();
    for Entry { path, .. } in source.files().iter() {
        let Some((root, rest)) = path.split_once("ImageSets/") else { continue };
        let task =
            ["Main", "", "Segmentation"].iter().position(|task| *task == paths::parent(rest));
        let split = split_of_name(paths::file_name(paths::stem(rest)));
        if let Some((task, split)) =
            task.zip(split).filter(|_| paths::has_extension(rest, &["txt"]))
        {
            // An image that is in several lists belongs to the first.
            let rank = ["train", "val", "test"].iter().position(|start| split.starts_with(start));
            let rank = (task, split == "trainval", rank.unwrap_or(usize::MAX));
            lists.push((rank, split, root.to_owned(), path.clone()));
        }
    }
    lists.sort();
    let images = Images::new(input, source, is_photo);
    let mut splits = HashMap::new();
    for (_, split, root, path) in lists {
        for (at, name) in text::lines(&source.read_text(&path).within(|| &path)?) {
            // Some lists have other columns after the name, such as the path of a mask.
            let first_word = name.split_whitespace().next().unwrap_or(name);
            let image = match images.find(&root, name, Some(split)) {
                Ok(None) => images.find(&root, first_word, Some(split)),
                found => found,
            };
            let place = || format!("{path}, line {at}");
            match image.within(place)? {
                Some(image) => drop(splits.entry(image).or_insert(split)),
                None => sink.warn_at("a listed image is not in the source", place()),
            }
        }
    }
    Ok(splits)
}

/// What all the XML files have.
#[derive(Default)]
struct Survey {
    classes: BTreeSet<String>,
    flags: [bool; 3],
    has_poses: bool,
}

impl Survey {
    fn add(&mut self, annotation: Annotation) {
        for object in annotation.objects {
            self.classes.insert(object.class);
            self.flags.iter_mut().zip(object.flags).for_each(|(any, flag)| *any |= flag.is_some());
            self.has_poses |= object.pose.is_some_and(|pose| pose != "Unspecified");
        }
    }
}

#[derive(Clone, Copy)]
struct Slots {
    boxes: Slot,
    /// Whether the dataset's boxes count as VOC's do.
    counts_from_one: bool,
    labels: Slot,
    flags: [Option<Slot>; 3],
    poses: Option<Slot>,
}

impl Slots {
    fn declare(input: &Input, sink: &mut Sink, survey: &Survey) -> Result<Self> {
        let mut boxes = Column::boxes("boxes", BoxFormat::Ltrb, BoxUnit::Pixels);
        let existing = input.schema.get("boxes");
        if existing.is_none() {
            boxes = boxes.with_metadata(FIRST_PIXEL, 1);
        }
        let first_pixel = existing.and_then(|column| column.metadata().get(FIRST_PIXEL));
        let counts_from_one = first_pixel.is_none_or(|first| *first == 1);
        let boxes = sink.column(boxes)?;
        let labels = sink.column(Column::labels("labels", &survey.classes))?;
        let mut flags = [None; 3];
        for (at, name) in FLAGS.into_iter().enumerate() {
            let column = Column::tensor(name, DType::Bool).with_shape([None]);
            flags[at] = optional(sink, survey.flags[at], column)?;
        }
        let poses = optional(sink, survey.has_poses, Column::text("poses").into_sequence())?;
        Ok(Self { boxes, counts_from_one, labels, flags, poses })
    }

    fn fill(self, row: &mut Row, annotation: Annotation, image: &Form) -> Result<()> {
        let Annotation { size, objects, .. } = annotation;
        let canvas = Canvas::of(image, size, row);
        let mut boxes = Vec::new();
        for object in &objects {
            let [left, top, right, bottom] = object.pixels;
            let edges = canvas.edges([pixel_start(left), pixel_start(top), right, bottom]);
            check_box(row, edges, Size::of(image));
            let [left, top, right, bottom] = edges;
            boxes.extend(if !self.counts_from_one {
                edges
            } else if canvas.is_turned() {
                [left + 1.0, top + 1.0, right, bottom]
            } else {
                object.pixels
            });
        }
        row.set(self.boxes, floats(objects.len(), &[4], &boxes)?);
        for (at, slot) in self.flags.into_iter().enumerate() {
            let flags = objects.iter().map(|object| object.flags[at] == Some(true));
            row.set(slot, flags.collect::<Vec<_>>());
        }
        let (classes, poses): (Vec<Value>, Vec<Value>) =
            objects.into_iter().map(|object| (object.class.into(), object.pose.into())).unzip();
        row.set(self.labels, classes);
        row.set(self.poses, poses);
        Ok(())
    }
}
