//! One image and its annotations as a row.

use cenote_format::{BoxFormat, BoxUnit, Column, Context, DType, Error, Kind, Result, Value};

use super::{
    categories::Categories,
    document::{Contents, IMAGE_FIELDS, Image, is_object},
    fields::{Fields, Id, missing},
    object::Object,
    spool::{Piece, Spool},
};
use crate::{
    formats::objects::{
        Canvas, ImageSlots, Masks, check_box, floats, keypoint_scores, optional, take_confidences,
    },
    import::{Input, Row, Sink, Slot},
    source::Source,
};

/// An image, with what all annotation files say of it.
pub(super) struct Plan {
    pub(super) image: Image,
    /// The first file that lists it, or the first that names a split.
    pub(super) document: usize,
    /// Each file's annotations of it.
    pub(super) annotations: Vec<(usize, Vec<Piece>)>,
}

/// What every job needs.
pub(super) struct Rows {
    pub(super) input: Input,
    pub(super) source: Source,
    pub(super) spool: Spool,
    /// Each annotation file's path and split.
    pub(super) documents: Vec<(String, Option<String>)>,
    pub(super) categories: Categories,
    pub(super) contents: Contents,
    pub(super) slots: Slots,
}

pub(super) struct Slots {
    image: ImageSlots,
    boxes: Option<Slot>,
    labels: Option<Slot>,
    masks: Option<Slot>,
    polygons: Option<Slot>,
    keypoints: Option<Slot>,
    keypoint_scores: Option<Slot>,
    captions: Option<Slot>,
    split: Option<Slot>,
    is_crowd: Option<Slot>,
    areas: Option<Slot>,
    scores: Option<Slot>,
    attributes: Option<Slot>,
    object_ids: Option<Slot>,
    image_id: Slot,
    image_info: Option<Slot>,
}

impl Slots {
    pub(super) fn declare(
        input: &Input,
        sink: &mut Sink,
        has: Contents,
        categories: &Categories,
        has_splits: bool,
    ) -> Result<Self> {
        let has_objects = has.objects || !categories.is_empty();
        let vector = |name: &str, dtype| Column::tensor(name, dtype).with_shape([None]);
        let object_ids = match has.text_object_ids {
            true => Column::text("annotation_ids").into_sequence(),
            false => vector("annotation_ids", DType::I64),
        };
        let image_id = match has.text_image_ids {
            true => Column::text("image_id"),
            false => Column::scalar("image_id", DType::I64),
        };
        let boxes = Column::boxes("boxes", BoxFormat::Ltwh, BoxUnit::Pixels);
        let polygons = Column::new("polygons", Kind::Polygons).into_sequence();
        Ok(Self {
            image: ImageSlots::declare(input, sink)?,
            boxes: optional(sink, has_objects, boxes)?,
            labels: optional(sink, has_objects, categories.column())?,
            masks: optional(sink, has.masks, Column::new("masks", Kind::InstanceMasks))?,
            polygons: optional(sink, has.polygons, polygons)?,
            keypoints: optional(sink, has.keypoints > 0, categories.keypoints(has.keypoints))?,
            keypoint_scores: optional(sink, has.keypoint_scores, keypoint_scores())?,
            captions: optional(sink, has.captions, Column::text("captions").into_sequence())?,
            split: optional(sink, has_splits, Column::text("split"))?,
            is_crowd: optional(sink, has_objects, vector("iscrowd", DType::Bool))?,
            areas: optional(sink, has.areas, vector("areas", DType::F64))?,
            scores: optional(sink, has.scores, vector("scores", DType::F32))?,
            attributes: optional(sink, has.attributes, Column::new("attributes", Kind::Json))?,
            object_ids: optional(sink, has.object_ids, object_ids)?,
            image_id: sink.column(image_id)?,
            image_info: optional(sink, has.image_details, Column::new("image_info", Kind::Json))?,
        })
    }
}

impl Rows {
    /// About the bytes that a row holds, beside its image file of `file_size`.
    pub(super) fn size(&self, plan: &Plan, file_size: u64) -> u64 {
        let pixels = plan.image.size.map_or(file_size.saturating_mul(8), |size| size.area() as u64);
        let each = if self.contents.masks { pixels } else { 0 };
        let pieces = plan.annotations.iter().flat_map(|(_, pieces)| pieces);
        pieces
            .fold(file_size, |sum, own| sum.saturating_add(each).saturating_add(own.length.into()))
    }

    pub(super) fn make(&self, path: &str, plan: Plan) -> Result<Row> {
        let slots = &self.slots;
        let (mut row, form) = slots.image.read(&self.source, path)?;
        row.set(slots.split, self.documents[plan.document].1.as_deref());
        match plan.image.id.as_number().filter(|_| !self.contents.text_image_ids) {
            Some(number) => row.set(slots.image_id, number),
            None => row.set(slots.image_id, plan.image.id.to_string()),
        }
        if let Some(piece) = plan.image.details {
            let details = Fields::parse(&self.spool.read(piece)?)?.others(IMAGE_FIELDS)?;
            row.set(slots.image_info, serde_json::Value::from(details));
        }
        let (objects, captions) = self.annotations(&plan)?;
        row.set(slots.captions, captions);
        let stated = plan.image.size.or_else(|| objects.iter().find_map(Object::mask_size));
        let canvas = Canvas::of(&form, stated, &mut row);
        self.set_objects(&mut row, objects, canvas)?;
        Ok(row)
    }

