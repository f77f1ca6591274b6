//! What is to become of one column: the caller's wishes, checked against its kind.

use std::sync::Arc;

use cenote_format::{Column, Content, DType, Error, Kind, Result, RowId, Setting};
use cenote_media::{Decoding, Levels};

use crate::{
    Collate, Transform,
    collate::Collation,
    transform::{
        Operation,
        chain::Chain,
        coordinates::Coordinates,
        execute::{Format, Role},
        finish::Finish,
        sequence::{Late, arrange},
        timing::{Time, Timing},
    },
};

/// What a column of encoded files is delivered as. It parses from `rgb`, `native` and `skip`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decode {
    /// 8-bit RGB, which is the default for images.
    Rgb,
    /// The file's own channels and dtype, which is the default for kinds but images and video.
    Native,
    /// The files themselves, in a list, which is the default for video with no transforms.
    Skip,
}

impl std::str::FromStr for Decode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "rgb" => Ok(Self::Rgb),
            "native" => Ok(Self::Native),
            "skip" => Ok(Self::Skip),
            _ => Err(Error::invalid(format!("{name:?} is not rgb, native or skip"))),
        }
    }
}

/// What the caller asked for one column.
#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub(crate) transforms: Vec<Transform>,
    pub(crate) collation: Option<Collation>,
    pub(crate) decode: Option<Decode>,
    /// The values that are black and white.
    pub(crate) pixel_range: Option<[f64; 2]>,
    /// The image that it moves with, or that it moves with none.
    pub(crate) follow: Option<Option<String>>,
    /// Columns with different numbers draw independently.
    pub(crate) stream: u64,
}

/// How a column's chain applies to its samples.
#[derive(Clone, Debug)]
pub(crate) enum Motion {
    None,
    /// With the axis that is the height.
    Pixels(usize, Role),
    Coordinates(Coordinates),
}

