//! The slices of a DICOM series, stacked into one volume in real units.

use std::array::from_fn;

use cenote_format::{Codec, DType, Error, ErrorPlace, Form, Result, Tensor};

use super::{
    dicom::{BIG_ENDIAN, DEFLATED, Dicom},
    dicom_tags::{self, Attributes},
};
use crate::{cursor::Cursor, guard};

/// An attribute's tag and name.
type Attribute = (u32, &'static str);

const THICKNESS: Attribute = (0x0018_0050, "SliceThickness");
const POSITION: Attribute = (0x0020_0032, "ImagePositionPatient");
const ORIENTATION: Attribute = (0x0020_0037, "ImageOrientationPatient");
const PIXEL_SPACING: Attribute = (0x0028_0030, "PixelSpacing");
const INTERCEPT: Attribute = (0x0028_1052, "RescaleIntercept");
const SLOPE: Attribute = (0x0028_1053, "RescaleSlope");
const SERIES: u32 = 0x0020_000e;
const MODALITY_TABLE: u32 = 0x0028_3000;

/// How far a slice may lie from its even place, as a share of the step. Files round positions.
const POSITION_TOLERANCE: f64 = 0.05;
/// How much directions, and the logarithms of spacings, may differ between slices.
const TOLERANCE: f64 = 1e-3;

/// In the patient's coordinates, in millimetres.
type Vector = [f64; 3];

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

fn distance(a: Vector, b: Vector) -> f64 {
    let between = from_fn(|axis| a[axis] - b[axis]);
    dot(between, between).sqrt()
}

fn series_in(attributes: &Attributes<'_>) -> Option<String> {
    let series = dicom_tags::text(attributes.get(&SERIES)?);
    (!series.is_empty()).then(|| series.to_owned())
}

/// The `SeriesInstanceUID` in a DICOM file, or in its first bytes if they reach it.
pub fn series_of(start: &[u8]) -> Option<String> {
    let elements = dicom_tags::elements(start)?;
    let (syntax, data_set) = dicom_tags::split(elements).ok()?;
    if syntax == DEFLATED {
        return Dicom::with(elements, |dicom| Ok(series_in(&dicom.attributes))).ok()?;
    }
    let cursor = Cursor { rest: data_set, big_endian: syntax == BIG_ENDIAN };
    let mut attributes = Attributes::new();
    // The walk fails where the first bytes end, and has by then gathered what they hold.
    _ = dicom_tags::walk(cursor, &mut attributes);
    series_in(&attributes)
}

/// An attribute's decimal numbers, unless it is absent or empty.
fn numbers<const N: usize>(dicom: &Dicom<'_>, (tag, name): Attribute) -> Result<Option<[f64; N]>> {
    let text = dicom.attributes.get(&tag).map_or("", |value| dicom_tags::text(value));
    if text.is_empty() {
        return Ok(None);
    }
    let parse = |part: &str| part.trim().parse().ok().filter(|number: &f64| number.is_finite());
    let numbers = text.split('\\').map(parse).collect::<Option<Vec<_>>>();
    match numbers.and_then(|numbers| numbers.try_into().ok()) {
        Some(numbers) => Ok(Some(numbers)),
        None => Err(Error::invalid(format!("its {name} is malformed: {text:.64}"))),
    }
}

fn required<const N: usize>(dicom: &Dicom<'_>, attribute: Attribute) -> Result<[f64; N]> {
    let missing = || Error::invalid(format!("it has no {}, so it cannot be stacked", attribute.1));
    numbers(dicom, attribute)?.ok_or_else(missing)
}

/// One file of a series, decoded.
pub struct Slice {
    stored: Tensor,
    slope: f64,
    intercept: f64,
    /// That of its first pixel.
    position: Vector,
    /// The directions in which the numbers of its rows, and of its columns, grow.
    down: Vector,
    across: Vector,
    /// Between its rows, and between its columns.
    spacing: [f64; 2],
    thickness: Option<f64>,
}

impl Slice {
    /// Reads a DICOM file of one grey frame that states its place.
    pub fn read(file: &[u8]) -> Result<Self> {
        let elements = dicom_tags::elements(file);
        let elements = elements.ok_or_else(|| Error::invalid("it is not a DICOM file"))?;
        Dicom::with(elements, Self::of).map_err(guard::as_input)
    }

    fn of(dicom: Dicom<'_>) -> Result<Self> {
        if dicom.form.shape.len() != 2 {
            return Err(Error::invalid(format!(
                "it is {}, with colours or several frames, so it cannot be stacked",
                dicom.form
            )));
        } else if dicom.attributes.contains_key(&MODALITY_TABLE) {
            return Err(Error::unsupported(
                "its real units come from a ModalityLUTSequence, so it cannot be stacked",
            ));
        }
        let position = required(&dicom, POSITION)?;
        let cosines: [f64; 6] = required(&dicom, ORIENTATION)?;
        let (across, down) = (from_fn(|axis| cosines[axis]), from_fn(|axis| cosines[3 + axis]));
        let spacing: [f64; 2] = required(&dicom, PIXEL_SPACING)?;
        let is_unit = |vector: Vector| (dot(vector, vector) - 1.0).abs() < 0.01;
        if ![across, down, cross(across, down)].into_iter().all(is_unit) {
            let cause = format!("its {} is not two directions at a right angle", ORIENTATION.1);
            return Err(Error::invalid(cause));
        } else if spacing.iter().any(|&length| length <= 0.0) {
            return Err(Error::invalid(format!("its {} is {spacing:?}", PIXEL_SPACING.1)));
        }
        let [slope] = numbers(&dicom, SLOPE)?.unwrap_or([1.0]);
        let [intercept] = numbers(&dicom, INTERCEPT)?.unwrap_or([0.0]);
        let thickness = numbers(&dicom, THICKNESS)?.map(|[thickness]| thickness);
        let stored = dicom.decode()?;
        Ok(Self { stored, slope, intercept, position, down, across, spacing, thickness })
    }

    /// The bytes that it takes in a volume.
    pub fn size(&self) -> usize {
        self.stored.shape().iter().product::<usize>() * size_of::<f32>()
    }

    /// What keeps it out of a volume with another slice.
    fn difference(&self, other: &Self) -> Option<&'static str> {
        let mut spacings = self.spacing.iter().zip(other.spacing);
        if self.stored.shape() != other.stored.shape() {
            Some("size")
        } else if distance(self.down, other.down).max(distance(self.across, other.across))
            > TOLERANCE
        {
            Some(ORIENTATION.1)
        } else if spacings.any(|(a, b)| (a / b).ln().abs() > TOLERANCE) {
            Some(PIXEL_SPACING.1)
        } else {
            None
        }
    }
}

