//! Whether an expression leaves pixels and coordinates where they are stored.

use cenote_dataset::engine::Framing;
use cenote_format::{Column, Kind};
use datafusion::logical_expr::Expr;

use super::{Call, SUBSCRIPT};

pub(crate) fn framing(expr: &Expr) -> Framing {
    let function = match expr {
        Expr::ScalarFunction(function) => function,
        Expr::Alias(alias) => return framing(&alias.expr),
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, result)| result);
            return furthest(results.chain(&case.else_expr).map(|result| &**result));
        }
        _ => return Framing::Stored,
    };
    let Some(call) = Call::of(expr) else { return furthest(function.args.iter()) };
    let by_call = match call.name {
        "resize" => Framing::Resized,
        SUBSCRIPT if slices_plane(&call.args[0], &function.args[1]) => Framing::Moved,
        SUBSCRIPT | "stored" | "read" | "payload" | "locate" => Framing::Stored,
        _ if has_coordinates(&call.returns) => Framing::Moved,
        _ => Framing::Stored,
    };
    let args = function.args.iter().zip(&call.args);
    let placed = args.filter(|(_, column)| plane_of(column).is_some() || has_coordinates(column));
    by_call.max(furthest(placed.map(|(arg, _)| arg)))
}

fn furthest<'a>(exprs: impl Iterator<Item = &'a Expr>) -> Framing {
    exprs.map(framing).max().unwrap_or_default()
}

fn has_coordinates(column: &Column) -> bool {
    matches!(column.kind(), Kind::Boxes { .. } | Kind::Polygons | Kind::Keypoints | Kind::Points)
}

/// The axis of the height, and the number of axes.
fn plane_of(column: &Column) -> Option<(usize, usize)> {
    let (height, rank) = match column.kind() {
        Kind::Image => (0, 3),
        Kind::Mask => (0, 2),
        Kind::InstanceMasks => (1, 3),
        Kind::Video => (1, 4),
        _ => return None,
    };
    Some((height + column.nesting(), rank + column.nesting()))
}

/// Whether a subscript's pattern, such as `:, _:_, ...`, has a value for the height or the width.
fn slices_plane(column: &Column, pattern: &Expr) -> bool {
    let Some((height, rank)) = plane_of(column) else { return false };
    let pattern = pattern.as_literal().and_then(|text| text.try_as_str()?).unwrap_or_default();
    let mut items: Vec<&str> = pattern.split(", ").filter(|item| *item != "None").collect();
    if let Some(at) = items.iter().position(|item| *item == "...") {
        items.splice(at..=at, vec![":"; (rank + 1).saturating_sub(items.len())]);
    }
    items.iter().skip(height).take(2).any(|item| item.contains('_'))
}