impl Motion {
    /// How the column moves, if it does.
    pub(crate) fn of(column: &Column) -> Self {
        match column.kind() {
            Kind::Image => Self::Pixels(0, Role::Picture),
            Kind::Video => Self::Pixels(1, Role::Picture),
            Kind::Mask => Self::Pixels(0, Role::Classes),
            Kind::InstanceMasks => Self::Pixels(1, Role::Instances),
            _ => Coordinates::of(column).map_or(Self::None, Self::Coordinates),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ColumnConfig {
    pub(crate) name: Arc<str>,
    pub(crate) column: Column,
    pub(crate) decode: Decode,
    pub(crate) has_pixel_range: bool,
    pub(crate) timing: Timing,
    /// Its own, or its leader's.
    pub(crate) chain: Chain,
    /// Which of a row's independent streams it draws from.
    pub(crate) stream: u64,
    pub(crate) motion: Motion,
    /// The place among the loader's columns of the image that it moves with.
    pub(crate) leader: Option<usize>,
    pub(crate) finish: Vec<Late>,
    pub(crate) collation: Collation,
    /// Whether a query computes its cells from stored ones.
    pub(crate) is_computed: bool,
}

impl ColumnConfig {
    pub(crate) fn new(
        column: &Column,
        request: &Request,
        strict: bool,
        mut decoding: Decoding,
    ) -> Result<Self> {
        let (kind, transforms) = (column.kind(), &request.transforms[..]);
        let decode = request.decode.unwrap_or(match kind {
            Kind::Image => Decode::Rgb,
            // A batch of whole videos would seldom fit in memory.
            Kind::Video if transforms.first().is_none_or(is_closure) => Decode::Skip,
            _ => Decode::Native,
        });
        let refuse =
            |fault: &str| Err(Error::invalid(format!("it is {}, {fault}", column.type_name())));
        if decode == Decode::Rgb && kind != Kind::Image {
            return refuse("and only images can be made RGB");
        } else if decode == Decode::Skip && kind.content() != Content::Media {
            return refuse("which is never encoded");
        }
        if let Some([black, white]) = request.pixel_range {
            let misused = |fault: String| {
                Error::invalid("").and_setting(Setting::new("pixel_range")).and_text(fault)
            };
            if decode != Decode::Rgb {
                return Err(misused(" applies only to images that are made RGB".into()));
            } else if !(white - black).is_normal() {
                return Err(misused(format!(
                    " needs two finite values that differ, not {black} and {white}"
                )));
            }
            decoding.levels = Levels::Between(black, white);
        }
        let decodes_to_arrays =
            matches!(kind.content(), Content::Array | Content::Media) && decode != Decode::Skip;
        for (place, transform) in transforms.iter().enumerate() {
            transform.check()?;
            let is_mapped = transforms[..=place].iter().any(is_closure);
            if let Some(step) = transform.find(&|step| misfit(step, column).is_some()) {
                let wanted = misfit(step, column).unwrap_or_default();
                return refuse(&format!("and {step} applies to {wanted}"));
            } else if (kind, decode) == (Kind::Image, Decode::Native)
                && transform.recolours()
                && !is_mapped
            {
                return refuse(&format!("and {transform} applies to images that are made RGB"));
            } else if !decodes_to_arrays && !is_mapped {
                return refuse(&format!(
                    "and {transform} applies to samples that are decoded to arrays"
                ));
            }
        }

        let (chain, finish) = arrange(transforms, decoding)?;
        let timing = Timing::new(transforms)?;
        let holds_arrays = decodes_to_arrays && column.nesting() == 0;
        // These differ in length by nature. A batch in which they happen to agree is a list too,
        // so that the caller meets one type.
        let is_ragged = column.shape().is_some_and(|shape| shape.contains(&None))
            && !matches!(
                kind,
                Kind::Tensor | Kind::Embedding | Kind::Image | Kind::Mask | Kind::Volume
            );
        let collation = match &request.collation {
            None if !holds_arrays || (is_ragged && !timing.fixes_length()) => Collate::List.into(),
            None if strict || kind == Kind::Image || timing.fixes_length() => Collate::Stack.into(),
            None => Collation::StackOrList,
            Some(chosen) if transforms.iter().any(is_closure) => chosen.clone(),
            Some(Collation::As(Collate::Stack)) if !holds_arrays => {
                return refuse("which cannot be stacked");
            }
            Some(Collation::As(Collate::Pad(_))) if column.nesting() > 0 => {
                return refuse("which cannot be padded");
            }
            Some(chosen) => chosen.clone(),
        };
        let config = Self {
            name: column.name().into(),
            column: column.clone(),
            decode,
            has_pixel_range: request.pixel_range.is_some(),
            timing,
            motion: if chain.is_empty() { Motion::None } else { Motion::of(column) },
            chain,
            stream: request.stream,
            leader: None,
            finish,
            collation,
            is_computed: false,
        };
        config.check_pixels().map(|()| config)
    }

    /// Refuses a fill or a value that its pixels cannot hold, as far as their form is known.
    pub(crate) fn check_pixels(&self) -> Result<()> {
        let kind = self.column.kind();
        let mut format = match (kind, self.column.dtype()) {
            (Kind::Mask, Some(dtype)) => Format { role: Role::Classes, dtype, channels: 1 },
            (Kind::Image, _) if self.decode == Decode::Rgb => Format::RGB,
            (Kind::Video, None | Some(DType::U8)) => Format::RGB,
            _ => return Ok(()),
        };
        self.chain.check(format)?;
        for step in self.finish.iter().take_while(|step| !step.is_closure()) {
            match step {
                Late::Finish(step) => format.dtype = step.layout(kind, format.layout()).dtype,
                Late::Pixels(chain) => chain.check(format)?,
            }
        }
        Ok(())
    }

    /// Names a cell in an error, which may name the column already.
    pub(crate) fn blame(&self, id: RowId, error: Error) -> Error {
        let is_named = error.column() == Some(&self.name);
        let error = if is_named { error } else { error.in_column(&self.name) };
        error.within(format!("row {id}"))
    }

    /// Whether its samples' shapes are known only once they have been made.
    pub(crate) fn has_closure(&self) -> bool {
        self.finish.iter().any(Late::is_closure)
    }

    /// Whether it has transforms, or moves with an image that has.
    pub(crate) fn has_transforms(&self) -> bool {
        !self.chain.is_empty()
            || self.has_pixel_range
            || !self.finish.is_empty()
            || self.timing.clips()
            || self.timing.changes_audio()
    }

    pub(crate) fn has_channels_first(&self) -> bool {
        self.finish.iter().any(Late::is_channels_first)
    }
}

fn is_closure(transform: &Transform) -> bool {
    matches!(transform.operation, Operation::Finish(Finish::Map(_)))
}

/// What a transform is for, unless this column is such.
fn misfit(transform: &Transform, column: &Column) -> Option<&'static str> {
    let (kind, is_single) = (column.kind(), column.nesting() == 0);
    let (fits, wanted) = match transform.operation {
        Operation::Time(Time::Clip { .. }) => (kind == Kind::Video && is_single, "single videos"),
        Operation::Time(_) => (kind == Kind::Audio, "audio"),
        Operation::Move(_) | Operation::Policy(_) if kind == Kind::Mask => (
            !transform.fills_only_pictures(),
            "images and video, as a mask is padded with its mask-fill; give that too",
        ),
        Operation::Tint(_) | Operation::Erase(_) => {
            (matches!(kind, Kind::Image | Kind::Video), "images and video")
        }
        Operation::Move(_) | Operation::Policy(_) => (
            matches!(Motion::of(column), Motion::Pixels(..)),
            "images, video and masks; boxes, polygons and points move with their image",
        ),
        Operation::Finish(Finish::ToFloat | Finish::ChannelsFirst) => {
            (matches!(kind, Kind::Image | Kind::Video | Kind::Audio), "images, video and audio")
        }
        Operation::Finish(_) | Operation::Choice { .. } => return None,
    };
    (!fits).then_some(wanted)
}
