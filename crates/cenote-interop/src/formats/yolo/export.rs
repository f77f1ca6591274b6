//! Writes `images/`, `labels/`, a list of images for each split, and `data.yaml`.

use std::{collections::BTreeMap, fmt::Write as _, io::Write as _};

use cenote_format::{Codec, Column, Context, Error, Kind, Media, Result};

use super::{
    SAME_SPLITS,
    lines::{box_line, polygon_line},
};
use crate::{
    export::{
        FileWriter, Output, Picks,
        names::{UniqueNames, safe_name},
    },
    formats::{
        objects::{MAX_SPLITS, Scene, Scenes, Shapes, too_many_splits},
        splits::split_of_name,
    },
    paths,
};

/// The extensions that Ultralytics looks for, among those of images that can be stored.
const EXTENSIONS: &[&str] = &["bmp", "jpeg", "jpg", "png", "tif", "tiff", "webp"];
/// Ultralytics passes over an image with a shorter side.
const MIN_SIDE: usize = 10;

pub(crate) fn export(output: &Output) -> Result<()> {
    let mut picks = Picks::new(output);
    let scenes = Scenes::pick(output, &mut picks, shapes(output))?;
    if !scenes.has_objects() {
        return Err(Error::invalid(
            "no column has boxes or polygons; for one class an image, export a folder",
        ));
    }
    let mut stems = UniqueNames::default();
    let mut lists: BTreeMap<String, FileWriter> = BTreeMap::new();
    let mut keypoints = None;
    let mut first_unsplit = None;
    for record in picks.records() {
        let record = record?;
        let Some(scene) = scenes.read(&record).within(|| record.place())? else {
            output.leave_out("a row with no image was left out", record.place());
            continue;
        };
        let split = record.name(scenes.split).map(safe_name);
        // Two images that differ only in their extensions would share a label file.
        let stem = stems.take(&image_stem(&scene.name.0, split.as_deref()), "");
        let (file, ending) = image_file(&scene).within(|| record.place())?;
        let image = format!("{stem}{ending}");
        output.target.put(&image, file.bytes().clone())?;
        let warn = |text: &str| output.warn_at(text, record.place());
        if scene.size.height.min(scene.size.width) < MIN_SIDE {
            warn("an image has a side of under 10 pixels, so Ultralytics will pass it over");
        }
        if let Some(split) = split {
            if !lists.contains_key(&split) {
                if lists.len() == MAX_SPLITS {
                    return Err(too_many_splits());
                }
                lists.insert(split.clone(), output.target.create(&format!("{split}.txt"))?);
            }
            lists.get_mut(&split).map(|list| writeln!(list, "./{image}")).transpose()?;
        } else {
            first_unsplit.get_or_insert_with(|| record.place());
        }
        let Some(objects) = scene.objects else { continue };
        let mut text = String::new();
        for object in &objects {
            let count = object.keypoints.len() / 3;
            if object.is_crowd {
                warn("a crowd was left out, since YOLO would take it for one object");
                continue;
            }
            if *keypoints.get_or_insert(count) != count {
                let cause = "YOLO needs the same number of keypoints for every object";
                return Err(Error::invalid(cause).within(record.place()));
            }
            let line = if scenes.polygons.exists() { polygon_line } else { box_line };
            match line(object, scene.size, &warn) {
                Some(numbers) => {
                    let _ = write!(text, "{}", object.class);
                    numbers.iter().for_each(|number| _ = write!(text, " {number}"));
                    text.push('\n');
                }
                None => warn("an object with no area in its image was left out"),
            }
        }
        output.target.put(&label_path(&stem), text)?;
    }
    if let Some(place) = first_unsplit.filter(|_| !lists.is_empty()) {
        output.warn_at("rows with no split are in no list of images", place);
    }
    let splits: Vec<&str> = lists.keys().map(String::as_str).collect();
    let yaml = splits_yaml(&splits, output) + &objects_yaml(&scenes, keypoints.unwrap_or(0));
    lists.into_values().try_for_each(FileWriter::finish)?;
    output.target.put("data.yaml", yaml)
}

/// A line holds one kind of shape. COCO's rows have several, and are written as boxes.
fn shapes(output: &Output) -> Shapes {
    let any = |is: fn(&Column) -> bool| output.schema().columns().iter().any(is);
    let has_boxes = any(|own| matches!(own.kind(), Kind::Boxes { .. }));
    let has_polygons = any(|own| own.kind() == Kind::Polygons);
    let is_one_part = any(|own| own.kind() == Kind::Polygons && own.nesting() == 1);
    Shapes {
        polygons: is_one_part || !has_boxes,
        masks: !has_boxes,
        keypoints: !has_polygons,
        scores: false,
    }
}

