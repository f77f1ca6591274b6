//! YOLO: a text file of boxes, polygons or keypoints for each image, and a list of class names.

mod config;
mod export;
mod labels;
mod places;

use std::sync::{Arc, Mutex};

use cenote_format::{BoxFormat, BoxUnit, Column, Context, DType, Error, Kind, Result, Value};
use cenote_media::is_image_name;

pub(super) use self::export::export;
use self::{
    config::Config,
    labels::{Label, Rules},
    places::Places,
};
use super::objects::{
    ImageSlots, Masks, Sidecars, Size, check_box, floats, optional, warn_of_orphans,
};
use crate::{
    import::{Input, Place, Row, Sink, Slot},
    paths,
    source::{Entry, Source},
    thread::{self, lock},
};

const LABEL_FOLDERS: &[&str] = &["labels", "Labels", "annotations"];
/// About the most pixels that a byte of a photo decodes to, to guess the size of its masks.
const PIXELS_PER_BYTE: u64 = 8;

pub(super) fn has_layout(input: &Input) -> bool {
    let documents = input.documents();
    if !documents.is_folder() {
        return !config::candidates(documents).is_empty();
    }
    // Captions and licences lie beside images too, so the files must read as labels.
    let sidecars = Sidecars::new(input, &input.source, "txt", LABEL_FOLDERS);
    if !documents.files().iter().any(|file| paths::has_extension(&file.path, &["txt"])) {
        return false;
    }
    let is_labels = |text: String| {
        let mut words =
            crate::text::lines(&text).take(1).flat_map(|(_, line)| line.split_whitespace());
        labels::parse(&text, Rules { classes: None, keypoints: None })
            .is_ok_and(|own| !own.is_empty())
            || words.try_fold(0, |count, word| crate::text::number(word).map(|_| count + 1))
                >= Some(5)
    };
    let mut files = sidecars.pairs(&input.source).map(|(_, file)| file).peekable();
    (files.peek().is_some() && !config::candidates(documents).is_empty())
        || files
            .filter(|file| file.size > 0)
            .take(8)
            .any(|file| documents.read_text(&file.path).is_ok_and(is_labels))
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
    let places = Places::read(&config, &source, &base, sink)?;
    let sidecars = Sidecars::new(input, &source, "txt", LABEL_FOLDERS);

    // Plots and previews lie about in many datasets; they are neither in a split nor labelled.
    let is_data = |path: &str| {
        places.holder(path).is_some()
            || path.split('/').any(|name| name == "images")
            || places.is_empty()
            || sidecars.find(path).is_some()
    };
    let candidates = || source.files().iter().filter(|file| is_image_name(&file.path));
    let images = || candidates().filter(|file| input.includes(&file.path) && is_data(&file.path));
    for Entry { path, .. } in candidates().filter(|file| !is_data(&file.path)) {
        sink.ignore(&path);
        sink.warn_at("an image that is in no split and has no labels was ignored", path);
    }
    if images().next().is_none() {
        return Err(input.none_found("images"));
    }
    let is_used =
        |path: &str| path == config.file || config::is_name_list(path) || places.is_list(path);
    warn_of_orphans(&sidecars, &source, sink, is_used);

    let rules = Rules { classes: config.names.as_ref().map(Vec::len), keypoints: config.keypoints };
    let survey = Mutex::new(Survey::default());
    let files = images().filter_map(|image| sidecars.find(&image.path));
    thread::for_each(files, input.is_remote(), |file| {
        // A file that cannot be read is reported with its row.
        let labels = read_labels(&sidecars.source, &file.path, rules).unwrap_or_default();
        lock(&survey).add(&labels);
    });
    let survey = std::mem::take(&mut *lock(&survey));
    if survey.files == 0 && config.names.is_none() {
        return Err(Error::invalid(
            "no image has a .txt file of its name, beside it or in a folder labels",
        ));
    } else if survey.files == 0 {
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

    let image = ImageSlots::declare(sink)?;
    let slots = Slots::declare(sink, &survey, &names, rules, config.flip.as_deref())?;
    let has_splits = images().any(|image| places.split(&image.path).is_some());
    let split = optional(sink, has_splits, Column::text("split"))?;
    sink.expect(images().count() as u64)?;

    let shared = Arc::new((input.clone(), source.clone(), sidecars.source.clone()));
    for Entry { path, size } in images() {
        let (file, shared) = (sidecars.find(&path), shared.clone());
        let own_split = places.split(&path).map(str::to_owned);
        let objects = file.as_ref().map_or(0, |file| survey.polygons_in(file.size));
        let size = size.saturating_mul(1 + objects * PIXELS_PER_BYTE);
        sink.push_read(Place::new(path.as_str()), size, move || {
            let (input, source, documents) = &*shared;
            let (mut row, size) = image.read(source, &path)?;
            row.set(split, own_split);
            if let Some(Entry { path, .. }) = file {
                let labels = read_labels(documents, &path, rules);
                labels
                    .and_then(|labels| slots.fill(&mut row, &labels, size, input))
                    .within(|| path)?;
            }
            Ok(row)
        })?;
    }
    Ok(())
}

fn read_labels(source: &Source, path: &str, rules: Rules) -> Result<Vec<Label>> {
    labels::parse(&source.read_text(path)?, rules)
}

/// What all the label files have.
#[derive(Default)]
struct Survey {
    files: u64,
    classes: usize,
    most_objects: usize,
    has_polygons: bool,
    has_scores: bool,
}

impl Survey {
    fn add(&mut self, labels: &[Label]) {
        self.files += 1;
        self.most_objects = self.most_objects.max(labels.len());
        for label in labels {
            self.classes = self.classes.max(label.class + 1);
            self.has_polygons |= !label.polygon.is_empty();
            self.has_scores |= label.score.is_some();
        }
    }

    /// About the most masks that a label file of this size gives.
    fn polygons_in(&self, bytes: u64) -> u64 {
        const SHORT_LINE: u64 = 64;
        if self.has_polygons { bytes.div_ceil(SHORT_LINE).min(self.most_objects as u64) } else { 0 }
    }
}

#[derive(Clone, Copy)]
struct Slots {
    boxes: Slot,
    labels: Slot,
    masks: Option<Slot>,
    polygons: Option<Slot>,
    keypoints: Option<(Slot, usize)>,
    scores: Option<Slot>,
}

impl Slots {
    fn declare(
        sink: &mut Sink,
        survey: &Survey,
        names: &[String],
        rules: Rules,
        flip: Option<&[i64]>,
    ) -> Result<Self> {
        let mut keypoints = Column::new("keypoints", Kind::Keypoints);
        keypoints.metadata_mut().extend(flip.map(|flip| ("flip".to_owned(), flip.into())));
        let scores = Column::tensor("scores", DType::F32).with_shape([None]);
        Ok(Self {
            boxes: sink.column(Column::boxes("boxes", BoxFormat::Ccwh, BoxUnit::Fractions))?,
            labels: sink.column(Column::labels("labels", names))?,
            masks: optional(sink, survey.has_polygons, Column::new("masks", Kind::InstanceMasks))?,
            polygons: optional(sink, survey.has_polygons, Column::new("polygons", Kind::Polygons))?,
            keypoints: optional(sink, rules.keypoints.is_some(), keypoints)?
                .zip(rules.keypoints.map(|(count, _)| count)),
            scores: optional(sink, survey.has_scores, scores)?,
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
        if let Some((slot, each)) = self.keypoints {
            let points: Vec<_> =
                labels.iter().flat_map(|own| in_pixels(&own.keypoints, 3)).collect();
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
