//! The cells of one column of a block, from text to their type.

use cenote_format::{
    Cells, Codec, Content, DType, Error, Form, Kind, Result, Value,
    layout::{CellBuffer, RowTable},
};
use memchr::memchr2_iter;

use super::{
    dates::{Order, to_iso},
    grid::{Cell, Grid, RowWarnings},
    number::{Mark, Plain, is_missing, normalise},
    parse::{Parser, Warn, boolean},
};
use crate::names::shown;

/// The size that stands for a null.
const NULL: u32 = u32::MAX;
/// The levels that a column of JSON takes.
const MAX_LEVELS: usize = 127;

/// How the cells of one column are read.
#[derive(Clone)]
pub(super) struct Conversion {
    pub(super) parser: Parser,
    /// The decimal mark of CSV, or `None` for JSON.
    pub(super) mark: Option<Mark>,
    /// The order of its dates, if they are to be spelt as ISO 8601 does.
    pub(super) dates: Option<Order>,
}

impl Conversion {
    /// Whether it makes the same of every cell as another, which is for no label.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        let (a, b) = (&self.parser.column, &other.parser.column);
        (a.kind(), a.dtype(), a.nesting(), a.shape())
            == (b.kind(), b.dtype(), b.nesting(), b.shape())
            && self.dates == other.dates
            && (self.mark == other.mark || a.kind() != Kind::Tensor)
    }

    /// A cell for each of the grid's rows. One that cannot be read is null, and a fault of its row.
    pub(super) fn convert(&self, cells: &[Cell], grid: &mut Grid) -> Result<Cells> {
        let column = &self.parser.column;
        let is_csv = self.mark.is_some();
        let is_name = column.kind() == Kind::Label && column.is_scalar() && self.parser.by_name;
        // The quick paths take a cell that is as programs write it, and leave all others.
        match (column.kind(), column.dtype()) {
            _ if column.nesting() > 0 => Ok(self.values(cells, grid)),
            (Kind::Text, _) if self.dates.is_some() => self.pack(cells, grid, None, |_, _| false),
            (Kind::Text, _) if is_csv => self.pack(cells, grid, None, copy),
            (Kind::Label, _) if is_name && is_csv => self.pack(cells, grid, None, |text, data| {
                text.trim().len() == text.len() && !text.is_empty() && copy(text, data)
            }),
            (kind, _) if kind == Kind::Text || is_name => {
                self.pack(cells, grid, None, |json, data| match json.as_bytes() {
                    [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => {
                        copy(&json[1..json.len() - 1], data)
                    }
                    _ => false,
                })
            }
            (Kind::Json, _) => self.pack(cells, grid, None, |text, data| {
                text.starts_with(['{', '[']) && is_shallow(text) && copy(text, data)
            }),
            (Kind::Tensor, Some(dtype)) if column.is_scalar() => self.numbers(cells, grid, dtype),
            (Kind::Timestamp, _) if column.is_scalar() => {
                self.pack(cells, grid, Some(DType::I64), |_, _| false)
            }
            _ => Ok(self.values(cells, grid)),
        }
    }

    fn numbers(&self, cells: &[Cell], grid: &mut Grid, dtype: DType) -> Result<Cells> {
        let is_whole = |text: &str| Plain::of(text) == Some(Plain::Whole);
        let is_plain = |text: &str| match Plain::of(text) {
            Some(Plain::Fraction) => self.mark != Some(Mark::Comma),
            plain => plain.is_some(),
        };
        match dtype {
            DType::I64 => self.fixed(cells, grid, dtype, |text| {
                is_whole(text).then(|| text.parse().ok())?.map(i64::to_le_bytes)
            }),
            DType::I32 => self.fixed(cells, grid, dtype, |text| {
                is_whole(text).then(|| text.parse().ok())?.map(i32::to_le_bytes)
            }),
            DType::F64 => self.fixed(cells, grid, dtype, |text| {
                let float: f64 = is_plain(text).then(|| text.parse().ok())??;
                float.is_finite().then(|| float.to_le_bytes())
            }),
            DType::F32 => self.fixed(cells, grid, dtype, |text| {
                let float: f32 = is_plain(text).then(|| text.parse().ok())??;
                float.is_finite().then(|| float.to_le_bytes())
            }),
            DType::Bool => self.fixed(cells, grid, dtype, |text| Some([u8::from(boolean(text)?)])),
            _ => self.pack(cells, grid, Some(dtype), |_, _| false),
        }
    }

    fn fixed<const N: usize>(
        &self,
        cells: &[Cell],
        grid: &mut Grid,
        dtype: DType,
        quick: impl Fn(&str) -> Option<[u8; N]>,
    ) -> Result<Cells> {
        self.pack(cells, grid, Some(dtype), |text, data| {
            quick(text).map(|bytes| data.extend_from_slice(&bytes)).is_some()
        })
    }

    /// Numbers of a dtype, or with none text, in one buffer. `quick` adds a cell if it can.
    fn pack(
        &self,
        cells: &[Cell],
        grid: &mut Grid,
        dtype: Option<DType>,
        quick: impl Fn(&str, &mut Vec<u8>) -> bool,
    ) -> Result<Cells> {
        let mut data = Vec::with_capacity(match dtype {
            Some(dtype) => dtype.size() * cells.len(),
            None => cells.iter().map(|cell| cell.text.len()).sum(),
        });
        let mut sizes = vec![NULL; grid.lines.len()];
        for cell in cells {
            let start = data.len();
            if !quick(&cell.text, &mut data) {
                match self.value(cell, grid) {
                    Value::Null => continue,
                    Value::Text(text) if dtype.is_none() => data.extend_from_slice(text.as_bytes()),
                    Value::Tensor(one) if Some(one.dtype()) == dtype && one.shape().is_empty() => {
                        data.extend_from_slice(one.data());
                    }
                    _ => {
                        self.fail(cell, self.parser.refuse(&cell.text), grid);
                        continue;
                    }
                }
            }
            let size = u32::try_from(data.len() - start).ok().filter(|size| *size != NULL);
            sizes[cell.row as usize] = size.ok_or_else(|| Error::invalid("a cell has 4 GiB"))?;
        }
        let form = Form::new(Codec::Raw, dtype.unwrap_or(DType::U8), []);
        let table = match dtype.map(DType::size) {
            Some(size) if data.len() == size * sizes.len() => {
                RowTable::repeat(Some(&form), size as u64, sizes.len())
            }
            _ => {
                let sizes = sizes.iter().map(|&size| (size != NULL).then_some(size.into()));
                RowTable::of_one_form(&form, sizes)
            }
        };
        let content = if dtype.is_some() { Content::Array } else { Content::Text };
        CellBuffer::new(content, table, data.into()).map(Cells::from)
    }

    fn values(&self, cells: &[Cell], grid: &mut Grid) -> Cells {
        let mut values = vec![Value::Null; grid.lines.len()];
        for cell in cells {
            values[cell.row as usize] = self.value(cell, grid);
        }
        values.into()
    }

    fn value(&self, cell: &Cell, grid: &mut Grid) -> Value {
        let row = &mut RowWarnings { row: cell.row as usize, all: &mut grid.warnings };
        let value = match self.mark {
            _ if let Some(iso) = self.dates.and_then(|order| to_iso(cell.text.trim(), order)) => {
                row.warn("dates were read as if they were written like 2024-01-31".into());
                self.parser.text(&iso, row)
            }
            Some(mark) => csv_value(&self.parser, cell, mark, row),
            None => self.parser.json(&cell.text, row),
        };
        let column = &self.parser.column;
        match value {
            Ok(value) if column.kind() == Kind::Json && !is_shallow(&cell.text) => {
                let admitted = column.admit(value);
                admitted.map_err(|error| grid.faults.push((cell.row as usize, error)))
            }
            value => value.map_err(|error| self.fail(cell, error, grid)),
        }
        .unwrap_or_default()
    }

    fn fail(&self, cell: &Cell, error: Error, grid: &mut Grid) {
        grid.faults.push((cell.row as usize, error.in_column(self.parser.column.name())));
    }
}

