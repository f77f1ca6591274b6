//! Images on a terminal, as coloured half blocks: two pixels a character.

use std::fmt::Write;

use cenote::{
    Cell, Column, Error, Kind, Result,
    media::{Recipe, Rect, Renderer},
    tql::Rows,
};
use console::Term;

use crate::{
    results::in_brief,
    terminal::{print, say},
};

/// How many rows are drawn.
const ROWS: usize = 4;

/// Draws the first image of each of the first rows, over the row's cells.
pub(super) async fn show(mut rows: Rows) -> Result<()> {
    let columns = rows.schema().to_vec();
    let (mut left, mut drawn) = (ROWS, false);
    while left > 0
        && let Some(batch) = rows.next().await?
    {
        let taken = batch.first().map_or(0, Vec::len).min(left);
        for (row, texts) in in_brief(&columns, &batch, taken).await?.into_iter().enumerate() {
            let mut cells = columns.iter().zip(batch.iter().map(|cells| &cells[row]));
            let Some((cell, size)) =
                cells.find_map(|(column, cell)| Some((cell, size(column, cell)?)))
            else {
                continue;
            };
            print(draw(cell, size).await?)?;
            say(texts.join("  "))?;
            drawn = true;
        }
        left -= taken;
    }
    match drawn {
        true => Ok(()),
        false => Err(Error::invalid("the query's first rows hold no image to show")),
    }
}

/// Its height and width, if it can be drawn.
fn size(column: &Column, cell: &Cell) -> Option<(usize, usize)> {
    let is_pixels = matches!(column.kind(), Kind::Image | Kind::Tensor);
    match cell.form().filter(|_| is_pixels && column.nesting() == 0)?.shape[..] {
        [height, width] | [height, width, 1..=4] if height > 0 && width > 0 => {
            Some((height, width))
        }
        _ => None,
    }
}

async fn draw(cell: &Cell, (height, width): (usize, usize)) -> Result<String> {
    let (lines, letters) = Term::stdout().size();
    let room = (f64::from(lines.saturating_sub(4).clamp(4, 40)) * 2.0, f64::from(letters));
    let scale = f64::min(room.0 / height as f64, room.1 / width as f64);
    let recipe = Recipe::new(
        Rect::whole(height, width),
        ((height as f64 * scale / 2.0) as usize).max(1) * 2,
        ((width as f64 * scale) as usize).max(1),
    );
    let mut pixels = vec![0; recipe.height * recipe.width * 3];
    Renderer::new().preview(&cell.read().await?, &recipe, &mut pixels)?;

    let line = |two_rows: &[u8]| {
        let (upper, lower) = two_rows.split_at(recipe.width * 3);
        let mut line = String::new();
        for ([r, g, b], [r2, g2, b2]) in upper.as_chunks().0.iter().zip(lower.as_chunks().0) {
            _ = write!(line, "\x1b[38;2;{r};{g};{b};48;2;{r2};{g2};{b2}m▀");
        }
        line + "\x1b[0m"
    };
    Ok(pixels.chunks(recipe.width * 6).map(line).collect::<Vec<_>>().join("\n"))
}
