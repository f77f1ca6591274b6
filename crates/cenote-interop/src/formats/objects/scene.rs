//! A dataset's rows as images with objects, for the detection exporters.

use cenote_format::{
    BoxFormat, BoxUnit, Classes, Column, Error, Kind, Media, Number, Result, Tensor, Value,
};

use super::{FIRST_PIXEL, Mask, Size, hull, pixel_start};
use crate::{
    Format,
    export::{Output, Pick, Picks, Record, media},
};

/// Which columns of objects an exporter reads, beside boxes and labels.
#[derive(Clone, Copy)]
pub(crate) struct Shapes {
    pub(crate) polygons: bool,
    pub(crate) masks: bool,
    pub(crate) keypoints: bool,
    pub(crate) scores: bool,
}

/// The columns that describe images and their objects, found by name or else by kind.
pub(crate) struct Scenes<'a> {
    image: (Pick<'a>, &'a Column),
    path: Pick<'a>,
    pub(crate) split: Pick<'a>,
    pub(crate) labels: Pick<'a>,
    boxes: Pick<'a>,
    /// Whether the boxes count pixels from 1.
    counts_from_one: bool,
    pub(crate) polygons: Pick<'a>,
    masks: Pick<'a>,
    pub(crate) keypoints: Pick<'a>,
    is_crowd: Pick<'a>,
    scores: Pick<'a>,
    /// Those of `labels`, or one class if there is no such column.
    pub(crate) classes: Classes,
}

/// One row.
pub(crate) struct Scene<'a> {
    pub(crate) image: Media,
    pub(crate) size: Size,
    /// A safe path for the image, and its extension with the dot.
    pub(crate) name: (String, String),
    /// `None` if the row is not annotated, which differs from having no objects.
    pub(crate) objects: Option<Vec<Object<'a>>>,
}

pub(crate) struct Object<'a> {
    pub(crate) class: usize,
    bounds: ([f64; 4], BoxFormat, BoxUnit),
    /// The parts of its outline, as x and y in pixels.
    pub(crate) polygons: Vec<Vec<f64>>,
    pub(crate) mask: Option<Mask<'a>>,
    /// x, y and visibility.
    pub(crate) keypoints: Vec<f64>,
    pub(crate) is_crowd: bool,
    pub(crate) score: Option<f64>,
}

impl<'a> Scenes<'a> {
    pub(crate) fn pick(output: &Output, picks: &mut Picks<'a>, shapes: Shapes) -> Result<Self> {
        let plain = |kind: Kind| move |own: &Column| own.kind() == kind && own.nesting() == 0;
        let image = picks.any("image", plain(Kind::Image));
        let column = image.column().ok_or_else(|| Error::invalid("no column has images"))?;
        let (path, split) = (picks.name("path"), picks.name("split"));
        let is_boxes =
            |own: &Column| matches!(own.kind(), Kind::Boxes { .. }) && own.nesting() == 0;
        let boxes = picks.any("boxes", is_boxes);
        let is_polygons = |own: &Column| own.kind() == Kind::Polygons && own.nesting() <= 2;
        let polygons = picks.any("polygons", |own| shapes.polygons && is_polygons(own));
        let masks = picks.any("masks", |own| shapes.masks && plain(Kind::InstanceMasks)(own));
        let keypoints =
            picks.any("keypoints", |own| shapes.keypoints && plain(Kind::Keypoints)(own));
        let has_objects = boxes.exists() || polygons.exists() || masks.exists();
        let is_labels = |own: &Column| has_objects && plain(Kind::Label)(own);
        let mut labels = picks.any("labels", |own| is_labels(own) && !own.is_scalar());
        if !labels.exists() {
            labels = picks.any("label", is_labels);
        }
        let classes = labels.column().map(|column| column.classes().clone());
        Ok(Self {
            image: (image, column),
            counts_from_one: boxes
                .column()
                .map_or(Ok(false), |boxes| counts_from_one(boxes, output))?,
            is_crowd: picks.named("iscrowd", plain(Kind::Tensor)),
            scores: picks.named("scores", |column| shapes.scores && plain(Kind::Tensor)(column)),
            classes: classes
                .unwrap_or_else(|| has_objects.then_some("object").into_iter().collect()),
            path,
            split,
            labels,
            boxes,
            polygons,
            masks,
            keypoints,
        })
    }

    pub(crate) fn has_objects(&self) -> bool {
        self.boxes.exists() || self.polygons.exists() || self.masks.exists()
    }

