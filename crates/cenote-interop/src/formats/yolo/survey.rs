//! The first pass over the label files, which decides the columns.

use std::collections::BTreeSet;

use cenote_format::{Error, Result};

use super::{
    endings::{Endings, Extras},
    labels::Line,
};

/// What all the label files have.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) classes: usize,
    pub(super) has_confidences: bool,
    most_objects: usize,
    lines: u64,
    /// Lines that read well as keypoints, though none are declared.
    poses: u64,
    /// How many numbers lines have after their class.
    lengths: BTreeSet<usize>,
    endings: Endings,
}

impl Survey {
    pub(super) fn add(&mut self, file: &str, lines: &[Line]) {
        self.most_objects = self.most_objects.max(lines.len());
        for line in lines {
            self.classes = self.classes.max(line.class + 1);
            self.has_confidences |= line.has_confidences();
            self.lines += 1;
            self.poses += u64::from(line.is_like_pose());
            self.lengths.insert(line.numbers.len());
            if let Some(ending) = line.ending() {
                self.endings.add(ending, file, line.number);
            }
        }
    }

    /// What follows the shapes.
    pub(super) fn extras(&self) -> Result<Extras> {
        if self.lengths.len() == 1 && 2 * self.poses > self.lines {
            return Err(Error::invalid(
                "its lines look like keypoints, which need kpt_shape in data.yaml; if they are \
                 polygons, say what follows them there, as in extra_columns: [] or [score]",
            ));
        }
        self.endings.extras()
    }

    /// Whether any line is longer than a box with its extras.
    pub(super) fn has_long_lines(&self, extras: Extras) -> bool {
        self.lengths.last() > Some(if extras == Extras::Both { &6 } else { &5 })
    }

    /// About the most polygons that a label file of this size has.
    pub(super) fn polygons_in(&self, bytes: u64) -> u64 {
        const SHORT_LINE: u64 = 64;
        bytes.div_ceil(SHORT_LINE).min(self.most_objects as u64)
    }
}
