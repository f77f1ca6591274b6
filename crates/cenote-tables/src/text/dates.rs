//! Dates as spreadsheets write them.

use chrono::{Datelike, NaiveDate, NaiveTime};

use super::{guess::Place, parse::Time};
use crate::names::shown;

/// What comes first in a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    Day,
    Month,
}

/// Those that mean the same everywhere.
const CERTAIN: [&str; 6] =
    ["%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];
const MAX_BYTES: usize = 48;

/// A date, with any time of day, as ISO 8601 spells it, if it is spelt in another way.
pub(super) fn to_iso(text: &str, order: Order) -> Option<String> {
    if text.len() > MAX_BYTES {
        return None;
    }
    let ordered = match order {
        Order::Day => ["%d/%m/%Y", "%d-%m-%Y"],
        Order::Month => ["%m/%d/%Y", "%m-%d-%Y"],
    };
    let (date, rest) = ordered.iter().chain(&CERTAIN).find_map(|format| {
        // A year of two digits would be a guess.
        NaiveDate::parse_and_remainder(text, format).ok().filter(|(date, _)| date.year() >= 1000)
    })?;
    if rest.is_empty() {
        return Some(date.to_string());
    }
    let clock = rest.trim_start_matches(',').strip_prefix(' ')?;
    let twelve_hours = ["%I:%M:%S %p", "%I:%M %p"]
        .iter()
        .find_map(|format| NaiveTime::parse_from_str(clock, format).ok());
    let iso = format!("{date} {}", twelve_hours.map_or(clock.to_owned(), |time| time.to_string()));
    Time::parse(&iso).map(|_| iso)
}

/// The cells of a column that are such dates.
#[derive(Default)]
pub(super) struct Dates {
    pub(super) count: u64,
    pub(super) has_clock: bool,
    needs_day_first: bool,
    needs_month_first: bool,
    /// The first that is another date in each order, and its place.
    ambiguous: Option<String>,
}

impl Dates {
    pub(super) fn add(&mut self, text: &str, place: Place) {
        let (day, month) = (to_iso(text, Order::Day), to_iso(text, Order::Month));
        let Some(iso) = day.as_ref().or(month.as_ref()) else { return };
        self.count += 1;
        self.has_clock |= iso.contains(':');
        self.needs_day_first |= month.is_none();
        self.needs_month_first |= day.is_none();
        if day != month {
            self.ambiguous.get_or_insert_with(|| format!("{} ({place})", shown(text)));
        }
    }

    pub(super) fn merge(&mut self, later: Self) {
        self.count += later.count;
        self.has_clock |= later.has_clock;
        self.needs_day_first |= later.needs_day_first;
        self.needs_month_first |= later.needs_month_first;
        self.ambiguous = self.ambiguous.take().or(later.ambiguous);
    }

    /// The order that the dates show, or else why they show none.
    pub(super) fn order(&self) -> Result<Order, String> {
        match (self.needs_day_first, self.needs_month_first, &self.ambiguous) {
            (true, false, _) | (_, _, None) => Ok(Order::Day),
            (false, true, _) => Ok(Order::Month),
            (true, true, _) => Err("some dates have the day first, and some the month".to_owned()),
            (false, false, Some(date)) => Err(format!(
                "{date} could have the day or the month first; write the year first, as in 2024-01-31"
            )),
        }
    }
}
