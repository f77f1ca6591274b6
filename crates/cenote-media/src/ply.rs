//! Point clouds in PLY: the vertices as rows, and their properties as columns.

use cenote_format::{Codec, DType, Error, Form, Media, Result, Tensor};

use crate::{
    cursor::Cursor,
    guard::{self, truncated},
};

fn damaged(cause: impl std::fmt::Display) -> Error {
    guard::damaged(Codec::Ply, cause)
}

struct Property {
    name: String,
    dtype: DType,
    /// The type of its length, if it is a list.
    length: Option<DType>,
    /// Where a vertex's number goes in its row.
    column: Option<usize>,
}

struct Element {
    is_vertex: bool,
    count: usize,
    properties: Vec<Property>,
}

struct Ply<'a> {
    file: &'a [u8],
    elements: Vec<Element>,
    is_text: bool,
    body: Cursor<'a>,
    names: Vec<String>,
    form: Form,
}

fn dtype(name: &str) -> Option<DType> {
    Some(match name {
        "char" | "int8" => DType::I8,
        "uchar" | "uint8" => DType::U8,
        "short" | "int16" => DType::I16,
        "ushort" | "uint16" => DType::U16,
        "int" | "int32" => DType::I32,
        "uint" | "uint32" => DType::U32,
        "float" | "float32" => DType::F32,
        "double" | "float64" => DType::F64,
        _ => return None,
    })
}

/// The whole numbers that a dtype holds, with none missing between.
fn whole_numbers(dtype: DType) -> (f64, f64) {
    let span = (8.0 * dtype.size() as f64).exp2();
    match dtype {
        DType::F32 => (-16_777_216.0, 16_777_216.0),
        DType::F64 => (-span, span),
        DType::U8 | DType::U16 | DType::U32 => (0.0, span - 1.0),
        _ => (-span / 2.0, span / 2.0 - 1.0),
    }
}

/// The narrowest dtype that holds each of these without loss, as NumPy's `result_type` is.
fn common_dtype(dtypes: &[DType]) -> DType {
    use DType::*;
    let holds = |wide: DType, own: DType| {
        let ((low, high), (own_low, own_high)) = (whole_numbers(wide), whole_numbers(own));
        low <= own_low && own_high <= high && (wide.is_float() || !own.is_float())
    };
    let mut candidates = [U8, I8, U16, I16, U32, I32, I64, F32].into_iter();
    candidates.find(|&wide| dtypes.iter().all(|&own| holds(wide, own))).unwrap_or(F64)
}

fn next_line<'a>(cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let end = cursor.rest.iter().position(|&byte| byte == b'\n').map(|at| at + 1);
    cursor.take(end.unwrap_or(cursor.rest.len()) as u64).ok().filter(|line| !line.is_empty())
}

impl<'a> Ply<'a> {
    fn open(file: &'a [u8]) -> Result<Self> {
        let mut body = Cursor::little(file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(file));
        if next_line(&mut body).is_none_or(|line| !line.trim_ascii().eq_ignore_ascii_case(b"ply")) {
            return Err(Error::invalid("it is not a PLY file"));
        }
        let (mut elements, mut is_text) = (Vec::<Element>::new(), None);
        for number in 2.. {
            let line = next_line(&mut body).ok_or_else(|| truncated(Codec::Ply, file))?;
            let line = String::from_utf8_lossy(line);
            let words: Vec<&str> = line.split_ascii_whitespace().take(6).collect();
            let mut add = |length: Option<DType>, own: &str, name: &str| {
                let property =
                    Property { name: name.into(), dtype: dtype(own)?, length, column: None };
                elements.last_mut().map(|element| element.properties.push(property))
            };
            let understood = match words[..] {
                ["end_header"] => break,
                [] | ["comment" | "obj_info", ..] => Some(()),
                [
                    "format",
                    format @ ("ascii" | "binary_little_endian" | "binary_big_endian"),
                    _,
                ] => {
                    (is_text, body.big_endian) = (Some(format == "ascii"), format.contains("big"));
                    Some(())
                }
                ["property", "list", length, own, name] => {
                    dtype(length).and_then(|length| add(Some(length), own, name))
                }
                ["property", own, name] => add(None, own, name),
                ["element", name, count] => count.parse().ok().map(|count| {
                    let is_vertex = name == "vertex" && !elements.iter().any(|seen| seen.is_vertex);
                    elements.push(Element { is_vertex, count, properties: Vec::new() });
                }),
                _ => None,
            };
            understood.ok_or_else(|| match body.rest {
                [] => truncated(Codec::Ply, file),
                _ => damaged(format!("line {number} of its header is not understood")),
            })?;
        }

        let is_text = is_text.ok_or_else(|| damaged("its header names no format"))?;
        let no_points = || Error::invalid("the ply file has no vertices with x, y and z");
        let vertex = elements.iter_mut().find(|element| element.is_vertex).ok_or_else(no_points)?;
        let mut columns: Vec<_> =
            vertex.properties.iter_mut().filter(|property| property.length.is_none()).collect();
        let axis = |name: &str| ["x", "y", "z"].iter().position(|axis| *axis == name);
        columns.sort_by_key(|property| axis(&property.name).unwrap_or(3));
        columns.iter_mut().enumerate().for_each(|(at, property)| property.column = Some(at));
        let (names, dtypes): (Vec<_>, Vec<_>) =
            columns.iter().map(|property| (property.name.clone(), property.dtype)).unzip();
        if names.get(..3).is_none_or(|first| first != ["x", "y", "z"]) {
            return Err(no_points());
        }
        let form = Form::new(Codec::Ply, common_dtype(&dtypes), [vertex.count, names.len()]);
        guard::check_size(&form)?;
        Ok(Self { file, elements, is_text, body, names, form })
    }

