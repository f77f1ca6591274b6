//! One annotation of an object.

use cenote_format::{BoxFormat, Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::{
    document::OBJECT_FIELDS,
    fields::{Fields, Id},
};
use crate::formats::objects::{Canvas, Masks, Size, counts_from_text, hull};

pub(super) struct Object {
    /// Which annotation file it is from.
    pub(super) document: usize,
    pub(super) id: Option<Id>,
    pub(super) class: i32,
    /// Left, top, width, height.
    pub(super) bounds: Option<[f64; 4]>,
    pub(super) is_crowd: bool,
    pub(super) area: Option<f64>,
    pub(super) score: Option<f64>,
    /// The parts of its outline, as x and y.
    pub(super) polygons: Vec<Vec<f64>>,
    runs: Option<(Size, Vec<u64>)>,
    /// x, y and visibility.
    pub(super) keypoints: Vec<f64>,
    pub(super) attributes: Map<String, Value>,
}

#[derive(Deserialize)]
struct Runs<'a> {
    size: [usize; 2],
    #[serde(borrow)]
    counts: &'a RawValue,
}

impl Object {
    pub(super) fn parse(fields: &Fields, document: usize, class: i32) -> Result<Self> {
        let four = |numbers: Vec<f64>| {
            let wrong =
                |own: Vec<f64>| Error::invalid(format!("bbox has {} numbers, not 4", own.len()));
            numbers.try_into().map_err(wrong)
        };
        let mut object = Self {
            document,
            id: fields.id("id")?,
            class,
            bounds: fields.numbers("bbox")?.map(four).transpose()?,
            is_crowd: fields.number("iscrowd")?.is_some_and(|flag| flag != 0.0),
            area: fields.number("area")?,
            score: fields.number("score")?,
            polygons: Vec::new(),
            runs: None,
            keypoints: fields.numbers("keypoints")?.unwrap_or_default(),
            attributes: fields.others(OBJECT_FIELDS)?,
        };
        const SEGMENTATION: &str = "segmentation";
        if fields.raw(SEGMENTATION).is_some_and(|json| json.starts_with('{')) {
            object.runs = fields.get(SEGMENTATION, "a size and counts")?.map(runs).transpose()?;
        } else {
            object.polygons = fields.polygons(SEGMENTATION)?;
        }
        if object.polygons.iter().any(|part| part.len() % 2 != 0) {
            return Err(Error::invalid("a polygon has an odd count of numbers"));
        }
        if object.polygons.iter().any(|part| part.len() < 6) {
            return Err(Error::invalid(
                "a part of its segmentation has fewer than 3 points, so it is no polygon",
            ));
        }
        if !object.keypoints.len().is_multiple_of(3) {
            return Err(Error::invalid("keypoints must have x, y and visibility for each"));
        }
        Ok(object)
    }

    /// Whether another file describes this object again, as the keypoints do the instances.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let is_near =
            |(a, b): ([f64; 4], [f64; 4])| a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1.0);
        let bounds = self.bounds.zip(other.bounds);
        (self.document != other.document && self.class == other.class && self.id == other.id)
            && bounds.map_or(self.id.is_some(), is_near)
    }

    /// Takes from `other` what this one lacks.
    pub(super) fn absorb(&mut self, other: Self) {
        self.bounds = self.bounds.or(other.bounds);
        self.area = self.area.or(other.area);
        if self.polygons.is_empty() && self.runs.is_none() {
            (self.polygons, self.runs) = (other.polygons, other.runs);
        }
        if self.keypoints.is_empty() {
            self.keypoints = other.keypoints;
        }
        for (key, value) in other.attributes {
            self.attributes.entry(key).or_insert(value);
        }
    }

    /// The size that its run lengths state.
    pub(super) fn mask_size(&self) -> Option<Size> {
        self.runs.as_ref().map(|(size, _)| *size)
    }

    /// Makes its box, outline and keypoints upright.
    pub(super) fn turn(&mut self, canvas: Canvas) {
        if !canvas.is_turned() {
            return;
        }
        if let Some(bounds) = &mut self.bounds {
            let edges = canvas.edges(BoxFormat::Ltwh.convert(*bounds, BoxFormat::Ltrb));
            *bounds = BoxFormat::Ltrb.convert(edges, BoxFormat::Ltwh);
        }
        for point in self.polygons.iter_mut().flat_map(|part| part.as_chunks_mut().0) {
            *point = canvas.point(*point);
        }
        // A keypoint that is not labelled stays at (0, 0).
        for [x, y, visibility] in self.keypoints.as_chunks_mut().0 {
            if [*x, *y, *visibility] != [0.0; 3] {
                [*x, *y] = canvas.point([*x, *y]);
            }
        }
    }

    /// Draws its mask, and if it has no box takes that of its shape.
    pub(super) fn draw(&mut self, masks: &mut Masks, index: usize) -> Result<()> {
        let size = masks.get(index).size;
        self.polygons.iter().try_for_each(|part| masks.draw_polygon(index, part))?;
        match &self.runs {
            Some((own, counts)) if *own == size => masks.draw_runs(index, counts)?,
            Some((own, _)) => {
                return Err(Error::invalid(format!(
                    "its mask is {}×{}, but its image is {}×{}",
                    own.height, own.width, size.height, size.width
                )));
            }
            None if self.polygons.is_empty() => return Ok(()),
            None => {}
        }
        self.bounds.get_or_insert_with(|| {
            let [left, top, right, bottom] = match self.runs {
                Some(_) => masks.get(index).hull(),
                None => hull(self.polygons.iter().map(Vec::as_slice)),
            };
            [left, top, right - left, bottom - top]
        });
        Ok(())
    }
}

fn runs(Runs { size: [height, width], counts }: Runs) -> Result<(Size, Vec<u64>)> {
    let counts = match serde_json::from_str::<String>(counts.get()) {
        Ok(text) => counts_from_text(&text)?,
        Err(_) => serde_json::from_str(counts.get())
            .map_err(|_| Error::invalid("counts must be a string, or a list of whole numbers"))?,
    };
    Ok((Size { height, width }, counts))
}
