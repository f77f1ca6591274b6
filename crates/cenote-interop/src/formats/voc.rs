//! Pascal VOC: an XML file of boxes for each image, with lists of splits and segmentation PNGs.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Mutex,
};

use cenote_format::{BoxFormat, BoxUnit, Column, Context, DType, Error, Kind, Result, Value};
use cenote_media::is_image_name;
use roxmltree::{Document, Node};

use super::{
    objects::{
        ImageSlots, OTHER_SIZE, Sidecars, Size, check_box, floats, optional, warn_of_orphans,
    },
    splits::split_of_folder,
};
use crate::{
    import::{Input, Place, Row, Sink, Slot},
    paths,
    source::{Entry, Source},
    text,
    thread::{self, lock},
};

const XML_FOLDERS: &[&str] = &["Annotations", "annotations", "labels", "xml", "xmls"];
/// The folders of PNGs beside the images' folder, and their columns.
const MASKS: [(&str, &str); 2] =
    [("SegmentationClass", "masks"), ("SegmentationObject", "object_masks")];
const FLAGS: [&str; 3] = ["difficult", "truncated", "occluded"];
/// An image that is in several lists belongs to the first.
const LISTS: [&str; 4] = ["train", "val", "test", "trainval"];

pub(super) fn has_layout(input: &Input) -> bool {
    let documents = input.documents();
    let files = documents.files().iter().filter(|file| paths::has_extension(&file.path, &["xml"]));
    let is_voc = |text: String| text.contains("<annotation>") || text.contains("<annotation ");
    // An empty file counts, so that a failed export is reported and not passed over.
    files.take(8).any(|file| file.size == 0 || documents.read_text(&file.path).is_ok_and(is_voc))
}

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let source = &input.source;
    if !source.is_folder() || !input.documents().is_folder() {
        return Err(Error::invalid("Pascal VOC is read from a folder, not from one file"));
    }
    let sidecars = Sidecars::new(input, source, "xml", XML_FOLDERS);
    let is_mask = |path: &str| path.split('/').any(|name| name.starts_with("Segmentation"));
    let is_row = |path: &str| is_image_name(path) && !is_mask(path) && input.includes(path);
    let images = || source.files().iter().filter(|file| is_row(&file.path));
    if images().next().is_none() {
        return Err(input.none_found("images"));
    }
    if images().all(|image| sidecars.find(&image.path).is_none()) {
        return Err(Error::invalid(
            "no image has an XML file of its name, beside it or in a folder Annotations",
        ));
    }
    warn_of_orphans(&sidecars, source, sink, |path| path.contains("ImageSets/"));
    let splits = Splits::read(source)?;

    let survey = Mutex::new(Survey::default());
    let files = images().filter_map(|image| sidecars.find(&image.path));
    thread::for_each(files, input.is_remote(), |file| {
        // A file that cannot be read is reported with its row.
        if let Ok(annotation) = Annotation::read(&sidecars.source, &file.path) {
            lock(&survey).add(annotation);
        }
    });
    let survey = std::mem::take(&mut *lock(&survey));

    let image = ImageSlots::declare(sink)?;
    let boxes = sink.column(Column::boxes("boxes", BoxFormat::Ltrb, BoxUnit::Pixels))?;
    let labels = sink.column(Column::labels("labels", &survey.classes))?;
    let mut slots = Slots { boxes, labels, flags: [None; 3], poses: None };
    for (at, name) in FLAGS.into_iter().enumerate() {
        let column = Column::tensor(name, DType::Bool).with_shape([None]);
        slots.flags[at] = optional(sink, survey.flags[at], column)?;
    }
    slots.poses = optional(sink, survey.has_poses, Column::text("poses").into_sequence())?;
    let mut masks = Vec::new();
    for (folder, name) in MASKS {
        if images().any(|image| mask_of(source, &image.path, folder).is_some()) {
            masks.push((folder, sink.column(Column::new(name, Kind::Mask))?));
        }
    }
    let has_splits = images().any(|image| splits.of(&image.path).is_some());
    let split = optional(sink, has_splits, Column::text("split"))?;
    sink.expect(images().count() as u64)?;

    for Entry { path, size } in images() {
        let (file, own_split) = (sidecars.find(&path), splits.of(&path));
        let mask = |&(folder, slot): &(&str, Slot)| Some((slot, mask_of(source, &path, folder)?));
        let masks: Vec<_> = masks.iter().filter_map(mask).collect();
        let size = size + masks.iter().map(|(_, file)| file.size).sum::<u64>();
        let (source, documents) = (source.clone(), sidecars.source.clone());
        sink.push_read(Place::new(path.as_str()), size, move || {
            let (mut row, size) = image.read(&source, &path)?;
            row.set(split, own_split);
            if let Some(Entry { path, .. }) = file {
                let annotation = Annotation::read(&documents, &path).within(|| &path)?;
                slots.fill(&mut row, annotation, size)?;
            }
            for (slot, Entry { path, .. }) in masks {
                row.set(slot, source.read_media(Kind::Mask, &path).within(|| &path)?);
            }
            Ok(row)
        })?;
    }
    Ok(())
}

/// The folder that holds an image's folder, and the image's name without its extension.
fn root_and_name(image: &str) -> (&str, &str) {
    (paths::parent(paths::parent(image)), paths::file_name(paths::stem(image)))
}

