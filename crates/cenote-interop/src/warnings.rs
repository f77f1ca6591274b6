//! Warnings, with repeats folded into one line.

use std::{collections::HashMap, fmt::Display};

use cenote_format::Setting;

/// Past this many different warnings, nobody reads on.
const MAX_LINES: usize = 100;

/// How a warning names an option: as the command does, unless another interface has its own way.
#[derive(Clone, Copy, Debug)]
pub struct Spelling(pub fn(&Setting) -> String);

impl Default for Spelling {
    fn default() -> Self {
        Self(Setting::to_string)
    }
}

/// Warnings in the order of their first occurrence.
#[derive(Default)]
pub struct Warnings {
    lines: Vec<Line>,
    by_text: HashMap<String, usize>,
    left_out: u64,
}

struct Line {
    text: String,
    first: Option<String>,
    count: u64,
}

impl Warnings {
    /// A warning about the whole job.
    pub fn add(&mut self, text: &str) {
        self.note(text, 1, || None);
    }

    /// A warning about one place. `text` must not name the place, so that repeats fold.
    pub fn add_at(&mut self, text: &str, place: impl Display) {
        self.add_many(text, 1, place);
    }

    /// A warning about so many places, of which this is the first.
    pub(crate) fn add_many(&mut self, text: &str, count: usize, first: impl Display) {
        self.note(text, count as u64, || Some(first.to_string()));
    }

    fn note(&mut self, text: &str, count: u64, first: impl FnOnce() -> Option<String>) {
        if let Some(&line) = self.by_text.get(text) {
            self.lines[line].count += count;
        } else if self.lines.len() < MAX_LINES {
            self.by_text.insert(text.to_owned(), self.lines.len());
            self.lines.push(Line { text: text.to_owned(), first: first(), count });
        } else {
            self.left_out += count;
        }
    }

    /// One line for each text.
    pub fn lines(&self) -> Vec<String> {
        let word = |Line { text, first, count }: &Line| match (first, count) {
            (None, _) => text.clone(),
            (Some(first), 1) => format!("{text} ({first})"),
            (Some(first), _) => format!("{text} ({first}, and {} more)", count - 1),
        };
        let rest = (self.left_out > 0).then(|| format!("and {} more warnings", self.left_out));
        self.lines.iter().map(word).chain(rest).collect()
    }
}
