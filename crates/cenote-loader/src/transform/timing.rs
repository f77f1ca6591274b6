//! Cuts clips from video, and windows from audio at a chosen rate.

use std::ops::Range;

use bytes::Bytes;
use cenote_dataset::Cell;
use cenote_format::{Codec, DType, Error, Form, Kind, Media, Result, Shape, Tensor, Value};
use cenote_media::{Resampling, VideoIndex};
use cenote_order::engine::Random;

use super::{Operation, Transform};
use crate::{allocator::zeroed, layout::Layout};

/// Frames before a clip that may have to be read with it: x264's longest group by default.
const FRAMES_TO_A_KEY: usize = 250;

/// A step along a sample's first axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Time {
    Clip { frames: usize, stride: usize, random: bool },
    Window { samples: usize, random: bool },
    Resample(u32),
    Mono,
}

/// A part of a fixed length.
#[derive(Clone, Copy, Debug)]
struct Cut {
    len: usize,
    stride: usize,
    random: bool,
}

impl Cut {
    fn span(self) -> usize {
        (self.len - 1) * self.stride + 1
    }

    /// What it covers of a sample of this length.
    fn range(self, total: usize, random: &mut Random) -> Range<usize> {
        let spare = total.saturating_sub(self.span());
        let start = if self.random { random.below(spare as u64 + 1) as usize } else { spare / 2 };
        start..total.min(start + self.span())
    }
}

/// What has been read of a video for its clip.
#[derive(Clone)]
pub(crate) enum Clip {
    Frames(Tensor),
    Packets(VideoIndex, Range<usize>, Vec<Bytes>),
    /// It has no stored index.
    File(Media, Range<usize>),
}

impl Clip {
    /// Every frame from its first to its last.
    pub(crate) fn frames(self) -> Result<Tensor> {
        match self {
            Self::Frames(frames) => Ok(frames),
            Self::Packets(index, frames, parts) => {
                cenote_media::decode_frames(&index, frames, &parts)
            }
            Self::File(file, frames) => {
                cenote_media::decode_slice(Kind::Video, &file, std::slice::from_ref(&frames))
            }
        }
    }
}

/// A column's steps in time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Timing {
    clip: Option<Cut>,
    window: Option<Cut>,
    rate: Option<u32>,
    mono: bool,
}

impl Timing {
    /// Takes those transforms that are steps in time.
    pub(crate) fn new(transforms: &[Transform]) -> Result<Self> {
        let mut timing = Self::default();
        for transform in transforms {
            let Operation::Time(step) = transform.operation else { continue };
            let is_second = match step {
                Time::Clip { frames: len, stride, random } => {
                    timing.clip.replace(Cut { len, stride, random }).is_some()
                }
                Time::Window { samples: len, random } => {
                    timing.window.replace(Cut { len, stride: 1, random }).is_some()
                }
                Time::Resample(rate) => timing.rate.replace(rate).is_some(),
                Time::Mono => std::mem::replace(&mut timing.mono, true),
            };
            if is_second {
                return Err(Error::invalid(format!(
                    "{transform} is the second of its sort; keep one"
                )));
            }
        }
        Ok(timing)
    }

    pub(crate) fn clips(&self) -> bool {
        self.clip.is_some()
    }

    pub(crate) fn fixes_length(&self) -> bool {
        self.clips() || self.window.is_some()
    }

    pub(crate) fn resamples(&self) -> bool {
        self.rate.is_some()
    }

    pub(crate) fn changes_audio(&self) -> bool {
        self.window.is_some() || self.resamples() || self.mono
    }

    pub(crate) fn layout(&self, form: &Form) -> Result<Layout> {
        let mut layout = Layout { dtype: form.dtype, shape: form.shape.clone() };
        match (&mut layout.shape[..], self.clip) {
            ([frames, ..], Some(clip)) => *frames = clip.len,
            ([samples, channels], None) if self.changes_audio() => {
                *samples = match self.window {
                    Some(window) => window.len,
                    None if *samples == 0 => 0,
                    None => self.resampling(form)?.map_or(*samples, |own| own.output_len(*samples)),
                };
                *channels = if self.mono { 1 } else { *channels };
                layout.dtype = DType::F32;
            }
            _ => {}
        }
        Ok(layout)
    }