/// Whether JSON has too few brackets to nest too deeply.
fn is_shallow(json: &str) -> bool {
    memchr2_iter(b'[', b'{', json.as_bytes()).nth(MAX_LEVELS).is_none()
}

fn copy(text: &str, data: &mut Vec<u8>) -> bool {
    data.extend_from_slice(text.as_bytes());
    true
}

fn csv_value(parser: &Parser, cell: &Cell, mark: Mark, row: &mut dyn Warn) -> Result<Value> {
    let (column, text) = (&parser.column, cell.text.trim());
    let takes_any = column.nesting() == 0
        && (column.kind() == Kind::Text || column.kind().content() == Content::Bytes);
    if takes_any || (column.kind() == Kind::Label && column.is_scalar() && !text.is_empty()) {
        return parser.text(&cell.text, row);
    }
    if text.is_empty() {
        return Ok(Value::Null);
    }
    if is_missing(text) && !(column.kind() == Kind::Json && text == "null") {
        row.warn(format!("{} in column {:?} was read as NULL", shown(text), column.name()).into());
        return Ok(Value::Null);
    }
    if column.kind() != Kind::Tensor || text.starts_with('[') {
        return parser.text(&cell.text, row);
    }
    let Some(number) = normalise(text, mark) else {
        // Under a decimal comma, Rust's own reading of 1.5 would be a guess.
        if mark == Mark::Comma && text.contains('.') {
            let text = shown(text);
            return Err(Error::invalid(format!("{text} is no number with a decimal comma")));
        }
        return parser.text(text, row);
    };
    match mark {
        Mark::Comma if text.contains([',', '.']) => {
            row.warn("numbers were read with a decimal comma".into());
        }
        Mark::Point if text.contains(',') => {
            row.warn("commas in numbers were read as thousands".into());
        }
        _ => {}
    }
    parser.text(&number, row)
}
