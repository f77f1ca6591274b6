//! Subscripts on tensors, sequences and JSON.

use cenote_format::{Column, Content, DType, Error, Kind, Result, Value};
use datafusion::logical_expr::Expr;

use super::{
    Function, SUBSCRIPT,
    call::{Body, Call, Read, may_be_stored, read},
    json, lanes,
    operators::single,
    selection::{self, Selection},
};
use crate::types::{self, Axes, Typed};

pub(super) const FUNCTIONS: &[Function] = &[Function(SUBSCRIPT, 2..=usize::MAX, bind)];

/// What stands between two commas of a subscript.
#[derive(Clone, Copy)]
pub(crate) enum Item<T> {
    /// A number, a list of numbers or a mask.
    At(T),
    Slice([Option<T>; 3]),
    Ellipsis,
    NewAxis,
}

/// The items of a pattern such as `_:_, ...`, which has a `_` for each of the values.
fn parse<T>(pattern: &str, values: impl IntoIterator<Item = T>) -> Result<Vec<Item<T>>> {
    let mut values = values.into_iter();
    let item = |text: &str| {
        let mut parts = text.split(':').map(|part| if part == "_" { values.next() } else { None });
        match text {
            "..." => Some(Item::Ellipsis),
            "None" => Some(Item::NewAxis),
            "_" => parts.next()?.map(Item::At),
            _ => text
                .contains(':')
                .then(|| Item::Slice(std::array::from_fn(|_| parts.next().flatten()))),
        }
    };
    let items: Option<Vec<_>> = pattern.split(", ").map(item).collect();
    items
        .ok_or_else(|| Error::invalid("each item of a subscript is an index, a slice, ... or None"))
}

/// The items of a subscript, from the arguments after the first.
pub(crate) fn items(args: &[Value]) -> Result<Vec<Item<&Value>>> {
    parse(args.first().and_then(Value::as_str).unwrap_or_default(), args.iter().skip(1))
}

fn bind(_: &str, mut args: Vec<Typed>) -> Result<Typed> {
    let mut bounds = args.split_off(2.min(args.len()));
    let [target, pattern] = super::exactly(args)?;
    let text = pattern.as_constant().unwrap_or_default();
    let text = text.as_str().unwrap_or_default();
    if target.is_null() {
        return Ok(target);
    }
    if target.is_json() {
        return match parse(text, bounds)?.as_slice() {
            [Item::At(key)] => json::member(target, single(key.clone(), "a subscript of JSON")?),
            _ => Err(Error::invalid("JSON takes one key or index at a time, as in j['k'][0]")),
        };
    }
    for item in parse(text, &mut bounds)? {
        match item {
            Item::At(index) => *index = read(check_index(index.clone())?),
            Item::Slice(bounds) => {
                for bound in bounds.into_iter().flatten() {
                    *bound = check_index(single(bound.clone(), "a bound of a slice")?)?;
                }
            }
            _ => {}
        }
    }
    let items = parse(text, &bounds)?;
    if items.iter().filter(|item| matches!(item, Item::Ellipsis)).count() > 1 {
        return Err(Error::invalid("a subscript takes at most one ..."));
    }
    let returns = result_type(&target.column, &items)?;
    let may_be_encoded = target.column.kind().content() == Content::Media;
    let reads = (may_be_stored(&target) || may_be_encoded).then_some(Read::Region);
    let kernel = |args: &[Value], call: &Call| {
        select(&args[0], &self::items(&args[1..])?, call.args[0].kind())
    };
    let call = Call::new(SUBSCRIPT, returns, Body::Rows(kernel)).with_read(reads);
    Ok(call.on([target, pattern].into_iter().chain(bounds).collect()))
}

/// The shape of a part of a tensor, if the value is one, from the tensor's own shape.
pub(super) fn shape_of(value: &Typed, returns: &Column) -> Option<Typed> {
    let (part, Expr::ScalarFunction(function)) = (Call::of(&value.expr)?, &value.expr) else {
        return None;
    };
    if part.name != SUBSCRIPT || part.args[0].nesting() > 0 {
        return None;
    }
    let args = function.args.iter().zip(&part.args);
    let mut args = args.map(|(expr, column)| Typed::new(expr.clone(), column.clone()));
    let args = [super::shape::shape(args.next()?)].into_iter().chain(args).collect();
    let kernel = |args: &[Value], call: &Call| {
        let whole = lanes::ints(&call.tensor(args, 0)?)?;
        let whole: Vec<usize> = whole.into_iter().map(|axis| axis as usize).collect();
        let shape = Selection::new(&items(&args[1..])?, &whole)?.map(|part| part.shape());
        Ok(shape.map(|shape| shape.iter().map(|&axis| axis as i64).collect::<Vec<_>>()).into())
    };
    Some(Call::new("shape of part", returns.clone(), Body::Rows(kernel)).on(args))
}

fn check_index(index: Typed) -> Result<Typed> {
    let is_empty = lanes::axes(&index).is_some_and(|axes| axes.contains(&Some(0)));
    match index.dtype() {
        Some(DType::Bool) if index.has_items() => Ok(index),
        Some(dtype) if dtype.is_integer() || is_empty => Ok(index),
        _ if index.is_null() => Ok(index),
        Some(dtype) if dtype.is_float() => Err(Error::invalid(format!(
            "an index must be an integer, not {dtype}; DIV divides integers"
        ))),
        _ => Err(Error::invalid(format!(
            "an index is an integer, a list of them or a mask, not {}",
            index.describe()
        ))),
    }
}

fn is_list(item: &Item<&Typed>) -> bool {
    matches!(item, Item::At(index) if index.has_items())
}

