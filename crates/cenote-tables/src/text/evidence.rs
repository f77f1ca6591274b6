//! What the cells of one column have in common.

use cenote_format::{Column, DType, Error, Kind, Result, Setting};

use super::{
    dates::{Dates, Order},
    guess::{Finding, Guess, Numbers, Place, Strings},
    number::{Mark, Plain, is_float_word, is_missing, normalise},
    parse::{self, Time},
};
use crate::names::shown;

/// A cell, and where it is.
type Example = Option<(String, String)>;

/// The cells as numbers under one decimal mark.
#[derive(Default)]
struct Reading {
    numbers: Numbers,
    /// The first cell that is no number under it.
    misfit: Example,
    /// Whether a cell is a number under this mark alone.
    is_proven: bool,
    /// The first cell that has this mark, and is another number under the other.
    ambiguous: Example,
}

impl Reading {
    fn merge(&mut self, later: Self) {
        self.numbers.merge(&later.numbers);
        self.misfit = self.misfit.take().or(later.misfit);
        self.is_proven |= later.is_proven;
        self.ambiguous = self.ambiguous.take().or(later.ambiguous);
    }
}

/// Each block of a file gathers its own, and they are merged in order.
#[derive(Default)]
pub(super) struct Evidence {
    /// Cells that are not empty and have no word for a missing value.
    count: u64,
    numbers: u64,
    words: u64,
    booleans: u64,
    times: u64,
    clocks: u64,
    /// Those that are not spelt as ISO 8601 does.
    dates: Dates,
    json_values: u64,
    has_missing: bool,
    /// Whether a number, a time or a list has no quotes.
    pub(super) has_bare_values: bool,
    point: Reading,
    comma: Reading,
    json: Guess,
    strings: Strings,
}

/// Whether a cell of CSV looks like a number, a boolean, a time or JSON.
#[inline]
pub fn may_have_type(cell: &str) -> bool {
    let cell = cell.trim_ascii_start();
    match cell.as_bytes().first() {
        Some(b'[' | b'{') => true,
        Some(b'0'..=b'9' | b'+' | b'-' | b'.' | b',') => {
            cell.bytes().all(|byte| !byte.is_ascii_alphabetic() || b"eETZUC".contains(&byte))
        }
        _ => cell.len() <= 6 && parse::boolean(cell.trim_ascii_end()).is_some(),
    }
}

fn note(example: &mut Example, text: &str, place: Place) {
    example.get_or_insert_with(|| {
        (text[..text.floor_char_boundary(100)].to_owned(), place.to_string())
    });
}

impl Evidence {
    pub(super) fn new(keeps_names: bool) -> Self {
        Self {
            json: Guess::new(keeps_names),
            strings: Strings::new(keeps_names),
            ..Self::default()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0 && !self.has_missing
    }

    /// Takes a value of JSON Lines.
    pub(super) fn add_json(&mut self, json: &str, place: Place) {
        if json != "null" {
            self.count += 1;
            self.json_values += 1;
            self.json.add(json, place);
        }
    }

    /// Takes a cell of CSV.
    #[inline]
    pub(super) fn add(&mut self, cell: &str, place: Place) {
        match Plain::of(cell) {
            Some(Plain::Whole) => {
                self.point.numbers.add_plain(cell, Plain::Whole);
                self.comma.numbers.add_plain(cell, Plain::Whole);
            }
            // What such a cell would mean under a decimal comma no longer matters.
            Some(plain) if self.point.is_proven => self.point.numbers.add_plain(cell, plain),
            _ => return self.add_any(cell, place),
        }
        self.count += 1;
        self.numbers += 1;
        self.strings.add_number(cell);
    }

    fn add_any(&mut self, cell: &str, place: Place) {
        let text = cell.trim();
        if text.is_empty() {
            return;
        }
        self.strings.add_name(cell);
        if is_missing(text) {
            self.has_missing = true;
            return;
        }
        self.count += 1;
        if is_float_word(text) {
            self.words += 1;
            self.point.numbers.add(text);
            self.comma.numbers.add(text);
            return;
        }
        let (point, comma) = (normalise(text, Mark::Point), normalise(text, Mark::Comma));
        for (reading, mark, number, other) in
            [(&mut self.point, '.', &point, &comma), (&mut self.comma, ',', &comma, &point)]
        {
            let Some(number) = number else {
                note(&mut reading.misfit, text, place);
                continue;
            };
            reading.numbers.add(number);
            match other {
                // Points alone prove no decimal comma: 192.168.100.200 is an address.
                None => reading.is_proven |= mark == '.' || text.contains(mark),
                Some(_) if text.contains(mark) => note(&mut reading.ambiguous, text, place),
                Some(_) => {}
            }
        }
        if point.is_some() || comma.is_some() {
            self.numbers += 1;
        } else if parse::boolean(text).is_some() {
            self.booleans += 1;
        } else if let Some(time) = Time::parse(text) {
            self.times += 1;
            self.clocks += u64::from(time.has_clock);
        } else if text.starts_with(['[', '{'])
            && let Ok(json) = parse::checked(text)
        {
            self.json_values += 1;
            self.json.add(json, place);
            return;
        } else if self.times + self.dates.count + 1 == self.count {
            self.dates.add(text, place);
        }
        self.strings.add(text, place);
    }

    /// Takes the cells that another has seen, which come after its own.
    pub(super) fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.numbers += later.numbers;
        self.words += later.words;
        self.booleans += later.booleans;
        self.times += later.times;
        self.clocks += later.clocks;
        self.dates.merge(later.dates);
        self.json_values += later.json_values;
        self.has_missing |= later.has_missing;
        self.has_bare_values |= later.has_bare_values;
        self.point.merge(later.point);
        self.comma.merge(later.comma);
        self.json.merge(later.json);
        self.strings.merge(later.strings);
    }

