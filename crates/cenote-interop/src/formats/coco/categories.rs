//! COCO's categories, with any ids, as classes with dense numbers.

use std::collections::{HashMap, HashSet};

use cenote_format::{Classes, Column, Kind};
use serde_json::{Map, Value};

use super::{document::Document, fields::Id};
use crate::import::Sink;

/// The item of the labels' metadata that has, for each class, its id and all else of its category.
pub(super) const METADATA: &str = "categories";

#[derive(Default)]
pub(super) struct Categories {
    classes: Classes,
    details: Map<String, Value>,
    /// For each document, the class number of each id.
    numbers: Vec<HashMap<Id, i32>>,
}

impl Categories {
    /// Classes are numbered in the order of their ids, and matched between documents by name.
    pub(super) fn gather(documents: &[Document], sink: &mut Sink) -> Self {
        let mut all = Self::default();
        for document in documents {
            let name_of = |(id, details): (&Id, &Map<String, Value>)| match details.get("name") {
                Some(Value::String(name)) => name.clone(),
                Some(Value::Number(name)) => name.to_string(),
                _ => id.to_string(),
            };
            let is_used = |id: &Id| document.used_categories.contains(id);
            let used = document.categories.iter().filter(|(id, _)| is_used(id));
            let used_names: HashSet<String> = used.map(name_of).collect();
            let (mut seen, mut numbers) = (HashSet::new(), HashMap::new());
            for (id, details) in &document.categories {
                let mut name = name_of((id, details));
                // Roboflow lists an unused parent under the name of its one class.
                if !is_used(id) && used_names.contains(&name) {
                    continue;
                }
                while !seen.insert(name.clone()) {
                    name = format!("{name} ({id})");
                    sink.warn_at(
                        "two categories have one name, so the later was given its id",
                        &name,
                    );
                }
                numbers.insert(id.clone(), all.classes.add(&name) as i32);
                let first = Map::from_iter([("id".to_owned(), id.to_json())]);
                if let Value::Object(kept) = all.details.entry(name).or_insert(first.into()) {
                    for (key, value) in details.iter().filter(|(key, _)| *key != "name") {
                        kept.entry(key).or_insert_with(|| value.clone());
                    }
                }
            }
            all.numbers.push(numbers);
        }
        all
    }

    pub(super) fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    pub(super) fn column(&self) -> Column {
        Column::labels("labels", self.classes.names()).with_metadata(METADATA, self.details.clone())
    }

    /// The column of `count` keypoints. It says which change sides in a flip, if the categories
    /// name them and all agree.
    pub(super) fn keypoints(&self, count: usize) -> Column {
        let column = Column::new("keypoints", Kind::Keypoints);
        let lists = self.details.values().filter_map(|own| own.get("keypoints")?.as_array());
        let mut flips = lists.filter(|names| !names.is_empty()).map(|names| mirrored(names, count));
        match flips.next() {
            Some(flip) if !flip.is_sorted() && flips.all(|other| other == flip) => {
                column.with_metadata("flip", flip)
            }
            _ => column,
        }
    }

    pub(super) fn number(&self, document: usize, id: &Id) -> Option<i32> {
        self.numbers[document].get(id).copied()
    }
}

/// For each keypoint, the one whose name has `left` for its `right`, or the reverse, or else itself.
fn mirrored(names: &[Value], count: usize) -> Vec<usize> {
    let names = names.iter().take(count).map(|name| name.as_str().unwrap_or("").to_lowercase());
    let mut places: HashMap<String, usize> = HashMap::new();
    for (place, name) in names.enumerate() {
        places.entry(name).or_insert(place);
    }
    let mut flip: Vec<usize> = (0..count).collect();
    for (name, &left) in places.iter().filter(|(name, _)| !name.contains("right")) {
        if let Some(&right) = places.get(&name.replace("left", "right")) {
            flip.swap(left, right);
        }
    }
    flip
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn left_and_right_are_paired_by_name() {
        let names = ["nose", "left_eye", "Right_Eye", "hip right", "left_fin", "hip left"];
        assert_eq!(mirrored(&names.map(Value::from), 7), [0, 2, 1, 5, 4, 3, 6]);
    }
}
