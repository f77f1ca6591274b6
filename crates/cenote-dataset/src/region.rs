//! Reading part of a sample.

use std::ops::Range;

use bytes::Bytes;
use cenote_format::{
    Codec, Context, Error, Form, Kind, Media, Result, Tensor, Value, region_shape,
};
use cenote_media::VideoIndex;

use crate::{Cell, chunk::Chunk, storage::blocking};

impl Cell {
    /// The decoded part in these ranges of its leading axes; with no ranges, all of it.
    ///
    /// Of a tiled array only the tiles that it touches are read, and of another array the blocks
    /// that hold the first range. Of a video, the index and the bytes of those frames are read, and
    /// of a long WAV file the header and those samples. Of a JPEG or of other audio, the file is
    /// read and little more than the region is decoded.
    pub async fn read_region(&self, region: &[Range<usize>]) -> Result<Tensor> {
        let form = self.form().ok_or_else(|| Error::invalid("a null cell has no region"))?;
        if let Some((chunk, row)) = self.row().filter(|(chunk, _)| chunk.column.nesting() == 0)
            && let Some(first) = region.first()
        {
            let name = chunk.column.name();
            let shape = region_shape(&form.shape, region).in_column(name)?;
            if shape.contains(&0) {
                return Tensor::new(form.dtype, shape, Vec::new());
            }
            if let Some(tiles) = chunk.index.tiles() {
                let elements = chunk.storage.tiled_region(tiles, region).await.in_column(name)?;
                return Tensor::new(form.dtype, shape, elements);
            }
            let part = match form.codec {
                Codec::Raw => Some(slab(chunk, row, form, first).await?),
                Codec::Wav => crate::parts::excerpt(chunk, row, form, first).await?,
                _ => match self.read_frames(first.clone()).await? {
                    Some((index, parts)) => {
                        let frames = first.clone();
                        let decode = move || cenote_media::decode_frames(&index, frames, &parts);
                        Some(blocking(decode).await?)
                    }
                    None => None,
                },
            };
            if let Some(part) = part {
                let mut rest = region.to_vec();
                rest[0] = 0..first.len();
                return part.slice(&rest);
            }
        }
        match self.read().await? {
            Value::Tensor(tensor) => tensor.slice(region),
            Value::Media(media) => {
                let kind = self.row().map_or_else(|| kind_of(&media), |row| row.0.column.kind());
                let region = region.to_vec();
                let decode = move || cenote_media::decode_slice(kind, &media, &region);
                // An image takes milliseconds, and anything else may take seconds.
                match kind {
                    Kind::Image | Kind::Mask => decode(),
                    _ => blocking(decode).await,
                }
            }
            _ => Err(Error::invalid("only an array or encoded media has regions")),
        }
    }

    /// A range, which must be in bounds, of the bytes of an encoded file. Little else is read.
    #[doc(hidden)]
    pub async fn read_bytes(&self, range: Range<u64>) -> Result<Bytes> {
        let is_file = self.form().is_some_and(|form| form.codec != Codec::Raw);
        if !is_file || range.start > range.end || range.end > self.size() {
            return Err(Error::invalid(format!("{self:?} is no file with the bytes {range:?}")));
        }
        match (self.row(), self.in_memory()) {
            (Some((chunk, row)), _) => {
                Ok(chunk.parts(row, &[range]).await?.pop().unwrap_or_default())
            }
            (_, value) => {
                let range = range.start as usize..range.end as usize;
                Ok(value.as_media().map(|media| media.bytes().slice(range)).unwrap_or_default())
            }
        }
    }

    /// What [`cenote_media::decode_frames`] needs for these frames, if it is a stored video that
    /// has an index.
    #[doc(hidden)]
    pub async fn read_frames(
        &self,
        frames: Range<usize>,
    ) -> Result<Option<(VideoIndex, Vec<Bytes>)>> {
        let is_video =
            |chunk: &Chunk| chunk.column.kind() == Kind::Video && chunk.column.nesting() == 0;
        let Some((chunk, row)) = self.row().filter(|(chunk, _)| is_video(chunk)) else {
            return Ok(None);
        };
        let Some(index) = chunk.frame_index(row).await? else { return Ok(None) };
        let index = VideoIndex::from_bytes(&index).map_err(|error| chunk.blame(error))?;
        let misfit = || chunk.blame(Error::corrupt("a video's index does not fit its file"));
        let fits = self.form() == Some(&index.form());
        let ranges = fits.then(|| index.ranges(frames)).ok_or_else(misfit)??;
        if ranges.iter().any(|range| range.end > chunk.index.size(row)) {
            return Err(misfit());
        }
        Ok(Some((index, chunk.parts(row, &ranges).await?)))
    }
}

/// A range, which is not empty, of the first axis of an array that is not tiled.
async fn slab(chunk: &Chunk, row: u32, form: &Form, range: &Range<usize>) -> Result<Tensor> {
    let stride = chunk.index.size(row) / form.shape[0] as u64;
    let bytes = range.start as u64 * stride..range.end as u64 * stride;
    let mut data = chunk.parts(row, &[bytes]).await?.pop().unwrap_or_default();
    if let Some(classes) = chunk.classes(data.len() / 4) {
        let mut labels = data.to_vec();
        classes.apply(&mut labels).map_err(|error| chunk.blame(error))?;
        data = labels.into();
    }
    let mut shape = form.shape.clone();
    shape[0] = range.len();
    Tensor::new(form.dtype, shape, data)
}

/// The kind that decodes a file that is in no column.
fn kind_of(media: &Media) -> Kind {
    let image = if media.form().shape.len() == 2 { Kind::Mask } else { Kind::Image };
    let kinds = [image, Kind::Video, Kind::Audio, Kind::Volume, Kind::PointCloud];
    kinds.into_iter().find(|kind| kind.codecs().contains(&media.form().codec)).unwrap_or(image)
}
