//! Reading part of a sample.

use std::ops::Range;

use cenote_format::{Codec, Error, Kind, Media, Result, Tensor, Value, region_shape};
use cenote_media::Rect;

use crate::Cell;

impl Cell {
    /// The decoded part in these ranges of its leading axes; with no ranges, all of it.
    ///
    /// Of an array, only the blocks that hold the first range are read. Of a JPEG, only the region
    /// is decoded.
    pub async fn read_region(&self, region: &[Range<usize>]) -> Result<Tensor> {
        let form = self.form().ok_or_else(|| Error::invalid("a null cell has no region"))?;
        if let Some(((chunk, payload), first)) = self.payload().zip(region.first())
            && form.codec == Codec::Raw
            && chunk.column.nesting() == 0
        {
            region_shape(&form.shape, region)?;
            let stride = (payload.end - payload.start) / form.shape[0].max(1) as u64;
            let slab = payload.start + first.start as u64 * stride
                ..payload.start + first.end as u64 * stride;
            let data = chunk.renumber(chunk.read(&[slab]).await?.pop().unwrap_or_default())?;
            let slab = Tensor::new(form.dtype, region_shape(&form.shape, &region[..1])?, data)?;
            return slab.slice(&after_cutting(region, 1));
        }
        match self.read().await? {
            Value::Tensor(tensor) => tensor.slice(region),
            Value::Media(media) => {
                let kind = self.payload().map(|(chunk, _)| chunk.column.kind());
                decode_part(kind.unwrap_or_else(|| kind_of(&media)), &media, region)
            }
            _ => Err(Error::invalid("only an array or encoded media has regions")),
        }
    }
}

/// The kind that decodes a file that is in no column.
fn kind_of(media: &Media) -> Kind {
    let image = if media.form().shape.len() == 2 { Kind::Mask } else { Kind::Image };
    let kinds = [image, Kind::Video, Kind::Audio, Kind::Volume, Kind::PointCloud];
    kinds.into_iter().find(|kind| kind.codecs().contains(&media.form().codec)).unwrap_or(image)
}

fn decode_part(kind: Kind, media: &Media, region: &[Range<usize>]) -> Result<Tensor> {
    let shape = region_shape(&media.form().shape, region)?;
    if shape.contains(&0) {
        return Tensor::new(media.form().dtype, shape, Vec::new());
    }
    match (kind, &shape[..]) {
        (Kind::Image | Kind::Mask, &[height, width, ..]) => {
            let start = |axis: usize| region.get(axis).map_or(0, |range| range.start);
            let rect = Rect { top: start(0), left: start(1), height, width };
            cenote_media::decode_region(kind, media, rect)?.slice(&after_cutting(region, 2))
        }
        _ => cenote_media::decode(kind, media)?.slice(region),
    }
}

/// What is left to do of a region once its first `axes` have been cut.
fn after_cutting(region: &[Range<usize>], axes: usize) -> Vec<Range<usize>> {
    let rest = |(axis, range): (usize, &Range<usize>)| {
        if axis < axes { 0..range.len() } else { range.clone() }
    };
    region.iter().enumerate().map(rest).collect()
}
