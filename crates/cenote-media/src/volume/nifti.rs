//! NIfTI-1 and NIfTI-2 in one file, plain or in gzip.

use std::io::{self, Read};

use cenote_format::{Codec, DType, Form, Result, Tensor};
use flate2::bufread::MultiGzDecoder;

use super::explain;
use crate::{
    cursor::{Cursor, swap_bytes},
    guard::{self, damaged, truncated, undecodable},
};

/// Where a version keeps its fields.
struct Layout {
    size: u64,
    magic: u64,
    datatype: u64,
    dimensions: u64,
    /// Bytes in each dimension.
    dimension: u64,
    /// The voxels' offset, which the slope and the intercept follow.
    offset: u64,
    /// Bytes in each of those three.
    number: u64,
}

const VERSIONS: [Layout; 2] = [
    Layout {
        size: 348,
        magic: 344,
        datatype: 70,
        dimensions: 40,
        dimension: 2,
        offset: 108,
        number: 4,
    },
    Layout {
        size: 540,
        magic: 4,
        datatype: 12,
        dimensions: 16,
        dimension: 8,
        offset: 168,
        number: 8,
    },
];

pub(super) struct Nifti<'a> {
    file: &'a [u8],
    form: Form,
    stored: DType,
    big_endian: bool,
    /// The spatial and other axes, without the axis of colours.
    axes: Vec<usize>,
    /// Bytes in one stored voxel.
    voxel: usize,
    offset: u64,
    /// The slope and the intercept, unless they change nothing.
    scaling: Option<(f64, f64)>,
}

fn contents(codec: Codec, file: &[u8]) -> Box<dyn Read + '_> {
    if codec == Codec::NiftiGz { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) }
}

impl<'a> Nifti<'a> {
    pub(super) fn open(file: &'a [u8]) -> Result<Self> {
        let codec = if file.starts_with(b"\x1f\x8b") { Codec::NiftiGz } else { Codec::Nifti };
        let mut header = Vec::new();
        let read = contents(codec, file).take(540).read_to_end(&mut header);
        read.map_err(|error| explain(codec, file, &error))?;
        let mut guesses = [Cursor::little(&header), Cursor::big(&header)]
            .into_iter()
            .flat_map(|header| VERSIONS.iter().map(move |layout| (header, layout)));
        let (header, layout) = guesses
            .find(|&(mut header, layout)| header.uint(4).is_ok_and(|size| size == layout.size))
            .ok_or_else(super::foreign)?;
        header.after(layout.size).map_err(|_| truncated(codec, file))?;
        if !matches!(header.after(layout.magic)?.take(3)?, b"n+1" | b"n+2") {
            return Err(undecodable(codec, "its voxels in a separate .img file"));
        }

        let mut dimensions = header.after(layout.dimensions)?;
        let rank = dimensions.int(layout.dimension)?;
        let axes = (0..rank.min(7)).map(|_| dimensions.int(layout.dimension));
        let axes = axes.collect::<Result<Vec<_>>>()?;
        if !(1..=7).contains(&rank) || axes.iter().any(|&length| length < 1) {
            return Err(damaged(codec, format!("it claims {rank} axes of {axes:?} voxels")));
        }
        let axes: Vec<usize> = axes.into_iter().map(|length| length as usize).collect();
        let (stored, colours) = match header.after(layout.datatype)?.uint(2)? {
            2 => (DType::U8, None),
            4 => (DType::I16, None),
            8 => (DType::I32, None),
            16 => (DType::F32, None),
            64 => (DType::F64, None),
            128 => (DType::U8, Some(3)),
            256 => (DType::I8, None),
            512 => (DType::U16, None),
            768 => (DType::U32, None),
            1024 => (DType::I64, None),
            1280 => (DType::U64, None),
            2304 => (DType::U8, Some(4)),
            32 | 1792 | 2048 => return Err(undecodable(codec, "complex numbers")),
            other => return Err(undecodable(codec, format!("the datatype {other}"))),
        };

        let mut numbers = header.after(layout.offset)?;
        let offset = if layout.number == 4 { numbers.float(4)? as u64 } else { numbers.uint(8)? };
        let (slope, intercept) = (numbers.float(layout.number)?, numbers.float(layout.number)?);
        let scaling = Some((slope, intercept)).filter(|&scaling| {
            slope != 0.0 && slope.is_finite() && scaling != (1.0, 0.0) && colours.is_none()
        });
        if scaling.is_some() && !intercept.is_finite() {
            return Err(damaged(codec, format!("its scaling has the intercept {intercept}")));
        }

        let shape: Vec<usize> = axes.iter().copied().chain(colours).collect();
        let form = Form::new(codec, if scaling.is_some() { DType::F64 } else { stored }, shape);
        guard::check_size(&form)?;
        guard::check_bytes(offset as usize, "what precedes its voxels")?;
        let (voxel, offset) = (stored.size() * colours.unwrap_or(1), offset.max(layout.size + 4));
        Ok(Self { file, form, stored, big_endian: header.big_endian, axes, voxel, offset, scaling })
    }