    /// Whether each cell is a number under one mark or the other.
    pub(super) fn is_numbers(&self) -> bool {
        self.numbers > 0 && self.numbers + self.words == self.count
    }

    /// If all cells are dates, and some must be spelt anew: their order, or why they show none.
    pub(super) fn date_order(&self) -> Option<Result<Order, String>> {
        let are_dates = self.dates.count > 0 && self.dates.count + self.times == self.count;
        are_dates.then(|| self.dates.order())
    }

    /// Takes its dates for text like any other.
    pub(super) fn forget_dates(&mut self) {
        self.dates = Dates::default();
    }

    /// Whether some cell is a number only with a point, and only with a comma.
    pub(super) fn proofs(&self) -> (bool, bool) {
        (self.point.is_proven, self.comma.is_proven)
    }

    /// The decimal mark, from its own cells or else from the `proofs` of all columns.
    pub(super) fn mark(&self, name: &str, proofs: (bool, bool), delimiter: u8) -> Result<Mark> {
        let doubt = match (self.proofs(), proofs) {
            ((true, _), _) | (_, (true, false)) => return Ok(Mark::Point),
            // Between commas, "1,2" beside 1.5 is rather a list than a number.
            ((_, true), (true, _)) if delimiter == b',' => return Ok(Mark::Point),
            ((_, true), _) => return Ok(Mark::Comma),
            (_, (false, true)) if delimiter != b',' || self.point.ambiguous.is_none() => {
                return Ok(Mark::Comma);
            }
            (_, (_, has_commas)) => {
                let may_group = has_commas || delimiter == b';';
                self.comma.ambiguous.as_ref().or(self
                    .point
                    .ambiguous
                    .as_ref()
                    .filter(|_| may_group))
            }
        };
        let Some((text, place)) = doubt else { return Ok(Mark::Point) };
        let decimal = |mark| Setting::new("decimal").set_to(mark);
        Err(Error::invalid(format!("{} could have a fraction or thousands; give ", shown(text)))
            .and_setting(decimal('.'))
            .and_text(" or ")
            .and_setting(decimal(','))
            .in_column(name)
            .within(place))
    }

    pub(super) fn finding(&self, name: &str, mark: Mark) -> Finding {
        let reading = if mark == Mark::Point { &self.point } else { &self.comma };
        let all = |count: u64| count > 0 && count == self.count;
        let text = |why: String| {
            (Column::text(name), Some(format!("column {name:?} is text, since {why}")))
        };
        let (column, remark) = match (&reading.misfit, reading.numbers.dtype()) {
            _ if all(self.booleans) => (Column::scalar(name, DType::Bool), None),
            _ if all(self.times) && self.clocks > 0 => (Column::new(name, Kind::Timestamp), None),
            _ if let Some(order) = self.date_order() => match order {
                Ok(_) if self.dates.has_clock || self.clocks > 0 => {
                    (Column::new(name, Kind::Timestamp), None)
                }
                Ok(_) => (Column::text(name), None),
                Err(why) => text(why),
            },
            _ if all(self.json_values) => {
                let (column, remark) = self.json.column(name);
                return Finding { column, remark, strings: self.json.strings.clone() };
            }
            _ if self.numbers == 0 => (Column::text(name), None),
            (None, Some(dtype)) => (Column::scalar(name, dtype), None),
            (None, None) => text("no dtype holds all its digits".to_owned()),
            (Some((cell, place)), _)
                if 2 * self.numbers >= self.count
                    && !cell.bytes().all(|byte| byte.is_ascii_digit()) =>
            {
                text(format!("{} is no number ({place})", shown(cell)))
            }
            _ => (Column::text(name), None),
        };
        Finding { column, remark, strings: self.strings.clone() }
    }
}
