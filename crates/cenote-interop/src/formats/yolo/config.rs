//! A YOLO dataset's `data.yaml`, or its plain list of class names.

use std::collections::HashSet;

use cenote_format::{Context, Error, Result, Setting};
use yaml_rust2::{
    Yaml, YamlLoader,
    parser::{Event, Parser},
};

use super::endings::Extras;
use crate::{
    formats::objects::sniff,
    paths,
    source::{Entry, Source},
    text,
};

/// A number implies a class for each below it, so a stray one must not fill the memory.
pub(super) const MAX_CLASSES: usize = 100_000;
const MAX_DEPTH: usize = 32;
const NAME_LISTS: &[&str] =
    &["classes.txt", "classes.names", "labels.txt", "_classes.txt", "_darknet.labels"];

#[derive(Default)]
pub(super) struct Config {
    /// The file that it was read from.
    pub(super) file: String,
    /// By class number.
    pub(super) names: Option<Vec<String>>,
    /// The folder that `places` start from, as written.
    pub(super) root: String,
    /// Each split with a folder of images or a list of them, as written.
    pub(super) places: Vec<(String, String)>,
    /// Keypoints for each object, and numbers for each keypoint.
    pub(super) keypoints: Option<(usize, usize)>,
    /// The keypoint that each one becomes in a mirror.
    pub(super) flip: Option<Vec<i64>>,
    /// What follows the shapes, if the user has said.
    pub(super) extras: Option<Extras>,
}

fn is_yaml(path: &str) -> bool {
    paths::has_extension(path, &["yaml", "yml"])
}

pub(super) fn is_name_list(path: &str) -> bool {
    NAME_LISTS.contains(&paths::file_name(path)) || paths::has_extension(path, &["names"])
}

/// The files of a source that may be its configuration: YAML first, the outermost first.
pub(super) fn candidates(source: &Source) -> Vec<String> {
    best_of(source, |path| is_yaml(path) || is_name_list(path))
}

fn best_of(source: &Source, is_wanted: fn(&str) -> bool) -> Vec<String> {
    let describes_data = |file: &Entry| {
        let text = sniff(source, file);
        let has = |key| {
            text.lines().any(|line| line.trim_start_matches([' ', '"', '{']).starts_with(key))
        };
        has("names") || has("kpt_shape") || has("extra_columns") || (has("nc:") && has("train:"))
    };
    let rank = |path: &str| {
        let is_usual = ["data", "dataset"].contains(&paths::file_name(paths::stem(path)));
        (!is_yaml(path), path.matches('/').count(), !is_usual)
    };
    let files = source.files().iter().filter(|file| is_wanted(&file.path)).take(64);
    let files = files.filter(|file| !is_yaml(&file.path) || describes_data(file));
    let mut found: Vec<_> = files.map(|file| file.path).collect();
    found.sort_by_key(|path| rank(path));
    let best = found.first().map(|path| rank(path));
    found.retain(|path| Some(rank(path)) == best);
    found
}

impl Config {
    /// Reads the file that the source is, or else the one that it holds.
    pub(super) fn find(source: &Source) -> Result<Option<Self>> {
        if !source.is_folder() {
            return Self::agreed(source, source.files().iter().map(|file| file.path).collect());
        }
        let mut config = Self::agreed(source, candidates(source))?;
        if let Some(config) = config.as_mut().filter(|config| config.names.is_none()) {
            let list = Self::agreed(source, best_of(source, is_name_list))?;
            config.names = list.and_then(|list| list.names);
        }
        Ok(config)
    }

    /// The first of these files, if the others name the same classes.
    fn agreed(source: &Source, files: Vec<String>) -> Result<Option<Self>> {
        let configs = files.iter().map(|path| Self::read(source, path).within(|| path));
        let mut configs = configs.collect::<Result<Vec<_>>>()?.into_iter();
        let Some(first) = configs.next() else { return Ok(None) };
        match configs.find(|other| other.names != first.names) {
            None => Ok(Some(first)),
            Some(other) => Err(Error::invalid(format!(
                "{} and {} name different classes; choose one with ",
                first.file, other.file
            ))
            .and_setting(Setting::new("annotations"))),
        }
    }

    fn read(source: &Source, path: &str) -> Result<Self> {
        let text = source.read_text(path)?;
        let mut config = match is_yaml(path) {
            true => Self::parse(&text)?,
            false => {
                let names: Vec<_> = text::lines(&text).map(|(_, name)| name.to_owned()).collect();
                Self { names: (!names.is_empty()).then_some(names), ..Self::default() }
            }
        };
        path.clone_into(&mut config.file);
        Ok(config)
    }

