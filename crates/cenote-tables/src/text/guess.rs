//! Finds the type of a column of text from all of its cells.

use std::{collections::BTreeSet, fmt};

use cenote_format::{Column, DType, Kind};
use cenote_media::kind_of_name;

use super::{
    number::Plain,
    parse::{self, Json},
};

/// A column of tensors or sequences has at most this many levels of list; a deeper one is JSON.
const MAX_DEPTH: usize = 8;
const MAX_NESTING: usize = 4;
/// Paths that are kept, to see whether a column's files exist.
const MAX_EXAMPLES: usize = 32;

/// A whole number of at most so many characters fits an int64 and a float64.
const EXACT_DIGITS: usize = 15;

/// A line of a file.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) file: &'a str,
    pub(super) line: u64,
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}

/// What the cells of one column have shown.
pub struct Finding {
    /// The narrowest column that holds them all.
    pub column: Column,
    /// Why that is looser than one might expect.
    pub remark: Option<String>,
    /// What its strings have in common.
    pub strings: Strings,
}

/// A column of `nesting` levels of sequence around this one's cells.
pub fn nested(column: Column, nesting: usize) -> Column {
    (0..nesting).fold(column, |column, _| column.into_sequence())
}

/// The range of some numbers.
#[derive(Default)]
pub(super) struct Numbers {
    has_fraction: bool,
    has_negative: bool,
    exceeds_i64: bool,
    exceeds_u64: bool,
    /// Whether a float64 would change one of them.
    exceeds_f64: bool,
}

impl Numbers {
    /// Takes a number as Rust spells it.
    #[inline]
    pub(super) fn add(&mut self, text: &str) {
        match Plain::of(text) {
            Some(plain) => self.add_plain(text, plain),
            None => self.add_any(text),
        }
    }

    #[inline]
    pub(super) fn add_plain(&mut self, text: &str, plain: Plain) {
        match plain {
            Plain::Fraction => self.has_fraction = true,
            Plain::Whole if text.len() > EXACT_DIGITS => self.add_any(text),
            Plain::Whole => self.has_negative |= text.starts_with('-') && text != "-0",
        }
    }

    fn add_any(&mut self, text: &str) {
        if let Ok(int) = text.parse::<i128>() {
            self.has_negative |= int < 0;
            self.exceeds_i64 |= i64::try_from(int).is_err();
            self.exceeds_u64 |= u64::try_from(int).is_err();
            self.exceeds_f64 |= int as f64 as i128 != int;
        } else if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
            (self.exceeds_i64, self.exceeds_u64, self.exceeds_f64) = (true, true, true);
        } else {
            self.has_fraction = true;
            self.exceeds_f64 |= text.contains(['e', 'E']) && parse::float::<f64>(text).is_none();
        }
    }

    pub(super) fn merge(&mut self, later: &Self) {
        self.has_fraction |= later.has_fraction;
        self.has_negative |= later.has_negative;
        self.exceeds_i64 |= later.exceeds_i64;
        self.exceeds_u64 |= later.exceeds_u64;
        self.exceeds_f64 |= later.exceeds_f64;
    }

    /// The dtype that holds them all, if one does.
    pub(super) fn dtype(&self) -> Option<DType> {
        if self.has_fraction {
            (!self.exceeds_f64).then_some(DType::F64)
        } else if self.exceeds_i64 {
            (!self.exceeds_u64 && !self.has_negative).then_some(DType::U64)
        } else {
            Some(DType::I64)
        }
    }
}

/// What a column's strings have in common.
#[derive(Clone, Default)]
pub struct Strings {
    count: u64,
    /// How many of them name a file of each kind.
    files: Vec<(Kind, u64)>,
    /// The first that name a file, each after the name of its table. A data URL is `None`.
    pub examples: Vec<Option<(String, String)>>,
    /// Every different one, for a column that is to be labels.
    pub names: Option<BTreeSet<String>>,
}

impl Strings {
    pub(super) fn new(keeps_names: bool) -> Self {
        Self { names: keeps_names.then(BTreeSet::new), ..Self::default() }
    }

    /// Counts a number, which names no file.
    #[inline]
    pub(super) fn add_number(&mut self, text: &str) {
        self.count += 1;
        self.add_name(text);
    }

    pub(super) fn add(&mut self, text: &str, place: Place) {
        self.count += 1;
        let text = text.trim();
        // No extension of media has more than five letters.
        let has_extension = text.bytes().rev().take(6).skip(1).any(|byte| byte == b'.');
        let (kind, is_path) = match parse::data_url(text) {
            Some((kind, _)) => (kind, false),
            None if !has_extension || text.len() > 4096 || text.contains("://") => return,
            None => (kind_of_name(text), true),
        };
        let Some(kind) = kind else { return };
        self.count_files(kind, 1);
        if self.examples.len() < MAX_EXAMPLES {
            self.examples.push(is_path.then(|| (place.file.to_owned(), text.to_owned())));
        }
    }