/// The slices of a series as one volume.
pub struct Stack {
    /// Slices × rows × columns of `float32`, with each slice's slope and intercept applied.
    pub volume: Tensor,
    /// Millimetres between the slices' planes, between rows, and between columns.
    pub spacing: [f64; 3],
    /// Takes `[slice, row, column, 1]` to the patient's coordinates.
    pub affine: [[f64; 4]; 4],
    /// Whether each slice is shifted in its plane, as by a tilted gantry.
    pub is_sheared: bool,
}

impl Stack {
    /// Stacks slices in ascending order along their normal. Each has a name for messages.
    pub fn new(mut slices: Vec<(&str, Slice)>) -> Result<Self> {
        let Some((first_name, first)) = slices.first() else {
            return Err(Error::invalid("the series has no slices"));
        };
        for (name, slice) in &slices {
            if let Some(what) = slice.difference(first) {
                let cause =
                    format!("its slices are mixed: {name} has another {what} than {first_name}");
                return Err(Error::invalid(cause));
            }
        }
        let normal = cross(first.across, first.down);
        let normal = normal.map(|part| part / dot(normal, normal).sqrt());
        slices
            .sort_by(|(_, a), (_, b)| dot(a.position, normal).total_cmp(&dot(b.position, normal)));
        let step = even_step(&slices, normal)?;

        let first = &slices[0].1;
        let spacing = [dot(step, normal), first.spacing[0], first.spacing[1]];
        let affine = from_fn(|axis| match axis {
            3 => [0.0, 0.0, 0.0, 1.0],
            _ => [
                step[axis],
                first.down[axis] * spacing[1],
                first.across[axis] * spacing[2],
                first.position[axis],
            ],
        });
        let shift = distance(step, normal.map(|part| part * spacing[0]));
        let is_sheared = shift > spacing[0] * POSITION_TOLERANCE;

        let shape = [slices.len(), first.stored.shape()[0], first.stored.shape()[1]];
        guard::check_size(&Form::new(Codec::Raw, DType::F32, shape))?;
        let mut values = Vec::with_capacity(shape.iter().product());
        for (_, Slice { stored, slope, intercept, .. }) in slices {
            values
                .extend(stored.numbers().map(|value| (value.as_f64() * slope + intercept) as f32));
        }
        Ok(Self { volume: Tensor::from_vec(shape, values)?, spacing, affine, is_sheared })
    }
}

/// From each of these sorted slices to the next.
fn even_step(slices: &[(&str, Slice)], normal: Vector) -> Result<Vector> {
    if let [(name, only)] = slices {
        let Some(thickness) = only.thickness.filter(|&thickness| thickness > 0.0) else {
            let cause = format!("it is alone and has no {}, so it has no spacing", THICKNESS.1);
            return Err(Error::invalid(cause).at(ErrorPlace::Object((*name).to_owned())));
        };
        return Ok(normal.map(|part| part * thickness));
    }
    let mut gaps = Vec::new();
    for ((name, slice), (next_name, next)) in slices.iter().zip(&slices[1..]) {
        let gap = dot(next.position, normal) - dot(slice.position, normal);
        if gap.is_nan() || gap < TOLERANCE {
            return Err(Error::invalid(format!(
                "its slices are mixed: {name} and {next_name} lie at the same position, as do \
                 copies, echoes and points in time"
            )));
        }
        gaps.push((gap, name, next_name));
    }
    let (first, last) = (slices[0].1.position, slices[gaps.len()].1.position);
    let step: Vector = from_fn(|axis| (last[axis] - first[axis]) / gaps.len() as f64);
    let leeway = dot(step, normal) * POSITION_TOLERANCE;
    let is_in_place = |(index, (_, slice)): &(usize, &(&str, Slice))| {
        distance(slice.position, from_fn(|axis| first[axis] + *index as f64 * step[axis])) <= leeway
    };
    let Some((_, (stray, _))) = slices.iter().enumerate().find(|slice| !is_in_place(slice)) else {
        return Ok(step);
    };
    gaps.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (least, (widest, name, next_name)) = (gaps[0].0, gaps[gaps.len() - 1]);
    if widest - least < TOLERANCE {
        return Err(Error::invalid(format!("its slices are uneven: {stray} is out of line")));
    }
    Err(Error::invalid(format!(
        "its slices are uneven: {name} and {next_name} are {widest:.3} mm apart, and others \
         {least:.3} mm"
    )))
}
