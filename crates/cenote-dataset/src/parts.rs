//! Which parts of a sample can be read without what lies between them.

use std::ops::Range;

use cenote_format::{Codec, Form, Kind, Result, Tensor};
use cenote_media::{VideoIndex, WavLayout};

use crate::{Cell, chunk::Chunk};

/// The largest block. A shorter gap in an array may save no read.
const GAP_BYTES: u64 = 256 << 10;
/// Starting the decoder costs about as much as this many frames.
const GAP_FRAMES: usize = 16;
/// A smaller WAV file is read whole, for its header and its samples would each cost a block.
const WAV_BYTES: u64 = 1 << 20;
/// The samples of a WAV file are looked for this far in.
const WAV_HEADER: u64 = 16 << 10;

impl Cell {
    /// Ranges of an axis that hold these ascending indexes, and that cost less to read one by one,
    /// with [`read_region`](Self::read_region), than as one: no two share a tile or a key frame.
    #[doc(hidden)]
    pub async fn stretches(&self, axis: usize, picks: &[usize]) -> Result<Vec<Range<usize>>> {
        let stored = self.row().filter(|(chunk, _)| chunk.column.nesting() == 0).zip(self.form());
        let Some(((chunk, row), form)) = stored.filter(|(_, form)| axis < form.shape.len()) else {
            return Ok(joined(picks, |_, _| false));
        };
        if let Some((form, map)) = chunk.index.tiles() {
            let tile = map.grid(form).bounds(0)[axis].len();
            return Ok(joined(picks, |last, next| next / tile > last / tile + 1));
        }
        if axis == 0 && form.codec == Codec::Raw {
            let stride = self.size() / form.shape[0].max(1) as u64;
            return Ok(joined(picks, |last, next| (next - last - 1) as u64 * stride >= GAP_BYTES));
        }
        let index = match (axis, chunk.column.kind()) {
            (0, Kind::Video) => chunk.frame_index(row).await?,
            _ => None,
        };
        let index = index.map(|index| VideoIndex::from_bytes(&index)).transpose();
        let index = index.map_err(|error| chunk.blame(error))?;
        let bytes = |frame: usize| {
            let ranges = index.as_ref()?.ranges(frame..frame + 1).ok()?;
            Some(ranges.first()?.start..ranges.last()?.end)
        };
        Ok(joined(picks, |last, next| {
            next - last >= GAP_FRAMES
                && bytes(last).zip(bytes(next)).is_some_and(|(last, next)| last.end <= next.start)
        }))
    }
}

fn joined(picks: &[usize], are_apart: impl Fn(usize, usize) -> bool) -> Vec<Range<usize>> {
    let groups = picks.chunk_by(|&last, &next| next <= last + 1 || !are_apart(last, next));
    groups.map(|group| group[0]..group[group.len() - 1] + 1).collect()
}

/// Some samples of a long WAV file, if they are stored plain.
pub(crate) async fn excerpt(
    chunk: &Chunk,
    row: u32,
    form: &Form,
    samples: &Range<usize>,
) -> Result<Option<Tensor>> {
    let size = chunk.index.size(row);
    if size <= WAV_BYTES {
        return Ok(None);
    }
    let part = async |bytes| Ok(chunk.parts(row, &[bytes]).await?.pop().unwrap_or_default());
    let header: Result<_> = part(0..WAV_HEADER).await;
    let Some(layout) = WavLayout::new(&header?) else { return Ok(None) };
    let bytes = layout.range(samples.clone());
    if bytes.end > size {
        return Ok(None);
    }
    let samples = layout.decode(&part(bytes).await?)?;
    let fits = samples.dtype() == form.dtype && samples.shape().get(1) == form.shape.get(1);
    Ok(fits.then_some(samples))
}
