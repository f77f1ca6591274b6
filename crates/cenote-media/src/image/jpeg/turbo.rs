//! libjpeg-turbo, through the C interface, since only that can decode a region.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};

use cenote_format::{Codec, Error, Result};
use turbojpeg::{Image, PixelFormat, Subsamp, raw};

use crate::{
    guard,
    image::{Rect, header::Header},
};

pub(super) const NAME: &str = "libjpeg-turbo";
pub(super) const DECODES_ARITHMETIC: bool = true;
pub(super) const DECODES_ALL_PRECISIONS: bool = true;
pub(super) const REDUCES: bool = true;

/// How the messages start for faults that libjpeg decodes through, as it does in Pillow.
///
/// The error code cannot tell: it says "warning" even when a fatal error followed. The message is
/// then the fatal error's.
const WARNINGS: [&str; 5] = [
    "Corrupt JPEG data",
    "Inconsistent progression sequence",
    "Invalid SOS parameters for sequential JPEG",
    "Unknown Adobe color transform code",
    "Warning: unknown JFIF revision",
];

/// A decoder for one file.
///
/// It is not reused, because libjpeg keeps tables from one file to the next: a video frame, which
/// leaves out the standard Huffman tables, would be decoded with those of the file before it.
pub(super) struct Decoder<'a> {
    /// Never null, and owned.
    handle: raw::tjhandle,
    file: &'a [u8],
    /// What the handle is set to decode.
    covered: Rect,
}

impl<'a> Decoder<'a> {
    /// The inverse DCT divides the sides `by` 1, 2, 4 or 8, and `wanted` is in that smaller image.
    pub(super) fn open(file: &'a [u8], header: &Header, wanted: Rect, by: usize) -> Result<Self> {
        // SAFETY: it takes no pointer.
        let handle = unsafe { raw::tj3Init(raw::TJINIT_TJINIT_DECOMPRESS as c_int) };
        if handle.is_null() {
            return Err(Error::unavailable("libjpeg-turbo is out of memory"));
        }
        let whole = Rect::whole(header.height.div_ceil(by), header.width.div_ceil(by));
        let mut decoder = Self { handle, file, covered: whole };
        decoder.set(raw::TJPARAM_TJPARAM_SAVEMARKERS, 0);
        // SAFETY: the handle is live, and the pointer and the length are those of one slice.
        let status = unsafe { raw::tj3DecompressHeader(handle, file.as_ptr(), file.len() as _) };
        decoder.check(status)?;
        // SAFETY: the handle is live.
        let get = |parameter| unsafe { raw::tj3Get(handle, parameter as c_int) } as usize;
        let size = (get(raw::TJPARAM_TJPARAM_JPEGHEIGHT), get(raw::TJPARAM_TJPARAM_JPEGWIDTH));
        // The library would not scale a lossless file, and so would write past the buffer.
        let is_unscaled = by > 1 && get(raw::TJPARAM_TJPARAM_LOSSLESS) != 0;
        if size != (header.height, header.width) || is_unscaled {
            return Err(guard::damaged(Codec::Jpeg, "its headers disagree about its size"));
        }

        let factor = raw::tjscalingfactor { num: 1, denom: by as c_int };
        // SAFETY: the handle is live.
        if unsafe { raw::tj3SetScalingFactor(handle, factor) } != 0 {
            return Err(Error::invalid(format!("a JPEG cannot be reduced to 1/{by}")));
        }
        let region = with_margin(wanted, whole, header.jpeg.column_step.map(|step| step / by));
        let [x, y, w, h] = [region.left, region.top, region.width, region.height].map(|n| n as _);
        // It refuses unusual subsamplings, and then goes on to decode everything.
        // SAFETY: the handle is live.
        if unsafe { raw::tj3SetCroppingRegion(handle, raw::tjregion { x, y, w, h }) } == 0 {
            decoder.covered = region;
        }
        Ok(decoder)
    }

    pub(super) fn covered(&self) -> Rect {
        self.covered
    }

