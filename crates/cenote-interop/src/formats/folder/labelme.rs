//! LabelMe's JSON: the shapes that were drawn on one image.

use std::{collections::BTreeSet, f64::consts::TAU, sync::Mutex};

use cenote_format::{BoxFormat, BoxUnit, Column, Context, Error, Form, Kind, Result, Value};
use cenote_tables::engine::base64;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::readers::Declarer;
use crate::{
    formats::objects::{
        Canvas, Mask, Masks, Size, applies_exif, as_decoded, check_box, floats, hull,
    },
    import::{Input, Row, Sink, Slot},
    source::{Entry, Source},
    thread::{self, lock},
};

/// The corners of the polygon that stands for a circle.
const CIRCLE_CORNERS: usize = 64;
/// About the most pixels that a byte of a photo decodes to, to guess the size of its masks.
const PIXELS_PER_BYTE: u64 = 8;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    shapes: Vec<Shape>,
    #[serde(default)]
    flags: Json,
    image_height: Option<f64>,
    image_width: Option<f64>,
}

#[derive(Deserialize)]
struct Shape {
    label: String,
    points: Vec<[f64; 2]>,
    /// The oldest files have only polygons, and do not say so.
    shape_type: Option<String>,
    /// A PNG in Base64 of the pixels in its box.
    mask: Option<String>,
    #[serde(flatten)]
    others: Map<String, Json>,
}

/// Whether the files are LabelMe's. One that is damaged is then an error of its row.
pub(super) fn is_labelme(source: &Source, files: &[&Entry]) -> bool {
    let has_shapes = |text: String| {
        text.contains("\"shapes\"")
            && (text.contains("\"imagePath\"") || text.contains("\"shape_type\""))
    };
    files.iter().take(8).any(|file| source.read_text(&file.path).is_ok_and(has_shapes))
}

impl Document {
    fn parse(text: &str) -> Result<Self> {
        let mut document: Self = serde_json::from_str(text)
            .map_err(|error| Error::invalid(format!("it is not in LabelMe's format: {error}")))?;
        let sorts = document.shapes.iter_mut().filter_map(|shape| shape.shape_type.as_mut());
        sorts.for_each(|sort| *sort = sort.trim().to_lowercase());
        Ok(document)
    }
}

fn is_set(value: &Json) -> bool {
    match value {
        Json::Null => false,
        Json::String(text) => !text.is_empty(),
        Json::Object(members) => !members.is_empty(),
        _ => true,
    }
}

impl Shape {
    fn sort(&self) -> &str {
        self.shape_type.as_deref().unwrap_or("polygon")
    }

    /// Its corners as x and y, or the points of a line.
    fn outline(&self) -> Result<Vec<f64>> {
        match (self.sort(), &self.points[..]) {
            ("rectangle" | "mask", &[[x0, y0], [x1, y1]]) => {
                Ok(vec![x0, y0, x1, y0, x1, y1, x0, y1])
            }
            ("circle", &[[x, y], [edge_x, edge_y]]) => {
                let radius = (edge_x - x).hypot(edge_y - y);
                let angles = (0..CIRCLE_CORNERS).map(|at| TAU * at as f64 / CIRCLE_CORNERS as f64);
                Ok(angles
                    .flat_map(|angle| [x + radius * angle.cos(), y + radius * angle.sin()])
                    .collect())
            }
            // Tools that build on LabelMe give all corners of a rectangle, which may be turned.
            (
                "polygon" | "rectangle" | "rotation" | "oriented_rectangle",
                points @ [_, _, _, ..],
            )
            | ("point" | "points" | "line" | "linestrip", points @ [_, ..]) => {
                Ok(points.as_flattened().to_vec())
            }
            (sort, points) => {
                Err(Error::invalid(format!("LabelMe has no {sort:?} of {} points", points.len())))
            }
        }
    }

    fn has_area(&self) -> bool {
        !matches!(self.sort(), "point" | "points" | "line" | "linestrip")
    }

    /// What no other column has.
    fn attributes(&self) -> Map<String, Json> {
        let mut members = self.others.clone();
        members.retain(|_, value| is_set(value));
        if !matches!(self.sort(), "polygon" | "rectangle") {
            members.insert("shape_type".to_owned(), self.sort().into());
        }
        members
    }

    fn draw(&self, outline: &[f64], at: usize, size: Size, masks: &mut Masks) -> Result<()> {
        let Some(png) = self.mask.as_deref().filter(|_| self.sort() == "mask") else {
            return if self.has_area() { masks.draw_polygon(at, outline) } else { Ok(()) };
        };
        let patch =
            cenote_media::decode(Kind::Mask, &cenote_media::inspect(Kind::Mask, base64(png)?)?)?;
        let [left, top, ..] = hull([outline]).map(|edge| edge as i64);
        let width = patch.shape()[1];
        let mut pixels = vec![0; size.area()];
        for (index, _) in patch.numbers().enumerate().filter(|(_, pixel)| pixel.as_f64() != 0.0) {
            let x = left.saturating_add((index % width) as i64);
            let y = top.saturating_add((index / width) as i64);
            if (0..size.width as i64).contains(&x) && (0..size.height as i64).contains(&y) {
                pixels[y as usize * size.width + x as usize] = 1;
            }
        }
        masks.draw_runs(at, &Mask { size, pixels: &pixels }.counts())
    }
}

