//! TIFF and BigTIFF: the first page, with all its bands.

use std::{
    borrow::Cow,
    collections::HashSet,
    io::{self, Cursor, Read, Seek, SeekFrom},
    ops::Range,
};

use cenote_format::{Codec, DType, Error, Form, Result};
use tiff::{
    TiffError,
    decoder::{Decoder, Limits},
    tags::Tag,
};
use zune_jpeg::{JpegDecoder, zune_core::bytestream::ZCursor};

use super::{
    header::{Header, Palette},
    ifd::Directory,
    orientation, samples,
};
use crate::guard;

// Photometric interpretations.
const WHITE_IS_ZERO: usize = 0;
const BLACK_IS_ZERO: usize = 1;
const RGB: usize = 2;
const PALETTE: usize = 3;
const CMYK: usize = 5;
const YCBCR: usize = 6;

const XMP: u16 = 700;

const JPEG_COMPRESSION: usize = 7;
/// None, CCITT group 4, LZW, JPEG, Deflate under its two numbers, and PackBits.
const COMPRESSIONS: [usize; 7] = [1, 4, 5, JPEG_COMPRESSION, 8, 32946, 32773];

fn refuse(error: TiffError) -> Error {
    match error {
        TiffError::UnsupportedError(what) => undecodable(format!("a rare feature ({what})")),
        error => guard::damaged(Codec::Tiff, error),
    }
}

fn undecodable(feature: impl std::fmt::Display) -> Error {
    guard::undecodable(Codec::Tiff, feature)
}

struct Page<'a> {
    file: &'a [u8],
    directory: Directory<'a>,
}

impl<'a> Page<'a> {
    fn first(file: &'a [u8]) -> Result<Self> {
        let directory = Directory::first(file).filter(|first| is_whole(*first, file.len()));
        Ok(Self { file, directory: directory.ok_or_else(|| guard::truncated(Codec::Tiff, file))? })
    }

    fn value(&self, tag: Tag, default: usize) -> usize {
        self.directory.values(tag.to_u16()).next().unwrap_or(default)
    }

    fn colours(&self) -> usize {
        self.value(Tag::PhotometricInterpretation, BLACK_IS_ZERO)
    }

    fn bands(&self) -> usize {
        self.value(Tag::SamplesPerPixel, 1)
    }

    fn bits(&self) -> usize {
        self.value(Tag::BitsPerSample, 1)
    }

    fn is_premultiplied(&self) -> bool {
        self.colours() == RGB && self.value(Tag::ExtraSamples, 0) == 1
    }

    fn decoder(&self) -> Result<Decoder<AsGrey<'a>>> {
        let entry = self.directory.entry(Tag::PhotometricInterpretation.to_u16());
        let place = entry.filter(|_| self.colours() != WHITE_IS_ZERO).map_or(0..0, |e| e.place);
        let low_byte =
            if self.directory.is_little_endian() { place.start } else { place.end.max(1) - 1 };
        let reader = AsGrey { file: Cursor::new(self.file), place, low_byte };
        Ok(Decoder::new(reader).map_err(refuse)?.with_limits(Limits::unlimited()))
    }

    fn dtype(&self) -> Result<DType> {
        Ok(match (self.value(Tag::SampleFormat, 1), self.bits()) {
            (1, 1 | 2 | 4) if self.bands() == 1 => DType::U8,
            (1, 8) => DType::U8,
            (1, 16) => DType::U16,
            (1, 32) => DType::U32,
            (1, 64) => DType::U64,
            (2, 8) => DType::I8,
            (2, 16) => DType::I16,
            (2, 32) => DType::I32,
            (2, 64) => DType::I64,
            (3, 16) => DType::F16,
            (3, 32) => DType::F32,
            (3, 64) => DType::F64,
            (format, bits) => {
                return Err(undecodable(format!("{bits}-bit samples of format {format}")));
            }
        })
    }

    /// Refuses a JPEG that is larger than its strip or tile, since the decoder would decode it all.
    fn check_jpeg_frames(&self) -> Result<()> {
        let (width, height) = self.decoder()?.chunk_dimensions();
        // Some writers round up to whole blocks.
        let room = [height, width].map(|side| (side as usize).next_multiple_of(32));
        let tables = self.directory.entry(Tag::JPEGTables.to_u16());
        let tables = tables.and_then(|entry| self.file.get(entry.place));
        for (at, size) in pieces(self.directory) {
            let piece = self.file.get(at..at.saturating_add(size)).unwrap_or_default();
            // The tables lose their last marker, and the piece its first.
            let jpeg = tables.map_or(Cow::from(piece), |tables| {
                let rest = piece.get(2..).unwrap_or_default();
                [&tables[..tables.len().saturating_sub(2)], rest].concat().into()
            });
            let mut decoder = JpegDecoder::new(ZCursor::new(&*jpeg));
            decoder.decode_headers().map_err(|error| guard::damaged(Codec::Tiff, error))?;
            let (width, height) = decoder.dimensions().unwrap_or_default();
            if height > room[0] || width > room[1] {
                let cause = format!("a JPEG of {height}×{width} is larger than its strip or tile");
                return Err(guard::damaged(Codec::Tiff, cause));
            }
            guard::check_size(&Form::new(Codec::Tiff, DType::U8, [height, width, self.bands()]))?;
        }
        Ok(())
    }

    /// The map has all the reds, then the greens, then the blues, in 16 bits.
    fn palette(&self) -> Result<Palette> {
        let map = self.directory.values(Tag::ColorMap.to_u16());
        let (map, count): (Vec<_>, _) = (map.map(|x| (x >> 8) as u8).collect(), 1 << self.bits());
        if map.len() != 3 * count {
            return Err(guard::damaged(Codec::Tiff, "its palette has the wrong length"));
        }
        Ok(Palette::Colours((0..count).map(|i| [0, 1, 2].map(|c| map[c * count + i])).collect()))
    }
}

