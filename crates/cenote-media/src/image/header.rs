//! What every codec's header says, and the form that follows from it.

use cenote_format::{Codec, DType, Error, Form, Result};

use super::{Rect, geometry::Turn, jpeg::Layout};

/// An image as it is stored, before its palette and its orientation.
pub(super) struct Header {
    pub(super) codec: Codec,
    pub(super) height: usize,
    pub(super) width: usize,
    /// Samples in a pixel, as the codec's module gives them: 1 for a palette, 3 for CMYK.
    pub(super) channels: usize,
    pub(super) dtype: DType,
    /// From 2 to 8, or 0 for none.
    pub(super) orientation: u8,
    pub(super) palette: Option<Palette>,
    pub(super) jpeg: Layout,
}

impl Header {
    /// An upright 8-bit image with no palette.
    pub(super) fn new(codec: Codec, height: usize, width: usize, channels: usize) -> Self {
        let (dtype, jpeg) = (DType::U8, Layout::default());
        Self { codec, height, width, channels, dtype, orientation: 0, palette: None, jpeg }
    }

    pub(super) fn rect(&self) -> Rect {
        Rect::whole(self.height, self.width)
    }

    pub(super) fn sample_bytes(&self) -> usize {
        self.height * self.width * self.channels * self.dtype.size()
    }

    pub(super) fn form(&self, mask: bool, orientation: u8) -> Result<Form> {
        let Self { codec, dtype, channels, .. } = *self;
        let (height, width) = Turn::of(orientation).sides(self.height, self.width);
        let mut form = match &self.palette {
            _ if mask && (channels != 1 || dtype.is_float()) => {
                return Err(Error::invalid(format!(
                    "a mask has one whole number in each pixel, but this {codec} file has \
                     {channels} × {dtype}; save it as grey or with a palette, or keep it as an image"
                )));
            }
            _ if mask => Form::new(codec, dtype, [height, width]),
            Some(Palette::Colours(_)) => Form::new(codec, dtype, [height, width, 3]),
            _ => Form::new(codec, dtype, [height, width, channels]),
        };
        form.orientation = orientation;
        Ok(form)
    }
}

/// What an image's stored values stand for. A mask keeps the values themselves.
pub(super) enum Palette {
    /// RGB. An index past the end is black.
    Colours(Vec<[u8; 3]>),
    /// Levels that do not fill their dtype, of which this one is white. Over 255 they are `uint16`.
    Levels { white: u16 },
}

impl Palette {
    /// For grey samples of this many bits.
    pub(super) fn of_depth(bits: usize) -> Option<Self> {
        (bits < 8).then(|| Self::Levels { white: (1 << bits) - 1 })
    }

    /// BMP and GIF have no grey type: they store grey as a palette that changes nothing.
    pub(super) fn unless_grey(colours: Vec<[u8; 3]>) -> Option<Self> {
        let ramp = colours.iter().zip(0..=255).all(|(colour, index)| *colour == [index; 3]);
        (!ramp).then_some(Self::Colours(colours))
    }

    pub(super) fn apply(&self, values: &[u8]) -> Vec<u8> {
        match self {
            Self::Colours(colours) => {
                let colour = |&index: &u8| *colours.get(usize::from(index)).unwrap_or(&[0; 3]);
                values.iter().map(colour).collect::<Vec<_>>().into_flattened()
            }
            &Self::Levels { white: white @ ..256 } => {
                let table: [u8; 256] = std::array::from_fn(|at| scale(at as u16, white, 255) as u8);
                values.iter().map(|&value| table[usize::from(value)]).collect()
            }
            &Self::Levels { white } => {
                let values = values.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes));
                values.flat_map(|value| scale(value, white, u16::MAX).to_le_bytes()).collect()
            }
        }
    }
}

/// A level between 0 and `white`, as one between 0 and `full`, rounded as Pillow does.
fn scale(level: u16, white: u16, full: u16) -> u16 {
    (f64::from(level.min(white)) / f64::from(white) * f64::from(full)).round_ties_even() as u16
}

/// The bytes of a fixed-size field, if the file has them.
pub(super) fn field<const N: usize>(file: &[u8], at: usize) -> Option<[u8; N]> {
    file.get(at..)?.first_chunk().copied()
}
