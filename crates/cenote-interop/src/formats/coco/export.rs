//! Writes the images under their paths, and `annotations/instances_SPLIT.json` for each split.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, BufWriter, Seek, Write},
};

use cenote_format::{BoxFormat, BoxUnit, Column, Context, Kind, Number, Result, Value};
use serde_json::{Value as Json, json};
use tempfile::SpooledTempFile;

use super::{METADATA, categories, fields::Id};
use crate::{
    export::{
        FileWriter, Output, Pick, Picks, Record,
        names::{UniqueNames, safe_name},
    },
    formats::objects::{
        MAX_SPLITS, Masks, Object, Scene, Scenes, Shapes, Size, counts_to_text, too_many_splits,
    },
};

pub(crate) fn export(output: &Output) -> Result<()> {
    let mut picks = Picks::new(output);
    let shapes = Shapes { polygons: true, masks: true, keypoints: true, scores: true };
    let scenes = Scenes::pick(output, &mut picks, shapes)?;
    let is_json = |column: &Column| column.kind() == Kind::Json && column.nesting() == 0;
    let is_text = |column: &Column| column.kind() == Kind::Text && column.nesting() <= 1;
    let is_plain = |column: &Column| is_text(column) || column.kind() == Kind::Tensor;
    let mut captions = picks.named("captions", is_text);
    if !captions.exists() {
        captions = picks.named("caption", is_text);
    }
    let mut writer = Writer {
        output,
        categories: categories(&scenes, output),
        scenes,
        captions,
        image_id: picks.named("image_id", is_plain),
        image_info: picks.named("image_info", is_json),
        object_ids: picks.named("annotation_ids", is_plain),
        areas: picks.named("areas", is_plain),
        attributes: picks.named("attributes", is_json),
        names: UniqueNames::default(),
    };
    let mut splits = BTreeMap::new();
    for record in picks.records() {
        let record = record?;
        let Some(scene) = writer.scenes.read(&record).within(|| record.place())? else {
            output.leave_out("a row with no image was left out", record.place());
            continue;
        };
        let name = record.name(writer.scenes.split).map(safe_name);
        let mut split = match splits.remove(&name) {
            Some(split) => split,
            None if splits.len() == MAX_SPLITS => return Err(too_many_splits()),
            None => writer.open(name.as_deref())?,
        };
        writer.write(&record, scene, &mut split)?;
        splits.insert(name, split);
    }
    if splits.is_empty() {
        splits.insert(None, writer.open(None)?);
    }
    splits.into_values().try_for_each(|split| writer.finish(split))
}

/// The classes as categories, under the ids that they were imported with if those are distinct.
fn categories(scenes: &Scenes, output: &Output) -> Vec<Json> {
    let kept = scenes.labels.column().and_then(|own| own.metadata().get(categories::METADATA));
    let details =
        |name: &str| kept.and_then(|kept| kept[name].as_object()).cloned().unwrap_or_default();
    let mut all: Vec<_> = scenes.classes.names().map(|name| (name, details(name))).collect();
    let mut ids = Ids::default();
    // Those that have an id choose first, so that a new class displaces none.
    let mut turns: Vec<_> = all.iter_mut().collect();
    turns.sort_by_key(|(_, details)| !details.contains_key("id"));
    for (name, details) in turns {
        let id = ids.take(details.get("id").and_then(Id::of), "categories", name, output);
        details.extend([("id".to_owned(), id), ("name".to_owned(), Json::from(*name))]);
    }
    all.into_iter().map(|(_, details)| details.into()).collect()
}

/// Hands out each id once.
#[derive(Default)]
struct Ids {
    taken: HashSet<Id>,
    /// Ids from 1 to this are all taken, and need not be in `taken`.
    counted: i64,
}