/// The offset and the size of each strip or tile.
fn pieces(page: Directory<'_>) -> impl Iterator<Item = (usize, usize)> {
    [(Tag::StripOffsets, Tag::StripByteCounts), (Tag::TileOffsets, Tag::TileByteCounts)]
        .into_iter()
        .flat_map(move |(at, size)| page.values(at.to_u16()).zip(page.values(size.to_u16())))
}

/// Whether every page's tags, strips and tiles lie within the file.
fn is_whole(mut page: Directory<'_>, length: usize) -> bool {
    let mut seen = HashSet::new();
    loop {
        let whole = page.entries().all(|entry| entry.place.end <= length)
            && pieces(page).all(|(at, size)| at.saturating_add(size) <= length);
        let Some(next) = page.next_offset().filter(|_| whole) else { return false };
        if next == 0 || !seen.insert(next) {
            return true;
        }
        let Some(next) = page.at(next) else { return false };
        page = next;
    }
}

pub(super) fn header(file: &[u8]) -> Result<Header> {
    let page = Page::first(file)?;
    let (width, height) = page.decoder()?.dimensions().map_err(refuse)?;
    let mut header = Header::new(Codec::Tiff, height as usize, width as usize, page.bands());
    header.dtype = page.dtype()?;
    let xmp = page.directory.entry(XMP).and_then(|entry| file.get(entry.place));
    header.orientation = orientation::choose(Some(page.directory), xmp);
    // `Codec::Tiff` divides only 8-bit RGBA, and cells that were stored with it keep their values.
    match (header.dtype, page.bands()) {
        (DType::U8, 5..) | (DType::U16, 4..) if page.is_premultiplied() => {
            header.codec = Codec::TiffStraight;
        }
        _ => {}
    }

    let compression = page.value(Tag::Compression, 1);
    if !COMPRESSIONS.contains(&compression) {
        return Err(undecodable(format!("compression number {compression}")));
    } else if page.value(Tag::FillOrder, 1) != 1 {
        return Err(undecodable("its bits in reverse order"));
    }
    let tile = [Tag::TileLength, Tag::TileWidth].map(|tag| page.value(tag, 1));
    guard::check_size(&Form::new(Codec::Tiff, header.dtype, [tile[0], tile[1], page.bands()]))?;

    let full_chroma = page.directory.values(Tag::ChromaSubsampling.to_u16()).eq([1, 1]);
    match (page.colours(), page.bands(), header.dtype) {
        (WHITE_IS_ZERO, 1, DType::U8 | DType::U16) | (BLACK_IS_ZERO | RGB, ..) => {
            header.palette = Palette::of_depth(page.bits());
        }
        (PALETTE, 1, DType::U8) => header.palette = Some(page.palette()?),
        (CMYK, 4, DType::U8) => header.channels = 3,
        (YCBCR, 3, DType::U8) if full_chroma || compression == JPEG_COMPRESSION => {}
        (colours, bands, dtype) => {
            return Err(undecodable(format!("{bands} × {dtype} in colour space number {colours}")));
        }
    }
    Ok(header)
}