/// The image as a file that Ultralytics reads, and its extension with the dot.
fn image_file(scene: &Scene) -> Result<(Media, String)> {
    let mut file = scene.image.clone();
    if file.form().codec == Codec::Gif {
        file = cenote_media::encode(&cenote_media::decode(Kind::Image, &file)?, Codec::Png)?;
    } else if paths::has_extension(&scene.name.1, EXTENSIONS) {
        return Ok((file, scene.name.1.clone()));
    }
    let ending = format!(".{}", file.form().codec.extension());
    Ok((file, ending))
}

/// YOLO finds a label file by replacing the folder `images`, so every path has one.
fn image_stem(stem: &str, split: Option<&str>) -> String {
    if paths::parent(stem).split('/').any(|name| name == "images") {
        return stem.to_owned();
    }
    let rest = match stem.split_once('/') {
        Some((first, rest))
            if split.is_some() && (split_of_name(first).is_some() || first == "JPEGImages") =>
        {
            rest
        }
        _ => stem,
    };
    paths::join(&paths::join("images", split.unwrap_or_default()), rest)
}

fn label_path(stem: &str) -> String {
    let rooted = format!("/{stem}");
    let (before, after) = rooted.rsplit_once("/images/").unwrap_or(("", stem));
    format!("{before}/labels/{after}.txt")[1..].to_owned()
}

/// A JSON string is a YAML string too, whatever its text.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A key for each split, and always `train` and `val`, without which Ultralytics refuses the file.
fn splits_yaml(splits: &[&str], output: &Output) -> String {
    let Some(&first) = splits.first() else {
        output.warn("the rows have no splits, so train and val both have all images");
        return "train: .\nval: .\n".to_owned();
    };
    let mut keys = UniqueNames::default();
    for taken in ["names", "path", "nc", "kpt_shape", "flip_idx", "download", "extra_columns"] {
        keys.take(taken, "");
    }
    let mut entries: Vec<(String, &str)> = Vec::new();
    for &split in splits {
        let usual = ["train", "val", "test"].into_iter().find(|key| {
            !splits.contains(key)
                && split_of_name(split)
                    .is_some_and(|name| name.starts_with(key) && name != "trainval")
        });
        entries.push((keys.take(usual.unwrap_or(split), ""), split));
    }
    let same_splits = output.schema().metadata().get(SAME_SPLITS);
    for key in ["train", "val", "test"] {
        let with_key = |key: &str| entries.iter().find(|entry| entry.0 == key).map(|entry| entry.1);
        let named = |names: &[&str]| {
            let is_named = |split: &&str| split_of_name(split).is_some_and(|n| names.contains(&n));
            splits.iter().copied().find(is_named)
        };
        let imported =
            same_splits.and_then(|same| splits.iter().copied().find(|s| same[key] == *s));
        let stand_in = match key {
            _ if with_key(key).is_some() => None,
            _ if imported.is_some() => imported,
            "train" => named(&["trainval"]).or(Some(first)),
            // Validating on the test split would spoil it.
            "val" => named(&["dev", "eval", "minival"]).or(with_key("train")),
            _ => None,
        };
        if let Some(split) = stand_in {
            output.warn(&format!("no row has the split {key}, so {key} has the images of {split}"));
            entries.push((key.to_owned(), split));
        }
    }
    let mut yaml = String::new();
    for (key, split) in entries {
        let key = if key.chars().all(|c| c.is_ascii_lowercase()) { key } else { quoted(&key) };
        let _ = writeln!(yaml, "{key}: {}", quoted(&format!("{split}.txt")));
    }
    yaml
}

fn objects_yaml(scenes: &Scenes, keypoints: usize) -> String {
    let mut yaml = String::new();
    if keypoints > 0 {
        let _ = writeln!(yaml, "kpt_shape: [{keypoints}, 3]");
        let flip = scenes.keypoints.column().and_then(|column| column.metadata().get("flip"));
        if let Some(flip) = flip {
            let _ = writeln!(yaml, "flip_idx: {flip}");
        }
    }
    yaml.push_str(if scenes.classes.is_empty() { "names: []\n" } else { "names:\n" });
    for (number, name) in scenes.classes.names().enumerate() {
        let _ = writeln!(yaml, "  {number}: {}", quoted(name));
    }
    yaml
}
