//! Whether lines end in a score, a track id or both, which one line alone often cannot tell.

use std::collections::BTreeMap;

use cenote_format::{Error, Result};

/// What follows the shape of a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Extras {
    #[default]
    None,
    Score,
    TrackId,
    /// A line may still have only the score, as for an object that the tracker has not taken up.
    Both,
}

/// What a line's last numbers can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ending {
    Point,
    Score,
    /// A score after a polygon, or half of a point.
    PolygonScore,
    TrackId,
    Both,
    /// One number too many, which is 0 or 1.
    ScoreOrTrackId,
    /// A fraction and 1, after what makes a good shape without them.
    PointOrBoth,
}

/// The endings that a dataset's lines have, each with the first file and line that has it.
#[derive(Default)]
pub(super) struct Endings(BTreeMap<Ending, (String, usize)>);

impl Endings {
    pub(super) fn add(&mut self, ending: Ending, file: &str, line: usize) {
        if self.0.get(&ending).is_none_or(|(first, _)| file < first.as_str()) {
            self.0.insert(ending, (file.to_owned(), line));
        }
    }

    /// The one reading that fits all lines.
    pub(super) fn extras(&self) -> Result<Extras> {
        const ONE: (&str, &str) = ("a score or a track id", "[score] or [track_id]");
        const TWO: (&str, &str) =
            ("a polygon's point, or in a score and a track id", "[] or [score, track_id]");
        let has = |ending| self.0.contains_key(&ending);
        let unclear = |ending, (readings, settings): (&str, &str)| {
            let (file, line) = &self.0[&ending];
            let cause = format!(
                "it could end in {readings}; say which in data.yaml, with \
                 extra_columns: {settings}"
            );
            Err(Error::invalid(cause).within(format!("line {line}")).within(file))
        };
        let has_scores = has(Ending::Score) || has(Ending::PolygonScore);
        if has(Ending::PolygonScore) && has(Ending::Point) {
            unclear(Ending::PolygonScore, ("a score or half of a point", "[score] or []"))
        } else if has(Ending::Both) && has(Ending::Point) {
            unclear(Ending::Both, TWO)
        } else if has(Ending::TrackId) && (has_scores || has(Ending::Both)) {
            unclear(Ending::TrackId, ONE)
        } else if has(Ending::Both) {
            Ok(Extras::Both)
        } else if has(Ending::PointOrBoth) && !has(Ending::Point) {
            unclear(Ending::PointOrBoth, TWO)
        } else if has(Ending::TrackId) {
            Ok(Extras::TrackId)
        } else if has_scores {
            Ok(Extras::Score)
        } else if has(Ending::ScoreOrTrackId) {
            unclear(Ending::ScoreOrTrackId, ONE)
        } else {
            Ok(Extras::None)
        }
    }
}
