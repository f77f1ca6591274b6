//! A JPEG's components as they were coded, at any precision, which is what DICOM asks for.

use cenote_format::{Codec, Error, Result};

use super::{backend, markers};
use crate::{guard, image::header::Header};

const JFIF: u8 = 0xE0;
const ADOBE: u8 = 0xEE;
/// The start of a file, and the segment by which Adobe says that the colours need no conversion.
const START_AS_RGB: &[u8] = b"\xFF\xD8\xFF\xEE\0\x0EAdobe\0\x64\0\0\0\0\0";

pub(crate) struct Components<'a> {
    file: &'a [u8],
    /// Height, width, and how many there are.
    pub(crate) shape: [usize; 3],
    pub(crate) bits: u8,
    /// Whether three are luma and chroma, if the file tells.
    pub(crate) is_ycbcr: Option<bool>,
    /// The offsets of the segments that would make a decoder convert them.
    colour_segments: Vec<usize>,
}

impl<'a> Components<'a> {
    pub(crate) fn open(file: &'a [u8]) -> Result<Self> {
        let damaged = |cause| guard::damaged(Codec::Jpeg, cause);
        if !file.starts_with(b"\xFF\xD8") {
            return Err(damaged("it does not start as one"));
        }
        let (mut frame, mut is_ycbcr, mut colour_segments) = (None, None, Vec::new());
        markers::walk(file, |marker, at, segment| {
            let is_jfif = marker == JFIF && segment.starts_with(b"JFIF");
            let is_adobe = marker == ADOBE && segment.starts_with(b"Adobe");
            if is_jfif || is_adobe {
                colour_segments.push(at);
            }
            if is_jfif || (is_adobe && segment.get(11) == Some(&1)) {
                is_ycbcr = Some(true);
            }
            if markers::is_frame(marker) && frame.is_none() {
                frame = Some((marker, segment));
            }
            Ok(())
        })?;
        let Some((marker, &[bits, h1, h0, w1, w0, count, ref components @ ..])) = frame else {
            return Err(damaged("it has no frame header"));
        };
        let names: Vec<u8> = components.iter().step_by(3).copied().collect();
        if names.eq_ignore_ascii_case(b"RGB") {
            is_ycbcr = Some(false);
        }
        match (marker, bits) {
            (0xC0..=0xC2, 8) => {}
            (0xC0..=0xC2, 12) | (0xC3, 2..=16) if backend::DECODES_ALL_PRECISIONS => {}
            (0xC0..=0xC2, 12) | (0xC3, 2..=16) => {
                return Err(Error::unsupported(
                    "lossless and 12-bit JPEG need a build with the turbojpeg feature",
                ));
            }
            _ => {
                let coding = format!("{bits}-bit samples in coding process {}", marker & 15);
                return Err(guard::undecodable(Codec::Jpeg, coding));
            }
        }
        let [height, width] = [[h1, h0], [w1, w0]].map(|side| u16::from_be_bytes(side).into());
        Ok(Self { file, shape: [height, width, count.into()], bits, is_ycbcr, colour_segments })
    }

    /// The samples, pixel by pixel. There must be one component or three.
    pub(crate) fn decode(&self) -> Result<Vec<u16>> {
        let mut file = [START_AS_RGB, &self.file[2..]].concat();
        for at in &self.colour_segments {
            // With another name, the segment means nothing to the decoder.
            file[at + START_AS_RGB.len() - 2] = 0;
        }
        let [height, width, count] = self.shape;
        let header = Header::new(Codec::Jpeg, height, width, count);
        let decoder = backend::Decoder::open(&file, &header, header.rect(), 1)?;
        #[cfg(feature = "turbojpeg")]
        if self.bits > 8 {
            return decoder.run_deep(count, self.bits);
        }
        let mut samples = vec![0; header.sample_bytes()];
        decoder.run(count, false, &mut samples)?;
        Ok(samples.into_iter().map(u16::from).collect())
    }
}