    fn count_files(&mut self, kind: Kind, more: u64) {
        match self.files.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, count)) => *count += more,
            None => self.files.push((kind, more)),
        }
    }

    #[inline]
    pub(super) fn add_name(&mut self, name: &str) {
        if let Some(names) = self.names.as_mut().filter(|names| !names.contains(name)) {
            names.insert(name.to_owned());
        }
    }

    pub(super) fn merge(&mut self, later: Self) {
        self.count += later.count;
        later.files.into_iter().for_each(|(kind, count)| self.count_files(kind, count));
        self.examples.extend(later.examples);
        self.examples.truncate(MAX_EXAMPLES);
        if let Some(names) = later.names {
            self.names.get_or_insert_default().extend(names);
        }
    }

    /// The kind of the files that most of them name. The others are then errors of their rows.
    pub fn kind_of_files(&self) -> Option<Kind> {
        self.files.iter().find(|(_, count)| 2 * count > self.count).map(|(kind, _)| *kind)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Leaf {
    Bool,
    Number,
    Text,
    Object,
}

/// The type of some JSON values.
#[derive(Default)]
pub(super) struct Guess {
    /// What the first value that is no list was, and in how many lists.
    leaf: Option<(Leaf, usize)>,
    /// Where that value was.
    leaf_place: String,
    /// Where the values stopped being of one type.
    mixed: Option<String>,
    /// For each level of list, the length that all have.
    axes: Vec<Option<usize>>,
    /// Levels of list above the last one whose items differ in shape or are null.
    nesting: usize,
    ragged: Option<String>,
    numbers: Numbers,
    pub(super) strings: Strings,
}

impl Guess {
    pub(super) fn new(keeps_names: bool) -> Self {
        Self { strings: Strings::new(keeps_names), ..Self::default() }
    }

    /// Takes valid JSON.
    pub(super) fn add(&mut self, json: &str, place: Place) {
        self.walk(json, 0, place);
    }

    /// Takes the values that another has seen, which come after its own.
    pub(super) fn merge(&mut self, later: Self) {
        if self.leaf.is_none() {
            self.leaf = later.leaf;
            self.leaf_place = later.leaf_place;
        } else if later.leaf.is_some() && later.leaf != self.leaf {
            self.mixed.get_or_insert(later.leaf_place);
        }
        self.mixed = self.mixed.take().or(later.mixed);
        for (depth, length) in later.axes.into_iter().enumerate() {
            match self.axes.get_mut(depth) {
                Some(axis) => *axis = length.filter(|_| *axis == length),
                None => self.axes.push(length),
            }
        }
        self.nesting = self.nesting.max(later.nesting);
        self.ragged = self.ragged.take().or(later.ragged);
        self.numbers.merge(&later.numbers);
        self.strings.merge(later.strings);
    }

    /// The value's shape, if it has one.
    fn walk(&mut self, json: &str, depth: usize, place: Place) -> Option<Vec<usize>> {
        let leaf = match Json::of(json) {
            Ok(Json::Null) => return None,
            Ok(Json::List(items)) if depth < MAX_DEPTH => {
                let is_first = self.axes.len() == depth;
                if is_first {
                    self.axes.push(None);
                }
                let mut length = 0;
                let items = items.inspect(|_| length += 1);
                let mut shapes = items.map(|item| self.walk(item, depth + 1, place));
                let first = shapes.next().unwrap_or(Some(Vec::new()));
                let shape =
                    shapes.fold(first, |all, next| all.filter(|all| Some(all) == next.as_ref()));
                self.axes[depth] =
                    Some(length).filter(|_| is_first || self.axes[depth] == Some(length));
                if shape.is_none() {
                    self.nesting = self.nesting.max(depth + 1);
                    self.ragged.get_or_insert_with(|| place.to_string());
                }
                return shape.map(|shape| [&[length], &shape[..]].concat());
            }
            Ok(Json::Bool) => Leaf::Bool,
            Ok(Json::Number) => {
                self.numbers.add(json);
                self.strings.add_name(json);
                Leaf::Number
            }
            // These go with numbers and with text alike.
            Ok(Json::Text(text)) if matches!(&*text, "NaN" | "Infinity" | "-Infinity") => {
                self.numbers.add(&text);
                self.strings.add_name(&text);
                return Some(Vec::new());
            }
            Ok(Json::Text(text)) => {
                self.strings.add(&text, place);
                self.strings.add_name(&text);
                Leaf::Text
            }
            _ => Leaf::Object,
        };
        if self.leaf.is_none() {
            self.leaf = Some((leaf, depth));
            self.leaf_place = place.to_string();
        } else if self.leaf != Some((leaf, depth)) {
            self.mixed.get_or_insert_with(|| place.to_string());
        }
        Some(Vec::new())
    }

    /// The column, and why it is looser than one might expect.
    pub(super) fn column(&self, name: &str) -> (Column, Option<String>) {
        let json = |why: Option<String>| (Column::new(name, Kind::Json), why);
        let depth = self.axes.len();
        if let Some(place) = &self.mixed {
            return json(Some(format!(
                "column {name:?} is JSON, since its type changes at {place}"
            )));
        }
        let dtype = match self.leaf {
            Some((_, lists)) if lists != depth => return json(None),
            Some((Leaf::Text, _)) if depth <= MAX_NESTING => {
                return (nested(Column::text(name), depth), None);
            }
            Some((Leaf::Bool, _)) if !self.numbers.has_fraction => Some(DType::Bool),
            Some((Leaf::Number, _)) => self.numbers.dtype(),
            None if self.numbers.has_fraction => Some(DType::F64),
            None if depth == 0 => return (Column::text(name), None),
            _ => return json(None),
        };
        let Some(dtype) = dtype.filter(|_| self.nesting <= MAX_NESTING) else {
            return json(Some(format!(
                "column {name:?} is JSON, since no tensor holds its numbers"
            )));
        };
        // The first axis stays open for the rows of a later import.
        let axes = self.axes[self.nesting..].iter().enumerate();
        let column =
            Column::tensor(name, dtype).with_shape(axes.map(|(at, axis)| axis.filter(|_| at > 0)));
        let why = self.ragged.as_ref().map(|place| {
            format!(
                "column {name:?} is a sequence, since a list is ragged or has a null at {place}"
            )
        });
        (nested(column, self.nesting), why)
    }
}