pub(super) fn samples(file: &[u8], header: &Header) -> Result<Vec<u8>> {
    let page = Page::first(file)?;
    if page.value(Tag::Compression, 1) == JPEG_COMPRESSION {
        page.check_jpeg_frames()?;
    }
    let (bands, bits) = (page.bands(), page.bits());
    let mut data = vec![0; (header.width * bands * bits).div_ceil(8) * header.height];
    if bands > 1 && page.value(Tag::PlanarConfiguration, 1) == 2 {
        read_planes(&page, header, &mut data)?;
    } else {
        page.decoder()?.read_image_bytes(&mut data).map_err(refuse)?;
    }
    if bits < 8 {
        return Ok(samples::unpack(&data, header.width, bits));
    }
    match page.colours() {
        CMYK => {
            let to_rgb = |ink: &[u8; 4]| samples::inverted_cmyk_to_rgb(ink.map(|x| !x));
            data = data.as_chunks().0.iter().flat_map(to_rgb).collect();
        }
        YCBCR => data.as_chunks_mut().0.iter_mut().for_each(ycbcr_to_rgb),
        RGB if header.codec == Codec::TiffStraight && bits == 16 => {
            data.chunks_exact_mut(2 * bands).for_each(divide_by_alpha::<2>);
        }
        RGB if header.codec == Codec::TiffStraight
            || (page.is_premultiplied() && (bands, bits) == (4, 8)) =>
        {
            data.chunks_exact_mut(bands).for_each(divide_by_alpha::<1>);
        }
        _ => {}
    }
    Ok(data)
}

/// Interleaves bands that are stored apart, a strip or a tile at a time.
///
/// The decoder cannot read such an image whole: it takes the padding under the last tiles for rows.
fn read_planes(page: &Page<'_>, header: &Header, out: &mut [u8]) -> Result<()> {
    let (mut decoder, size) = (page.decoder()?, header.dtype.size());
    let (depth, (width, height)) = (page.bands() * size, decoder.chunk_dimensions());
    let (width, height) = (width as usize, height as usize);
    let across = header.width.div_ceil(width);
    let in_plane = across * header.height.div_ceil(height);
    let mut piece = Vec::new();
    for index in 0..page.bands() * in_plane {
        let (columns, rows) = decoder.chunk_data_dimensions(index as u32);
        piece.resize(rows as usize * columns as usize * size, 0);
        decoder.read_chunk_bytes(index as u32, &mut piece).map_err(refuse)?;
        let (band, top, left) =
            (index / in_plane, index % in_plane / across * height, index % across * width);
        let targets = out.chunks_exact_mut(header.width * depth).skip(top);
        for (target, row) in targets.zip(piece.chunks_exact(columns as usize * size)) {
            let pixels = target[left * depth..].chunks_exact_mut(depth);
            for (pixel, sample) in pixels.zip(row.chunks_exact(size)) {
                pixel[band * size..][..size].copy_from_slice(sample);
            }
        }
    }
    Ok(())
}

fn ycbcr_to_rgb(pixel: &mut [u8; 3]) {
    let [y, cb, cr] = pixel.map(f32::from);
    let (cb, cr) = (cb - 128.0, cr - 128.0);
    let rgb = [y + 1.402 * cr, y - 0.344_136 * cb - 0.714_136 * cr, y + 1.772 * cb];
    *pixel = rgb.map(|value| (value + 0.5) as u8);
}

/// For a pixel that starts with RGBA, in samples of `N` bytes.
fn divide_by_alpha<const N: usize>(pixel: &mut [u8]) {
    let read = |sample: &[u8; N]| sample.iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte));
    let (samples, white) = (pixel.as_chunks_mut::<N>().0, read(&[0xFF; N]));
    let alpha = read(&samples[3]);
    for colour in &mut samples[..3] {
        let straight = (read(colour) * white).checked_div(alpha).unwrap_or(0).min(white);
        colour.copy_from_slice(&straight.to_le_bytes()[..N]);
    }
}

/// The file, reading as if its colour space were grey.
///
/// The decoder refuses palettes and drops the bands after RGB, but gives every band of a grey
/// image as it is stored.
struct AsGrey<'a> {
    file: Cursor<&'a [u8]>,
    /// The bytes of the colour space's number, and the least significant of them.
    place: Range<usize>,
    low_byte: usize,
}

impl Read for AsGrey<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.file.position() as usize;
        let length = self.file.read(buffer)?;
        for at in self.place.start.max(start)..self.place.end.min(start + length) {
            buffer[at - start] = if at == self.low_byte { BLACK_IS_ZERO as u8 } else { 0 };
        }
        Ok(length)
    }
}

impl Seek for AsGrey<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