    /// Copies the stored voxels, and reads on to gzip's checksum.
    fn copy_voxels(&self, target: &mut impl io::Write) -> Result<()> {
        let (codec, size) = (self.form.codec, self.axes.iter().product::<usize>() * self.voxel);
        let mut contents = contents(codec, self.file);
        let mut copy = |count: u64, target: &mut dyn io::Write| {
            let copied = io::copy(&mut contents.by_ref().take(count), target);
            copied.map_err(|error| explain(codec, self.file, &error))
        };
        copy(self.offset, &mut io::sink())?;
        if copy(size as u64, target)? < size as u64 {
            return Err(truncated(codec, self.file));
        }
        copy(1 << 20, &mut io::sink()).map(drop)
    }

    pub(super) fn check(self) -> Result<Form> {
        self.copy_voxels(&mut io::sink()).map(|()| self.form)
    }

    pub(super) fn decode(self) -> Result<Tensor> {
        let mut stored = Vec::new();
        self.copy_voxels(&mut stored)?;
        if self.big_endian {
            swap_bytes(&mut stored, self.stored.size());
        }
        let data = match self.voxel {
            1 => to_row_major::<1>(&stored, &self.axes),
            2 => to_row_major::<2>(&stored, &self.axes),
            3 => to_row_major::<3>(&stored, &self.axes),
            4 => to_row_major::<4>(&stored, &self.axes),
            _ => to_row_major::<8>(&stored, &self.axes),
        };
        drop(stored);
        let tensor = Tensor::new(self.stored, &self.form.shape, data)?;
        let Some((slope, intercept)) = self.scaling else { return Ok(tensor) };
        let scaled = tensor.numbers().map(|number| number.as_f64() * slope + intercept);
        Tensor::from_vec(&self.form.shape, scaled.collect())
    }
}

/// Reorders elements of `N` bytes whose first axis varies fastest.
fn to_row_major<const N: usize>(source: &[u8], axes: &[usize]) -> Vec<u8> {
    /// Squares of this side keep both the reads and the writes in the cache.
    const SIDE: usize = 32;
    let axes: Vec<usize> = axes.iter().copied().filter(|&length| length > 1).collect();
    let &[first, ref middle @ .., last] = &axes[..] else { return source.to_vec() };
    let (source, planes) = (source.as_chunks::<N>().0, middle.iter().product::<usize>());
    let mut target = vec![[0; N]; source.len()];
    for plane in 0..planes {
        let reverse =
            |(rest, place), &length: &usize| (rest / length, place * length + rest % length);
        let (_, place) = middle.iter().fold((plane, 0), reverse);
        for start in (0..last).step_by(SIDE) {
            for row in 0..first {
                let target = &mut target[(row * planes + place) * last..][..last];
                for column in start..last.min(start + SIDE) {
                    target[column] = source[(column * planes + plane) * first + row];
                }
            }
        }
    }
    target.into_flattened()
}