    /// About how many of a cell's bytes are read.
    pub(crate) fn read_bytes(&self, cell: &Cell) -> u64 {
        let (Some(clip), Some(form)) = (self.clip, cell.form()) else { return cell.size() };
        let total = form.shape.first().copied().unwrap_or(0).max(1);
        let before = if form.codec == Codec::Raw { 0 } else { FRAMES_TO_A_KEY };
        (cell.size() as f64 * (clip.span() + before).min(total) as f64 / total as f64) as u64
    }

    /// Reads what a video's clip needs, and decodes nothing. It gives `None` for NULL.
    pub(crate) async fn read_clip(&self, cell: &Cell, mut random: Random) -> Result<Option<Clip>> {
        let (Some(clip), Some(form)) = (self.clip, cell.form()) else { return Ok(None) };
        let frames = clip.range(form.shape.first().copied().unwrap_or(0), &mut random);
        if frames.is_empty() {
            return Err(Error::invalid("the video has no frames to cut a clip from"));
        } else if form.codec == Codec::Raw {
            return Ok(Some(Clip::Frames(cell.read_region(std::slice::from_ref(&frames)).await?)));
        } else if let Some((index, parts)) = cell.read_frames(frames.clone()).await? {
            return Ok(Some(Clip::Packets(index, frames, parts)));
        }
        match cell.read().await? {
            Value::Media(file) => Ok(Some(Clip::File(file, frames))),
            _ => Err(Error::corrupt("the sample is not a video")),
        }
    }

    pub(crate) fn decode_clip(&self, read: Clip) -> Result<Tensor> {
        let span = read.frames()?;
        let (count, mut shape) = (span.shape()[0], Shape::from_slice(span.shape()));
        let Some(clip) = self.clip.filter(|clip| (clip.len, clip.stride) != (count, 1)) else {
            return Ok(span);
        };
        shape[0] = clip.len;
        let bytes = span.data().len() / count;
        let mut out = zeroed(bytes.saturating_mul(clip.len))?;
        for (place, target) in out.chunks_exact_mut(bytes.max(1)).enumerate() {
            let frame = (place * clip.stride).min(count - 1);
            target.copy_from_slice(&span.data()[frame * bytes..][..bytes]);
        }
        Tensor::new(span.dtype(), shape, out)
    }

    /// Decodes the part of a file or an array that is wanted.
    pub(crate) fn audio(&self, sound: &Value, form: &Form, random: &mut Random) -> Result<Tensor> {
        let (&[len, stored], Layout { shape, .. }) = (&form.shape[..], self.layout(form)?) else {
            return Err(Error::corrupt("the sample is not samples × channels"));
        };
        let read = |samples: Range<usize>| {
            let region = std::slice::from_ref(&samples);
            let floats = cenote_media::audio_floats(&match sound {
                Value::Media(file) => cenote_media::decode_slice(Kind::Audio, file, region)?,
                Value::Tensor(array) => array.slice(region)?,
                _ => return Err(Error::corrupt("the sample is not audio")),
            });
            let mean = |channels: &[f32]| channels.iter().sum::<f32>() / stored as f32;
            let mixes = self.mono && stored > 1;
            Ok(if mixes { floats.chunks_exact(stored).map(mean).collect() } else { floats })
        };
        let resampling = if len == 0 { None } else { self.resampling(form)? };
        let total = resampling.map_or(len, |resampling| resampling.output_len(len));
        let wanted = self.window.map_or(0..total, |window| window.range(total, random));
        let mut floats = match resampling {
            Some(resampling) => resampling.run([len, shape[1]], wanted, read)?,
            None => read(wanted)?,
        };
        floats.resize(shape[0] * shape[1], 0.0);
        Tensor::from_vec(shape, floats)
    }

    fn resampling(&self, form: &Form) -> Result<Option<Resampling>> {
        let resampling = |rate| match form.rate {
            Some(own) => Resampling::new(own, rate),
            None => Err(Error::invalid(
                "an array has no sample rate to resample from; store it as a WAV file, or leave \
                 out resample",
            )),
        };
        self.rate.map(resampling).transpose()
    }
}