impl Ids {
    fn take(&mut self, wanted: Option<Id>, of: &str, place: &str, output: &Output) -> Json {
        if let Some(id) = wanted {
            let is_counted = id.as_number().is_some_and(|own| (1..=self.counted).contains(&own));
            if !is_counted && self.taken.insert(id.clone()) {
                return id.to_json();
            }
            output.warn_at(&format!("two {of} have one id, so the later got a new one"), place);
        }
        self.counted += 1;
        while self.taken.remove(&Id::Number(self.counted)) {
            self.counted += 1;
        }
        self.counted.into()
    }
}

/// A JSON list being written.
struct List<W> {
    out: W,
    is_empty: bool,
}

impl<W: Write> List<W> {
    fn new(out: W) -> Self {
        Self { out, is_empty: true }
    }

    fn push(&mut self, item: &Json) -> io::Result<()> {
        self.out.write_all(if std::mem::take(&mut self.is_empty) { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut self.out, item).map_err(io::Error::from)
    }
}

/// The files of one split. Annotations go straight to them, and the images follow at the end.
struct Split {
    images: List<BufWriter<SpooledTempFile>>,
    instances: Option<List<FileWriter>>,
    captions: Option<List<FileWriter>>,
    image_ids: Ids,
    object_ids: Ids,
    caption_count: u64,
}

struct Writer<'a> {
    output: &'a Output,
    scenes: Scenes<'a>,
    categories: Vec<Json>,
    captions: Pick<'a>,
    image_id: Pick<'a>,
    image_info: Pick<'a>,
    object_ids: Pick<'a>,
    areas: Pick<'a>,
    attributes: Pick<'a>,
    names: UniqueNames,
}

impl Writer<'_> {
    fn open(&self, split: Option<&str>) -> Result<Split> {
        let about = self.output.schema().metadata().get(METADATA);
        let about = |key: &str, or: Json| about.and_then(|own| own.get(key)).cloned().unwrap_or(or);
        let (info, licenses) = (about("info", json!({})), about("licenses", json!([])));
        let begin = |kind: &str| {
            let suffix = split.map(|split| format!("_{split}")).unwrap_or_default();
            let mut file =
                self.output.target.create(&format!("annotations/{kind}{suffix}.json"))?;
            write!(file, "{{\"info\":{info},\n\"licenses\":{licenses},\n\"annotations\":[")?;
            Result::<_>::Ok(List::new(file))
        };
        let has_instances = self.scenes.has_objects() || !self.captions.exists();
        Ok(Split {
            images: List::new(BufWriter::new(SpooledTempFile::new(1 << 20))),
            instances: has_instances.then(|| begin("instances")).transpose()?,
            captions: self.captions.exists().then(|| begin("captions")).transpose()?,
            image_ids: Ids::default(),
            object_ids: Ids::default(),
            caption_count: 0,
        })
    }

    fn write(&mut self, record: &Record, scene: Scene, split: &mut Split) -> Result<()> {
        let (output, place) = (self.output, record.place());
        let name = self.names.take(&scene.name.0, &scene.name.1);
        output.target.put(&name, scene.image.bytes().clone())?;
        let objects = scene.objects.unwrap_or_default();
        // Masks decide the size, since pycocotools needs the two to agree.
        let size = objects.iter().find_map(|own| own.mask).map_or(scene.size, |mask| mask.size);
        let image_id =
            split.image_ids.take(id_of(record.get(self.image_id)), "images", &place, output);
        let own =
            json!({"id": image_id, "file_name": name, "height": size.height, "width": size.width});
        split.images.push(&with_members(own, json_of(record.get(self.image_info))))?;

        // What was imported beside the objects holds only while there are as many of them.
        let beside = |pick| Some(items(record.get(pick))).filter(|own| own.len() == objects.len());
        let (ids, areas) = (beside(self.object_ids), beside(self.areas));
        let attributes = json_of(record.get(self.attributes));
        let attributes = attributes.as_array().filter(|own| own.len() == objects.len());
        for (at, object) in objects.iter().enumerate() {
            let id = ids.as_ref().and_then(|ids| id_of(&ids[at]));
            let id = split.object_ids.take(id, "annotations", &place, output);
            let category = &self.categories[object.class]["id"];
            let mut own = json!({"id": id, "image_id": image_id, "category_id": category});
            let area = areas.as_ref().and_then(|areas| Some(areas[at].as_number()?.as_f64()));
            describe(&mut own, object, area, size);
            let own = with_members(own, attributes.map(|all| all[at].clone()).unwrap_or_default());
            split.instances.as_mut().map(|list| list.push(&own)).transpose()?;
        }
        for caption in items(record.get(self.captions)).iter().filter_map(Value::as_str) {
            split.caption_count += 1;
            let own = json!({"id": split.caption_count, "image_id": image_id, "caption": caption});
            split.captions.as_mut().map(|list| list.push(&own)).transpose()?;
        }
        Ok(())
    }

    fn finish(&self, split: Split) -> Result<()> {
        let mut images = split.images.out.into_inner().map_err(io::IntoInnerError::into_error)?;
        // pycocotools looks for a category in every annotation if the file has even an empty list.
        let categories = format!(",\n\"categories\":{}", Json::from(&self.categories[..]));
        for (list, categories) in [(split.instances, &*categories), (split.captions, "")] {
            let Some(List { out: mut file, .. }) = list else { continue };
            file.write_all(b"],\n\"images\":[")?;
            images.rewind()?;
            io::copy(&mut images, &mut file)?;
            writeln!(file, "]{categories}}}")?;
            file.finish()?;
        }
        Ok(())
    }
}

