//! The first rows, for people to look at.

use cenote::engine::locate_column;
use cenote::{
    Cell, Codec, Column, DType, Kind, Result, RowSource, Tensor,
    media::{Recipe, Rect, Renderer, encode},
};

use crate::rows::ID;

/// The longer side of a thumbnail.
const SIDE: usize = 96;
/// A larger image is described, and not read.
const MAX_PIXELS: usize = 50_000_000;

/// For each row and column, from `_id` on: the cell in words, and perhaps as a PNG.
pub(crate) type Table = Vec<Vec<(String, Option<Vec<u8>>)>>;

pub(crate) async fn first_rows(source: &dyn RowSource, rows: u64, pictures: bool) -> Result<Table> {
    let positions: Vec<u64> = (0..rows.min(source.len())).collect();
    let mut columns = vec![Column::scalar(ID, DType::I64)];
    let mut cells = vec![locate_column(source, ID, &positions[..].into(), 0).await?.into_cells()?];
    for column in source.schema().columns() {
        columns.push(column.clone());
        cells.push(source.locate(column.name(), &positions).await?);
    }
    let mut table = Table::new();
    for (row, texts) in (0..).zip(cenote_cli::in_brief(&columns, &cells, positions.len()).await?) {
        let mut line = Vec::new();
        for ((column, cells), text) in columns.iter().zip(&cells).zip(texts) {
            let is_picture = pictures && column.kind() == Kind::Image && column.nesting() == 0;
            line.push((text, if is_picture { thumbnail(&cells[row]).await } else { None }));
        }
        table.push(line);
    }
    Ok(table)
}

/// There is none for an image that cannot be read or drawn: its words stand in.
async fn thumbnail(cell: &Cell) -> Option<Vec<u8>> {
    let [height, width, _] = cell.form()?.shape[..] else { return None };
    if !(1..=MAX_PIXELS).contains(&height.saturating_mul(width)) {
        return None;
    }
    let fit = |side: usize| (side * SIDE / height.max(width)).max(1);
    let crop = Rect { top: 0, left: 0, height, width };
    let (height, width) = (fit(height), fit(width));
    let recipe = Recipe::new(crop, height, width);
    let (image, mut pixels) = (cell.read().await.ok()?, vec![0; height * width * 3]);
    Renderer::new().preview(&image, &recipe, &mut pixels).ok()?;
    let pixels = Tensor::from_vec([height, width, 3], pixels).ok()?;
    Some(encode(&pixels, Codec::Png).ok()?.bytes().to_vec())
}