/// What all the files have.
#[derive(Default)]
struct Survey {
    classes: BTreeSet<String>,
    most_shapes: usize,
    has_polygons: bool,
    has_masks: bool,
    has_attributes: bool,
    has_flags: bool,
}

impl Survey {
    fn add(&mut self, document: Document) {
        self.most_shapes = self.most_shapes.max(document.shapes.len());
        self.has_flags |= is_set(&document.flags);
        for shape in document.shapes {
            self.has_polygons |= shape.sort() != "rectangle";
            self.has_masks |= shape.sort() != "rectangle" && shape.has_area();
            self.has_attributes |= !shape.attributes().is_empty();
            self.classes.insert(shape.label);
        }
    }
}

/// The columns that the files fill.
pub(super) struct Shapes {
    boxes: Slot,
    labels: Slot,
    masks: Option<Slot>,
    polygons: Option<Slot>,
    attributes: Option<Slot>,
    flags: Option<Slot>,
    most_shapes: usize,
}

impl Shapes {
    pub(super) fn declare(
        source: &Source,
        files: &[&Entry],
        declarer: &mut Declarer,
        sink: &mut Sink,
    ) -> Result<Self> {
        let survey = Mutex::new(Survey::default());
        thread::for_each(files.iter(), source.is_remote(), |file| {
            // A file that cannot be read is reported with its row.
            if let Ok(document) =
                source.read_text(&file.path).and_then(|text| Document::parse(&text))
            {
                lock(&survey).add(document);
            }
        });
        let survey = std::mem::take(&mut *lock(&survey));
        let mut declare = |column: Column| {
            let name = declarer.free_name(column.name());
            declarer.declare(column.with_name(name), sink)
        };
        let boxes = declare(Column::boxes("boxes", BoxFormat::Ltrb, BoxUnit::Pixels))?;
        let labels = declare(Column::labels("labels", &survey.classes))?;
        let mut optional = |is_present: bool, name, kind| {
            is_present.then(|| declare(Column::new(name, kind))).transpose()
        };
        Ok(Self {
            boxes,
            labels,
            masks: optional(survey.has_masks, "masks", Kind::InstanceMasks)?,
            polygons: optional(survey.has_polygons, "polygons", Kind::Polygons)?,
            attributes: optional(survey.has_attributes, "attributes", Kind::Json)?,
            flags: optional(survey.has_flags, "flags", Kind::Json)?,
            most_shapes: survey.most_shapes,
        })
    }

    /// About the most that the masks of an image with so many bytes take.
    pub(super) fn memory(&self, image_bytes: u64) -> u64 {
        let masks = self.masks.map_or(0, |_| self.most_shapes as u64);
        image_bytes.saturating_mul(masks * PIXELS_PER_BYTE)
    }

    pub(super) fn fill(
        &self,
        input: &Input,
        text: &str,
        image: &Form,
        row: &mut Row,
    ) -> Result<()> {
        let Document { shapes, flags, image_height, image_width } = Document::parse(text)?;
        let stated = (image_height.zip(image_width))
            .map(|(height, width)| Size { height: height as usize, width: width as usize });
        let image = as_decoded(image.clone(), applies_exif(input));
        let canvas = Canvas::of(&image, stated.filter(|size| size.area() > 0), row);
        let mut masks = self
            .masks
            .map(|_| Masks::within_limit(input, shapes.len(), canvas.size))
            .transpose()?;
        let mut boxes = Vec::new();
        let mut polygons: Vec<Value> = Vec::new();
        for (at, shape) in shapes.iter().enumerate() {
            let place = || format!("shape {}", at + 1);
            let outline = shape.outline().within(place)?;
            let edges = canvas.edges(hull([&outline[..]]));
            if shape.has_area() {
                check_box(row, edges, canvas.upright_size());
            }
            if let Some(masks) = &mut masks {
                shape.draw(&outline, at, canvas.size, masks).within(place)?;
            }
            boxes.extend(edges);
            let corners = if shape.sort() == "mask" { &[] } else { &outline[..] };
            let corners = corners.as_chunks().0.iter();
            let corners: Vec<_> = corners.map(|corner| canvas.point(*corner)).collect();
            polygons.push(floats(corners.len(), &[2], corners.as_flattened())?);
        }
        row.set(self.boxes, floats(shapes.len(), &[4], &boxes)?);
        let labels: Vec<Value> = shapes.iter().map(|shape| shape.label.as_str().into()).collect();
        row.set(self.labels, labels);
        row.set(self.masks, masks.map(|masks| masks.turned(canvas).into_tensor()).transpose()?);
        row.set(self.polygons, polygons);
        row.set(
            self.attributes,
            shapes.iter().map(Shape::attributes).collect::<Json>().to_string(),
        );
        row.set(self.flags, is_set(&flags).then(|| flags.to_string()));
        Ok(())
    }
}