fn result_type(column: &Column, items: &[Item<&Typed>]) -> Result<Column> {
    let (first, rest) = match items {
        [] | [Item::Ellipsis] => return Ok(column.clone()),
        [first, rest @ ..] => (first, rest),
    };
    if column.nesting() > 0 {
        let item = types::item_of(column);
        return match first {
            Item::At(_) if !is_list(first) => result_type(&item, rest),
            Item::NewAxis => Err(Error::invalid("a sequence takes no new axis")),
            Item::At(_) if rest.iter().any(is_list) => {
                Err(Error::invalid("a sequence takes one list of indexes at a time"))
            }
            Item::Ellipsis => Ok(result_type(&item, items)?.into_sequence()),
            _ if rest.is_empty() => Ok(column.clone()),
            _ => Ok(result_type(&item, rest)?.into_sequence()),
        };
    }
    let Some(dtype) = column.dtype() else {
        return Err(Error::invalid(format!(
            "{} takes no subscript; SUBSTR takes a part of text",
            column.kind()
        )));
    };
    let axes = result_axes(types::axes(column), items)?;
    let same_rank = axes.as_ref().map(Vec::len) == column.shape().map(<[_]>::len);
    let is_whole =
        |item: &Item<&Typed>| matches!(item, Item::Ellipsis | Item::Slice([None, None, None]));
    let only_crops = items.iter().all(|item| matches!(item, Item::Slice(_) | Item::Ellipsis));
    let is_frame = matches!(first, Item::At(_))
        && !is_list(first)
        && rest.iter().all(|item| matches!(item, Item::Slice(_)));
    if column.kind() == Kind::Video && is_frame {
        return Ok(types::reshaped(&Column::image("").with_dtype(dtype), axes));
    }
    let keeps_kind = match column.kind() {
        Kind::Label => true,
        kind if kind.content() == Content::Media || kind == Kind::InstanceMasks => {
            let picks_last = matches!(items.split_last(), Some((last, rest)) if is_list(last) && !rest.iter().any(|item| matches!(item, Item::At(_) | Item::NewAxis)));
            same_rank && (only_crops || picks_last || rest.iter().all(is_whole))
        }
        _ => same_rank && !matches!(first, Item::Ellipsis) && rest.iter().all(is_whole),
    };
    Ok(if keeps_kind { types::reshaped(column, axes) } else { types::tensor(dtype, axes) })
}

/// What [`Selection::shape`] will be, as far as types and constants tell.
fn result_axes(source: Axes, items: &[Item<&Typed>]) -> Result<Axes> {
    let Some(source) = source else { return Ok(None) };
    let (mut widths, mut listed) = (Vec::new(), Some(Vec::new()));
    for item in items {
        widths.push(match item {
            Item::At(index) => {
                let Some(axes) = lanes::axes(index) else { return Ok(None) };
                let (width, axes) = if index.dtype() == Some(DType::Bool) {
                    (axes.len(), vec![None])
                } else {
                    (1, axes)
                };
                listed = lanes::broadcast_axes(listed, Some(axes))?;
                width
            }
            Item::Slice(_) => 1,
            Item::Ellipsis | Item::NewAxis => 0,
        });
    }
    let named = widths.iter().sum();
    let skipped =
        source.len().checked_sub(named).ok_or_else(|| selection::too_many(named, source.len()))?;
    let (mut axes, mut axis, mut place) = (Vec::new(), 0, None);
    for (item, width) in items.iter().zip(widths) {
        match item {
            Item::At(_) => place = place.or(Some(axes.len())),
            Item::Slice(bounds) => {
                let constants = bounds.map(|bound| bound.map(Typed::as_constant));
                let length = source[axis].filter(|_| !constants.contains(&Some(None)));
                let constants = constants.each_ref().map(|bound| bound.as_ref()?.as_ref());
                axes.push(
                    length.map(|length| selection::slice_length(&constants, length)).transpose()?,
                );
            }
            Item::Ellipsis => {
                axes.extend(&source[axis..axis + skipped]);
                axis += skipped;
            }
            Item::NewAxis => axes.push(Some(1)),
        }
        axis += width;
    }
    axes.extend(&source[axis..]);
    let place = place.filter(|_| selection::are_adjacent(items)).unwrap_or(0);
    axes.splice(place..place, listed.into_iter().flatten());
    Ok(Some(axes))
}

fn select(value: &Value, items: &[Item<&Value>], kind: Kind) -> Result<Value> {
    match (value, items) {
        (Value::Null, _) | (_, [] | [Item::Ellipsis]) => Ok(value.clone()),
        (Value::Sequence(all), [Item::Ellipsis, ..]) => all
            .iter()
            .map(|one| select(one, items, kind))
            .collect::<Result<_>>()
            .map(Value::Sequence),
        (Value::Sequence(all), [first, rest @ ..]) => {
            let Some(selection) = Selection::new(&[*first], &[all.len()])? else {
                return Ok(Value::Null);
            };
            let mut picked =
                selection.positions().into_iter().map(|at| select(&all[at], rest, kind));
            match selection.shape().len() {
                0 => picked.next().unwrap_or(Ok(Value::Null)),
                1 => picked.collect::<Result<_>>().map(Value::Sequence),
                _ => Err(Error::invalid("a sequence takes a flat list of indexes")),
            }
        }
        (Value::Media(media), _) => select(&cenote_media::decode(kind, media)?.into(), items, kind),
        _ => {
            let tensor = types::stacked(value, DType::F64)?;
            Selection::new(items, tensor.shape())?
                .map(|selection| selection.gather(&tensor, &[]))
                .transpose()
                .map(Value::from)
        }
    }
}
