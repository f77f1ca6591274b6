//! YOLO: a text file of boxes, polygons or keypoints for each image, and a list of class names.

mod config;
mod endings;
mod export;
mod labels;
mod lines;
mod places;
mod survey;

use std::sync::{Arc, Mutex};

use cenote_format::{BoxFormat, BoxUnit, Column, Context, DType, Error, Kind, Result, Value};
use cenote_media::is_image_name;

pub(super) use self::export::export;
use self::{
    config::Config,
    endings::Extras,
    labels::{Label, Line, Rules},
    places::Places,
    survey::Survey,
};
use super::objects::{
    ImageSlots, Masks, Sidecars, Size, check_box, floats, keypoint_scores, optional, sniff,
    take_confidences,
};
use crate::{
    import::{Input, Place, Row, Sink, Slot},
    paths,
    source::{Entry, Source},
    thread::{self, lock},
};

const LABEL_FOLDERS: &[&str] = &["labels", "annotations"];
/// The item of a dataset's metadata that has each split whose images are in another.
const SAME_SPLITS: &str = "same_splits";
/// About the most pixels that a byte of a photo decodes to, to guess the size of its masks.
const PIXELS_PER_BYTE: u64 = 8;

pub(super) fn has_layout(input: &Input) -> bool {
    let documents = input.documents();
    if !documents.is_folder() {
        return !config::candidates(documents).is_empty();
    }
    // Captions and licences lie beside images too, so the files must read as labels.
    let files = Sidecars::candidates(documents, LABEL_FOLDERS, may_be_labels);
    let mut sample = files.iter().flatten().filter(|file| file.size > 0).take(16);
    let has_labels = files.iter().any(|files| !files.is_empty())
        && (!config::candidates(documents).is_empty()
            || sample.any(|file| labels::is_labels(&sniff(documents, file))));
    // Files that cannot be told apart are for the import to name.
    has_labels
        && !Sidecars::pair(documents, files, || all_images(&input.source), |_| true)
            .is_ok_and(|sidecars| sidecars.is_empty())
}

fn may_be_labels(path: &str) -> bool {
    paths::has_extension(path, &["txt"]) && !config::is_name_list(path)
}

fn all_images(source: &Source) -> impl Iterator<Item = Entry> {
    source.files().iter().filter(|file| is_image_name(&file.path))
}

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let source = input.source.whole_folder()?;
    let (mut config, base) =
        match input.annotations.as_ref().map(Config::find).transpose()?.flatten() {
            Some(config) => (config, String::new()),
            None => {
                let config = Config::find(&input.source)?.unwrap_or_default();
                let base = paths::parent(&config.file).to_owned();
                (config, base)
            }
        };
    let places = Places::read(input, &config, &source, &base, sink)?;
    let documents = Sidecars::source(input, &source);
    let is_labels = |path: &str| may_be_labels(path) && !places.is_list(path);
    let files = Sidecars::candidates(documents, LABEL_FOLDERS, is_labels);
    let sidecars =
        Sidecars::pair(documents, files, || all_images(&source), |path| input.includes(path))?;

    // Plots and previews lie about in many datasets; they are neither in a split nor labelled.
    let is_data = |path: &str| {
        places.holder(path).is_some()
            || path.split('/').any(|name| name == "images")
            || places.is_empty()
            || sidecars.of(path).is_some()
    };
    let candidates = || all_images(&source).filter(|file| input.includes(&file.path));
    let images = || candidates().filter(|file| is_data(&file.path));
    for Entry { path, .. } in candidates().filter(|file| !is_data(&file.path)) {
        sink.ignore(&path);
        sink.warn_at("an image that is in no split and has no labels was ignored", path);
    }
    if images().next().is_none() {
        return Err(input.none_found("images"));
    }
    let is_used =
        |path: &str| path == config.file || config::is_name_list(path) || places.is_list(path);
    sidecars.report_others(&source, sink, is_used);

    let rules = Rules { classes: config.names.as_ref().map(Vec::len), keypoints: config.keypoints };
    let survey = Mutex::new(Survey::default());
    let files = images().filter_map(|image| sidecars.of(&image.path));
    thread::for_each(files, input.is_remote(), |file| {
        // A file that cannot be read is reported with its row.
        let lines = read_lines(&sidecars.source, &file.path, rules).unwrap_or_default();
        lock(&survey).add(&file.path, &lines);
    });
    let survey = std::mem::take(&mut *lock(&survey));
    let extras = config.extras.map_or_else(|| survey.extras(), Ok)?;
    if sidecars.is_empty() && config.names.is_none() {
        return Err(Error::invalid(
            "no image has a .txt file of its name, beside it or in a folder labels",
        ));
    } else if sidecars.is_empty() {
        sink.warn("no image has a label file");
    }
    let mut names = config.names.take().unwrap_or_else(|| {
        sink.warn(
            "there is no data.yaml or classes.txt with names, so classes are named by number",
        );
        (0..survey.classes).map(|number| number.to_string()).collect()
    });
    for name in config::make_distinct(&mut names) {
        sink.warn_at("two classes have one name, so the later was given its number", name);
    }

    let image = ImageSlots::declare(input, sink)?;
    let slots = Slots::declare(sink, &survey, &names, rules, extras, config.flip.as_deref())?;
    let has_splits = images().any(|image| places.split(&image.path).is_some());
    let split = optional(sink, has_splits, Column::text("split"))?;
    if has_splits && !places.aliases.is_empty() {
        sink.metadata(SAME_SPLITS, serde_json::json!(places.aliases))?;
    }
    sink.expect(images().count() as u64)?;

    let shared = Arc::new((input.clone(), source.clone(), sidecars.source.clone()));
    for Entry { path, size } in images() {
        let (file, shared) = (sidecars.of(&path).cloned(), shared.clone());
        let own_split = places.split(&path).map(str::to_owned);
        let objects =
            slots.masks.and(file.as_ref()).map_or(0, |file| survey.polygons_in(file.size));
        let size = size.saturating_mul(1 + objects * PIXELS_PER_BYTE);
        sink.push_read(Place::new(path.as_str()), size, move || {
            let (input, source, documents) = &*shared;
            let (mut row, form) = image.read(source, &path)?;
            row.set(split, own_split);
            if let Some(Entry { path, .. }) = file {
                let label =
                    |line: &Line| line.label(extras).within(|| format!("line {}", line.number));
                let lines = read_lines(documents, &path, rules).within(|| &path)?;
                let labels =
                    lines.iter().map(label).collect::<Result<Vec<_>>>().within(|| &path)?;
                slots.fill(&mut row, &labels, Size::of(&form), input).within(|| path)?;
            }
            Ok(row)
        })?;
    }
    Ok(())
}