    fn annotations(&self, plan: &Plan) -> Result<(Vec<Object>, Vec<Value>)> {
        let (mut objects, mut captions): (Vec<Object>, Vec<Value>) = (Vec::new(), Vec::new());
        for (document, pieces) in &plan.annotations {
            let (earlier_objects, earlier_captions) = (objects.len(), captions.len());
            for &piece in pieces {
                let json = self.spool.read(piece)?;
                let fields = Fields::parse(&json)?;
                let place = || self.place(*document, fields.id("id").ok().flatten().as_ref());
                let caption =
                    fields.get::<String>("caption", "a string").within(place)?.map(Value::Text);
                captions.extend(caption.filter(|own| !captions[..earlier_captions].contains(own)));
                if !is_object(&fields) {
                    continue;
                }
                let object = self.object(&fields, *document).within(place)?;
                match objects[..earlier_objects].iter_mut().find(|own| own.is_same_as(&object)) {
                    Some(same) => same.absorb(object),
                    None => objects.push(object),
                }
            }
        }
        Ok((objects, captions))
    }

    fn object(&self, fields: &Fields, document: usize) -> Result<Object> {
        let id = fields.id("category_id")?.ok_or_else(|| missing("category_id"))?;
        let unknown = || Error::invalid(format!("no category has the id {id}"));
        Object::parse(fields, document, self.categories.number(document, &id).ok_or_else(unknown)?)
    }

    fn place(&self, document: usize, id: Option<&Id>) -> String {
        let file = &self.documents[document].0;
        id.map_or_else(
            || format!("{file}, an annotation"),
            |id| format!("{file}, annotation id {id}"),
        )
    }

    fn set_objects(&self, row: &mut Row, mut objects: Vec<Object>, canvas: Canvas) -> Result<()> {
        let (slots, count) = (&self.slots, objects.len());
        let mut masks = slots
            .masks
            .map(|_| Masks::within_limit(&self.input, count, canvas.size))
            .transpose()?;
        let mut boxes = Vec::new();
        for (at, object) in objects.iter_mut().enumerate() {
            let drawn = masks.as_mut().map_or(Ok(()), |masks| object.draw(masks, at));
            object.turn(canvas);
            let bounds = drawn.and_then(|()| object.bounds.ok_or_else(|| missing("bbox")));
            let [left, top, width, height] =
                bounds.within(|| self.place(object.document, object.id.as_ref()))?;
            check_box(row, [left, top, left + width, top + height], canvas.upright_size());
            boxes.extend([left, top, width, height]);
        }
        row.set(slots.boxes, floats(count, &[4], &boxes)?);
        row.set(slots.masks, masks.map(|masks| masks.turned(canvas).into_tensor()).transpose()?);
        row.set(slots.labels, each(&objects, |own| own.class));
        row.set(slots.is_crowd, each(&objects, |own| own.is_crowd));
        row.set(slots.areas, each(&objects, |own| own.area.unwrap_or(f64::NAN)));
        row.set(slots.scores, each(&objects, |own| own.score.unwrap_or(f64::NAN) as f32));
        if self.contents.text_object_ids {
            let id = |own: &Object| Value::from(own.id.as_ref().map(Id::to_string));
            row.set(slots.object_ids, each(&objects, id));
        } else {
            let id = |own: &Object| own.id.as_ref()?.as_number();
            row.set(slots.object_ids, objects.iter().map(id).collect::<Option<Vec<_>>>());
        }
        let polygon = |part: &Vec<f64>| floats(part.len() / 2, &[2], part);
        let parts = |own: &Object| {
            own.polygons.iter().map(polygon).collect::<Result<_>>().map(Value::Sequence)
        };
        row.set(slots.polygons, objects.iter().map(parts).collect::<Result<Vec<_>>>()?);
        if let Some(slot) = slots.keypoints {
            let most = self.contents.keypoints;
            self.input.check_row_size("its keypoints", (count * most * 24) as u64)?;
            let (mut points, mut scores) = (Vec::new(), Vec::new());
            for object in &mut objects {
                object.keypoints.resize(3 * most, 0.0);
                if slots.keypoint_scores.is_some() {
                    scores.extend(take_confidences(&mut object.keypoints));
                }
                points.append(&mut object.keypoints);
            }
            row.set(slot, floats(count, &[most, 3], &points)?);
            if let Some(slot) = slots.keypoint_scores {
                row.set(slot, floats(count, &[most], &scores)?);
            }
        }
        if let Some(slot) = slots.attributes {
            let attributes = objects.into_iter().map(|object| object.attributes);
            row.set(slot, attributes.collect::<serde_json::Value>());
        }
        Ok(())
    }
}

fn each<T>(objects: &[Object], get: impl Fn(&Object) -> T) -> Vec<T> {
    objects.iter().map(get).collect()
}