fn describe(json: &mut Json, object: &Object, area: Option<f64>, size: Size) {
    let bounds = object.bounds(BoxFormat::Ltwh, BoxUnit::Pixels, size);
    let area = area.filter(|area| area.is_finite()).or(object.mask.map(|mask| mask.area() as f64));
    json["bbox"] = json!(bounds);
    json["area"] = json!(area.unwrap_or(bounds[2] * bounds[3]));
    json["iscrowd"] = json!(u8::from(object.is_crowd));
    json["segmentation"] = segmentation(object);
    if let Some(score) = object.score {
        json["score"] = json!(score);
    }
    if !object.keypoints.is_empty() {
        let whole = |own: &f64| if own.fract() == 0.0 { json!(*own as i64) } else { json!(own) };
        json["keypoints"] = object.keypoints.iter().map(whole).collect();
        json["num_keypoints"] =
            json!(object.keypoints.chunks(3).filter(|own| own[2] > 0.0).count());
    }
}

/// Polygons if they give exactly the mask, which may have been edited since; else run lengths.
fn segmentation(object: &Object) -> Json {
    let Some(mask) = object.mask else { return json!(object.polygons) };
    let mut drawn = Masks::new(1, mask.size);
    let is_drawn = object.polygons.iter().all(|part| drawn.draw_polygon(0, part).is_ok());
    if is_drawn && !object.polygons.is_empty() && drawn.get(0) == mask {
        return json!(object.polygons);
    }
    let counts = mask.counts();
    let counts = if object.is_crowd { json!(counts) } else { json!(counts_to_text(&counts)) };
    json!({"size": [mask.size.height, mask.size.width], "counts": counts})
}

fn with_members(mut json: Json, more: Json) -> Json {
    if let (Json::Object(own), Json::Object(more)) = (&mut json, more) {
        for (key, value) in more {
            own.entry(key).or_insert(value);
        }
    }
    json
}

fn json_of(value: &Value) -> Json {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn id_of(value: &Value) -> Option<Id> {
    value.as_i64().map(Id::Number).or_else(|| Id::of(&value.as_str()?.into()))
}

/// The items of a sequence or a vector, or the one text.
fn items(value: &Value) -> Vec<Value> {
    let number = |own: Number| match own {
        Number::Int(int) => Value::from(int as i64),
        own => own.as_f64().into(),
    };
    match value {
        Value::Sequence(items) => items.clone(),
        Value::Tensor(tensor) => tensor.numbers().map(number).collect(),
        Value::Text(_) => vec![value.clone()],
        _ => Vec::new(),
    }
}