    fn parse(text: &str) -> Result<Self> {
        let malformed = |error| Error::invalid(format!("it is not well-formed YAML: {error}"));
        let mut parser = Parser::new_from_str(text);
        let (mut depth, mut aliases) = (0, 0);
        // The loader recurses, and copies what an alias names, so both are counted first.
        loop {
            match parser.next_token().map_err(malformed)?.0 {
                Event::StreamEnd => break,
                Event::SequenceStart(..) | Event::MappingStart(..) => depth += 1,
                Event::SequenceEnd | Event::MappingEnd => depth -= 1,
                Event::Alias(_) => aliases += 1,
                _ => {}
            }
            if depth > MAX_DEPTH || aliases > 16 {
                return Err(Error::invalid(format!(
                    "it nests more than {MAX_DEPTH} deep, or has more than 16 aliases"
                )));
            }
        }
        let yaml = YamlLoader::load_from_str(text).map_err(malformed)?.into_iter().next();
        let yaml = yaml.unwrap_or(Yaml::Null);
        let mut places = Vec::new();
        for (key, value) in yaml.as_hash().into_iter().flatten() {
            let Some(key) = key.as_str() else { continue };
            let values = value.as_vec().map_or(std::slice::from_ref(value), Vec::as_slice);
            let is_split = crate::formats::splits::split_of_name(key).is_some();
            let is_place = |place: &String| is_split || (key != "names" && place.ends_with(".txt"));
            places.extend(
                values
                    .iter()
                    .filter_map(scalar)
                    .filter(is_place)
                    .map(|place| (key.to_owned(), place)),
            );
        }
        let keypoints = match yaml["kpt_shape"].as_vec().map(Vec::as_slice) {
            None => None,
            Some(&[Yaml::Integer(count @ 1..=100_000), Yaml::Integer(each @ (2 | 3))]) => {
                Some((count as usize, each as usize))
            }
            Some(_) => return Err(Error::invalid("kpt_shape must be [keypoints, 2 or 3]")),
        };
        let flip = yaml["flip_idx"].as_vec().and_then(|own| own.iter().map(Yaml::as_i64).collect());
        let root = scalar(&yaml["path"]).unwrap_or_default();
        Ok(Self {
            file: String::new(),
            names: names(&yaml["names"])?,
            root,
            places,
            keypoints,
            flip,
            extras: extras(&yaml["extra_columns"])?,
        })
    }
}

fn scalar(yaml: &Yaml) -> Option<String> {
    match yaml {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}

fn extras(yaml: &Yaml) -> Result<Option<Extras>> {
    if yaml.is_badvalue() {
        return Ok(None);
    }
    let items = yaml.as_vec().map_or(std::slice::from_ref(yaml), Vec::as_slice);
    match items.iter().map(|item| item.as_str().unwrap_or_default()).collect::<Vec<_>>()[..] {
        [] => Ok(Some(Extras::None)),
        ["score"] => Ok(Some(Extras::Score)),
        ["track_id"] => Ok(Some(Extras::TrackId)),
        ["score", "track_id"] => Ok(Some(Extras::Both)),
        _ => Err(Error::invalid(
            "extra_columns must be [], [score], [track_id] or [score, track_id]",
        )),
    }
}

fn names(yaml: &Yaml) -> Result<Option<Vec<String>>> {
    let wrong =
        || Error::invalid("names must be a list of names, or a map from class numbers to them");
    let mut names = Vec::new();
    match yaml {
        Yaml::BadValue | Yaml::Null => return Ok(None),
        Yaml::Array(items) => {
            names = items.iter().map(scalar).collect::<Option<_>>().ok_or_else(wrong)?
        }
        Yaml::Hash(items) => {
            for (number, name) in items {
                let number = scalar(number).and_then(|number| number.parse::<usize>().ok());
                let number = number.filter(|number| *number < MAX_CLASSES).ok_or_else(wrong)?;
                // A gap keeps its number, so that the classes after it keep theirs.
                names.extend((names.len()..=number).map(|gap| gap.to_string()));
                names[number] = scalar(name).ok_or_else(wrong)?;
            }
        }
        _ => return Err(wrong()),
    }
    Ok(Some(names))
}

/// Puts its number after each name that came before, and gives the names that changed.
pub(super) fn make_distinct(names: &mut [String]) -> Vec<String> {
    let (mut seen, mut changed) = (HashSet::new(), Vec::new());
    for (number, name) in names.iter_mut().enumerate() {
        while !seen.insert(name.clone()) {
            *name = format!("{name} ({number})");
            changed.push(name.clone());
        }
    }
    changed
}