    /// The row, unless it has no image.
    pub(crate) fn read<'r>(&self, record: &'r Record) -> Result<Option<Scene<'r>>> {
        let cell = record.get(self.image.0);
        let Some(image) = media::file_of(self.image.1, cell)? else {
            return Ok(None);
        };
        let name =
            media::name_of(record.get(self.path), record.position, Kind::Image, cell, &image);
        let size = Size::of(image.form());
        Ok(Some(Scene { image, size, name, objects: self.objects(record)? }))
    }

    fn objects<'r>(&self, record: &'r Record) -> Result<Option<Vec<Object<'r>>>> {
        let shapes = [self.boxes, self.polygons, self.masks];
        let Some((first, count)) = shapes.iter().find_map(|&p| Some((p, length(record.get(p))?)))
        else {
            return Ok(None);
        };
        for pick in
            shapes.into_iter().chain([self.labels, self.keypoints, self.is_crowd, self.scores])
        {
            if let Some(own) = length(record.get(pick)).filter(|own| *own != count) {
                let [a, b] = [first, pick].map(|pick| pick.column().map_or("", Column::name));
                return Err(Error::invalid(format!(
                    "it has {count} {a} but {own} {b}; mend the row, or leave a column out with --query"
                )));
            }
        }
        let numbers = |pick| record.get(pick).as_tensor().map(decimals).unwrap_or_default();
        let [boxes, labels, keypoints, is_crowd, scores] =
            [self.boxes, self.labels, self.keypoints, self.is_crowd, self.scores].map(numbers);
        if count > 0 && labels.is_empty() && self.labels.exists() {
            return Err(Error::invalid("it has objects, but its labels are NULL"));
        }
        let object = |at: usize| {
            let polygons = match record.get(self.polygons) {
                Value::Sequence(items) => parts(&items[at]),
                _ => Vec::new(),
            };
            let mask = record.get(self.masks).as_tensor().map(|masks| {
                let size = Size { height: masks.shape()[1], width: masks.shape()[2] };
                Mask { size, pixels: &masks.data()[at * size.area()..][..size.area()] }
            });
            let edges = |edges| (edges, BoxFormat::Ltrb, BoxUnit::Pixels);
            let bounds = match (self.boxes.column().map(Column::kind), boxes.as_chunks().0.get(at))
            {
                (_, Some(&[left, top, right, bottom])) if self.counts_from_one => {
                    let [left, top] = [left, top].map(|pixel| decimal(pixel_start(pixel) as f32));
                    edges([left, top, right, bottom])
                }
                (Some(Kind::Boxes { format, unit }), Some(&own)) => (own, format, unit),
                _ => match mask.filter(|_| polygons.is_empty()) {
                    Some(mask) => edges(mask.hull()),
                    None => edges(hull(polygons.iter().map(Vec::as_slice))),
                },
            };
            let each = keypoints.len() / count;
            Object {
                // One label for the row holds for all its objects.
                class: labels.get(at).or(labels.first()).map_or(0, |&class| class as usize),
                bounds,
                polygons,
                mask,
                keypoints: keypoints[at * each..][..each].to_vec(),
                is_crowd: is_crowd.get(at).is_some_and(|&flag| flag != 0.0),
                score: scores.get(at).copied().filter(|score| score.is_finite()),
            }
        };
        Ok(Some((0..count).map(object).collect()))
    }
}

impl Object<'_> {
    /// Its box in another format and unit.
    pub(crate) fn bounds(&self, format: BoxFormat, unit: BoxUnit, size: Size) -> [f64; 4] {
        let (numbers, own_format, own_unit) = self.bounds;
        if (own_format, own_unit) == (format, unit) {
            return numbers;
        }
        let scale = |length: usize| match (own_unit, unit) {
            (BoxUnit::Fractions, BoxUnit::Pixels) => length as f64,
            (BoxUnit::Pixels, BoxUnit::Fractions) => 1.0 / length as f64,
            _ => 1.0,
        };
        let ([a, b, c, d], x, y) =
            (own_format.convert(numbers, format), scale(size.width), scale(size.height));
        [a * x, b * y, c * x, d * y].map(|number| decimal(number as f32))
    }
}

/// Whether a column's boxes are in Pascal VOC's convention.
fn counts_from_one(boxes: &Column, output: &Output) -> Result<bool> {
    if boxes.kind() != (Kind::Boxes { format: BoxFormat::Ltrb, unit: BoxUnit::Pixels }) {
        return Ok(false);
    }
    if let Some(first) = boxes.metadata().get(FIRST_PIXEL) {
        return Ok(*first == 1);
    }
    // Version 0.1 did not mark the column.
    let is_voc = boxes.name() == "boxes" && output.may_be_imported(boxes.name(), Format::Voc)?;
    if is_voc {
        output.warn(&format!(
            "the boxes came from Pascal VOC, so they were taken to count pixels from 1; if they \
             no longer do, set their column's metadata {FIRST_PIXEL} to 0"
        ));
    }
    Ok(is_voc)
}

/// How many objects a cell has an item for, unless it is NULL or a single number.
fn length(value: &Value) -> Option<usize> {
    match value {
        Value::Sequence(items) => Some(items.len()),
        value => value.as_tensor()?.shape().first().copied(),
    }
}

/// The parts that are polygons: readers take one of two points for a box.
fn parts(value: &Value) -> Vec<Vec<f64>> {
    match value {
        Value::Sequence(items) => items.iter().flat_map(parts).collect(),
        Value::Tensor(points) if points.shape().first() >= Some(&3) => vec![decimals(points)],
        _ => Vec::new(),
    }
}

/// The elements, with each `float32` as the short decimal that it was most likely read from.
fn decimals(tensor: &Tensor) -> Vec<f64> {
    match tensor.to_vec::<f32>() {
        Ok(floats) => floats.into_iter().map(decimal).collect(),
        Err(_) => tensor.numbers().map(Number::as_f64).collect(),
    }
}

fn decimal(number: f32) -> f64 {
    number.to_string().parse().unwrap_or(number.into())
}