    /// Fills `out` with grey, RGB or CMYK. Rows below the region are not even entropy-decoded.
    pub(super) fn run(self, channels: usize, fast_dct: bool, out: &mut [u8]) -> Result<()> {
        let (format, channels) = match channels {
            1 => (raw::TJPF_TJPF_GRAY, 1),
            3 => (raw::TJPF_TJPF_RGB, 3),
            _ => (raw::TJPF_TJPF_CMYK, 4),
        };
        if out.len() != self.covered.area() * channels {
            return Err(Error::invalid("the buffer does not have the size of the JPEG's region"));
        }
        self.set(raw::TJPARAM_TJPARAM_FASTDCT, fast_dct.into());
        let (file, length) = (self.file.as_ptr(), self.file.len() as _);
        // SAFETY: the handle is live and the file is one slice. With a pitch of 0 it writes the
        // pixels of `covered` with no padding, which is the length of `out`: `open` checked the
        // size that libjpeg reads from these same bytes, and that libjpeg accepted the scale
        // and the region.
        self.check(unsafe {
            raw::tj3Decompress8(self.handle, file, length, out.as_mut_ptr(), 0, format)
        })
    }

    /// Grey or RGB from a file whose samples have 9 to 16 `bits`.
    pub(super) fn run_deep(self, channels: usize, bits: u8) -> Result<Vec<u16>> {
        let (format, channels) = match channels {
            1 => (raw::TJPF_TJPF_GRAY, 1),
            _ => (raw::TJPF_TJPF_RGB, 3),
        };
        let mut samples = vec![0u16; self.covered.area() * channels];
        let (file, length, out) = (self.file.as_ptr(), self.file.len() as _, samples.as_mut_ptr());
        // SAFETY: as in `run`, with samples of two bytes. `tj3Decompress16` ignores a region, but
        // decodes only lossless files, for which the library accepts none.
        self.check(unsafe {
            if bits <= 12 {
                raw::tj3Decompress12(self.handle, file, length, out.cast(), 0, format)
            } else {
                raw::tj3Decompress16(self.handle, file, length, out, 0, format)
            }
        })?;
        Ok(samples)
    }

    fn set(&self, parameter: raw::TJPARAM, value: c_int) {
        // SAFETY: the handle is live.
        unsafe { raw::tj3Set(self.handle, parameter as c_int, value) };
    }

    fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the handle is live. The result is a terminated string in it or in this thread's
        // storage, and is not used after the next call into the library.
        let message = unsafe { CStr::from_ptr(raw::tj3GetErrorStr(self.handle)) }.to_string_lossy();
        if WARNINGS.iter().any(|warning| message.starts_with(warning)) {
            return Ok(());
        }
        Err(guard::damaged(Codec::Jpeg, message))
    }
}

impl Drop for Decoder<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and this is its last use.
        unsafe { raw::tj3Destroy(self.handle) }
    }
}

/// The least region in which `wanted` has the pixels that it has in the whole image.
///
/// Chroma is interpolated from its neighbours, so a region's first and last columns differ, and a
/// very narrow region is not interpolated at all. The library looks after the rows itself.
fn with_margin(wanted: Rect, whole: Rect, column_step: Option<usize>) -> Rect {
    const MARGIN: usize = 2;
    const NARROWEST: usize = 8;
    let columns = column_step.map_or(whole.columns(), |step| {
        let end = (wanted.columns().end + MARGIN).max(NARROWEST).min(whole.width);
        let start = wanted.left.saturating_sub(MARGIN).min(end.saturating_sub(NARROWEST));
        start / step * step..end
    });
    Rect::spanning(wanted.rows(), columns)
}

pub(in crate::image) fn encode(pixels: &[u8], shape: [usize; 3]) -> Result<Vec<u8>, String> {
    let [height, width, channels] = shape;
    let (format, subsampling) = match channels {
        1 => (PixelFormat::GRAY, Subsamp::Gray),
        _ => (PixelFormat::RGB, Subsamp::None),
    };
    let image = Image { pixels, width, pitch: width * channels, height, format };
    let file = turbojpeg::compress(image, super::QUALITY.into(), subsampling);
    file.map(|file| file.to_vec()).map_err(|error| error.to_string())
}