    /// Reads every element, faces too, and gives each vertex to `visit`.
    fn walk(&self, mut visit: impl FnMut(&[f64])) -> Result<()> {
        let (mut body, mut row) = (self.body, vec![0.0; self.names.len()]);
        for element in self.elements.iter().filter(|element| !element.properties.is_empty()) {
            for _ in 0..element.count {
                if self.is_text {
                    self.read_line(&mut body, element, &mut row)?;
                } else {
                    read_record(element, &mut row, |dtype| read_binary(&mut body, dtype))
                        .ok_or_else(|| truncated(Codec::Ply, self.file))?;
                }
                if element.is_vertex {
                    visit(&row);
                }
            }
        }
        Ok(())
    }

    fn read_line(&self, body: &mut Cursor<'_>, element: &Element, row: &mut [f64]) -> Result<()> {
        let line =
            std::iter::from_fn(|| next_line(body)).find(|line| !line.trim_ascii().is_empty());
        let line = line.ok_or_else(|| truncated(Codec::Ply, self.file))?;
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let read = read_record(element, row, |dtype| {
            let number: f64 = str::from_utf8(words.next()?).ok()?.parse().ok()?;
            match dtype {
                DType::F32 => Some((number as f32).into()),
                DType::F64 => Some(number),
                _ => {
                    let (low, high) = whole_numbers(dtype);
                    (number.fract() == 0.0 && (low..=high).contains(&number)).then_some(number)
                }
            }
        });
        read.filter(|()| words.next().is_none()).ok_or_else(|| {
            let before = &self.file[..self.file.len() - body.rest.len() - line.len()];
            let number = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
            damaged(format!("line {number} does not have the numbers that the header lists"))
        })
    }
}

fn read_binary(body: &mut Cursor<'_>, dtype: DType) -> Option<f64> {
    let width = dtype.size() as u64;
    match dtype {
        DType::F32 | DType::F64 => body.float(width).ok(),
        DType::U8 | DType::U16 | DType::U32 => body.uint(width).ok().map(|number| number as f64),
        _ => body.int(width).ok().map(|number| number as f64),
    }
}

fn read_record(
    element: &Element,
    row: &mut [f64],
    mut next: impl FnMut(DType) -> Option<f64>,
) -> Option<()> {
    for property in &element.properties {
        match (property.length, property.column) {
            (Some(length), _) => {
                (0..next(length)? as u64).try_for_each(|_| next(property.dtype).map(drop))?;
            }
            (None, Some(column)) => row[column] = next(property.dtype)?,
            (None, None) => _ = next(property.dtype)?,
        }
    }
    Some(())
}

pub(crate) fn inspect(file: &[u8]) -> Result<Form> {
    let ply = Ply::open(file)?;
    ply.walk(|_| {}).map(|()| ply.form)
}

pub(crate) fn decode(file: &[u8]) -> Result<Tensor> {
    let ply = Ply::open(file)?;
    let (dtype, mut data) = (ply.form.dtype, Vec::with_capacity(ply.form.decoded_size()));
    ply.walk(|row| match dtype {
        DType::F32 => row.iter().for_each(|&number| data.extend((number as f32).to_le_bytes())),
        DType::F64 => row.iter().for_each(|number| data.extend(number.to_le_bytes())),
        _ => {
            row.iter().for_each(|&whole| data.extend(&(whole as i64).to_le_bytes()[..dtype.size()]))
        }
    })?;
    Tensor::new(dtype, &ply.form.shape, data)
}

/// The names of a decoded point cloud's columns: `x`, `y`, `z`, then the others in the file's order.
pub fn point_properties(media: &Media) -> Result<Vec<String>> {
    Ply::open(media.bytes()).map(|ply| ply.names)
}