fn mask_of(source: &Source, image: &str, folder: &str) -> Option<Entry> {
    let (root, name) = root_and_name(image);
    source.files().get(&paths::join(root, &format!("{folder}/{name}.png")))
}

/// The split of each name that `ImageSets` lists, under the folder that holds that.
struct Splits(HashMap<String, &'static str>);

impl Splits {
    fn read(source: &Source) -> Result<Self> {
        let mut lists = Vec::new();
        for Entry { path, .. } in source.files().iter().filter(|file| file.path.ends_with(".txt")) {
            let Some((root, rest)) = path.split_once("ImageSets/") else { continue };
            let task =
                ["Main", "", "Segmentation"].iter().position(|own| *own == paths::parent(rest));
            let list = LISTS.iter().position(|own| *own == paths::file_name(paths::stem(rest)));
            lists.extend(task.zip(list).map(|rank| (rank, root.to_owned(), path.clone())));
        }
        lists.sort();
        let mut splits = HashMap::new();
        for ((_, list), root, path) in lists {
            for (_, name) in text::lines(&source.read_text(&path).within(|| &path)?) {
                let name = if is_image_name(name) { paths::stem(name) } else { name };
                splits.entry(format!("{root}{}", paths::file_name(name))).or_insert(LISTS[list]);
            }
        }
        Ok(Self(splits))
    }

    fn of(&self, image: &str) -> Option<&'static str> {
        let (root, name) = root_and_name(image);
        let listed = self.0.get(&paths::join(root, name)).copied();
        listed.or_else(|| split_of_folder(paths::parent(image)))
    }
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
            self.flags.iter_mut().zip(object.flags).for_each(|(any, own)| *any |= own.is_some());
            self.has_poses |= object.pose.is_some_and(|pose| pose != "Unspecified");
        }
    }
}

#[derive(Clone, Copy)]
struct Slots {
    boxes: Slot,
    labels: Slot,
    flags: [Option<Slot>; 3],
    poses: Option<Slot>,
}

impl Slots {
    fn fill(self, row: &mut Row, annotation: Annotation, size: Size) -> Result<()> {
        let Annotation { size: stated, objects } = annotation;
        if stated.is_some_and(|stated| stated != size) {
            row.warn(OTHER_SIZE);
        }
        objects.iter().for_each(|object| check_box(row, object.edges, size));
        let edges: Vec<_> = objects.iter().map(|object| object.edges).collect();
        row.set(self.boxes, floats(edges.len(), &[4], edges.as_flattened())?);
        for (at, slot) in self.flags.into_iter().enumerate() {
            row.set(
                slot,
                objects.iter().map(|own| own.flags[at] == Some(true)).collect::<Vec<_>>(),
            );
        }
        let (classes, poses): (Vec<Value>, Vec<Value>) =
            objects.into_iter().map(|object| (object.class.into(), object.pose.into())).unzip();
        row.set(self.labels, classes);
        row.set(self.poses, poses);
        Ok(())
    }
}

struct Annotation {
    size: Option<Size>,
    objects: Vec<Object>,
}

struct Object {
    class: String,
    edges: [f64; 4],
    flags: [Option<bool>; 3],
    pose: Option<String>,
}

impl Annotation {
    fn read(source: &Source, path: &str) -> Result<Self> {
        let text = source.read_text(path)?;
        let document = Document::parse(text.trim_start_matches(char::is_whitespace))
            .map_err(|error| Error::invalid(format!("it is not well-formed XML: {error}")))?;
        let root = document.root_element();
        if !root.has_tag_name("annotation") {
            return Err(Error::invalid("its outermost element is not <annotation>"));
        }
        let length = |name| {
            let length = number(child(root, "size")?, name).ok()?;
            (length >= 1.0).then_some(length as usize)
        };
        let size =
            length("height").zip(length("width")).map(|(height, width)| Size { height, width });
        let object = |node: Node| {
            Object::read(node)
                .within(|| format!("line {}", document.text_pos_at(node.range().start).row))
        };
        let objects = root.children().filter(|node| node.has_tag_name("object")).map(object);
        Ok(Self { size, objects: objects.collect::<Result<_>>()? })
    }
}

impl Object {
    fn read(node: Node) -> Result<Self> {
        let missing = |name| Error::invalid(format!("an <object> has no <{name}>"));
        let class = text_of(node, "name").ok_or_else(|| missing("name"))?.to_owned();
        let bounds = child(node, "bndbox").ok_or_else(|| missing("bndbox"))?;
        let [left, top, right, bottom] =
            ["xmin", "ymin", "xmax", "ymax"].map(|n| number(bounds, n));
        let is_set =
            |text: &str| ["1", "1.0", "true", "yes"].iter().any(|on| text.eq_ignore_ascii_case(on));
        Ok(Self {
            class,
            edges: [left?, top?, right?, bottom?],
            flags: FLAGS.map(|name| text_of(node, name).map(is_set)),
            pose: text_of(node, "pose").map(str::to_owned),
        })
    }
}

fn child<'a, 'i>(node: Node<'a, 'i>, name: &str) -> Option<Node<'a, 'i>> {
    node.children().find(|child| child.has_tag_name(name))
}

fn text_of<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    Some(child(node, name)?.text()?.trim()).filter(|text| !text.is_empty())
}

fn number(node: Node, name: &str) -> Result<f64> {
    let text = text_of(node, name).unwrap_or_default();
    text::number(text).ok_or_else(|| Error::invalid(format!("<{name}> is {text:?}, not a number")))
}