fn read_lines(source: &Source, path: &str, rules: Rules) -> Result<Vec<Line>> {
    labels::parse(&source.read_text(path)?, rules)
}

#[derive(Clone, Copy)]
struct Slots {
    boxes: Slot,
    labels: Slot,
    masks: Option<Slot>,
    polygons: Option<Slot>,
    keypoints: Option<(Slot, usize)>,
    keypoint_scores: Option<Slot>,
    scores: Option<Slot>,
    track_ids: Option<Slot>,
}

impl Slots {
    fn declare(
        sink: &mut Sink,
        survey: &Survey,
        names: &[String],
        rules: Rules,
        extras: Extras,
        flip: Option<&[i64]>,
    ) -> Result<Self> {
        let mut keypoints = Column::new("keypoints", Kind::Keypoints);
        keypoints.metadata_mut().extend(flip.map(|flip| ("flip".to_owned(), flip.into())));
        let vector = |name, dtype| Column::tensor(name, dtype).with_shape([None]);
        let has_polygons = rules.keypoints.is_none() && survey.has_long_lines(extras);
        let has_scores = matches!(extras, Extras::Score | Extras::Both);
        let has_tracks = matches!(extras, Extras::TrackId | Extras::Both);
        Ok(Self {
            boxes: sink.column(Column::boxes("boxes", BoxFormat::Ccwh, BoxUnit::Fractions))?,
            labels: sink.column(Column::labels("labels", names))?,
            masks: optional(sink, has_polygons, Column::new("masks", Kind::InstanceMasks))?,
            polygons: optional(sink, has_polygons, Column::new("polygons", Kind::Polygons))?,
            keypoints: optional(sink, rules.keypoints.is_some(), keypoints)?
                .zip(rules.keypoints.map(|(count, _)| count)),
            keypoint_scores: optional(sink, survey.has_confidences, keypoint_scores())?,
            scores: optional(sink, has_scores, vector("scores", DType::F32))?,
            track_ids: optional(sink, has_tracks, vector("track_ids", DType::I64))?,
        })
    }

    fn fill(self, row: &mut Row, labels: &[Label], size: Size, input: &Input) -> Result<()> {
        let (count, scale) = (labels.len(), [size.width as f64, size.height as f64, 1.0]);
        let in_pixels = |numbers: &[f64], each: usize| -> Vec<f64> {
            numbers
                .iter()
                .zip(scale[..each].iter().cycle())
                .map(|(own, scale)| own * scale)
                .collect()
        };
        let boxes: Vec<_> = labels.iter().map(|label| label.bounds).collect();
        for &[x, y, width, height] in &boxes {
            let [left, right] = [x - width / 2.0, x + width / 2.0].map(|edge| edge * scale[0]);
            let [top, bottom] = [y - height / 2.0, y + height / 2.0].map(|edge| edge * scale[1]);
            check_box(row, [left, top, right, bottom], size);
        }
        row.set(self.boxes, floats(count, &[4], boxes.as_flattened())?);
        row.set(self.labels, labels.iter().map(|label| label.class as i32).collect::<Vec<_>>());
        let score = |label: &Label| label.score.map_or(f32::NAN, |score| score as f32);
        row.set(self.scores, labels.iter().map(score).collect::<Vec<_>>());
        let track_id = |label: &Label| label.track_id.unwrap_or(-1);
        row.set(self.track_ids, labels.iter().map(track_id).collect::<Vec<_>>());
        if let Some((slot, each)) = self.keypoints {
            let mut points: Vec<_> =
                labels.iter().flat_map(|label| in_pixels(&label.keypoints, 3)).collect();
            if let Some(slot) = self.keypoint_scores {
                let scores: Vec<_> =
                    points.chunks_mut(3 * each).flat_map(take_confidences).collect();
                row.set(slot, floats(count, &[each], &scores)?);
            }
            row.set(slot, floats(count, &[each, 3], &points)?);
        }
        if self.polygons.is_some() {
            let mut masks = Masks::within_limit(input, count, size)?;
            let mut polygons: Vec<Value> = Vec::new();
            for (at, label) in labels.iter().enumerate() {
                // Drawn from the stored numbers, so that an export and an import give the same mask.
                let stored = |number: f64| f64::from(number as f32);
                let points: Vec<_> = in_pixels(&label.polygon, 2).into_iter().map(stored).collect();
                masks.draw_polygon(at, &points)?;
                polygons.push(floats(points.len() / 2, &[2], &points)?);
            }
            row.set(self.masks, masks.into_tensor()?);
            row.set(self.polygons, polygons);
        }
        Ok(())
    }
}
