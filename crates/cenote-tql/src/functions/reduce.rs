//! Reductions inside a row, over all axes or one.

use cenote_format::{DType, Element, Error, Result, Tensor, Value};

use super::{
    Function,
    call::{Call, call},
    lanes,
    operators::single,
};
use crate::types::{self, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("asum", 1..=2, bind),
    Function("prod", 1..=2, bind),
    Function("mean", 1..=2, bind),
    Function("std", 1..=2, bind),
    Function("amin", 1..=2, bind),
    Function("amax", 1..=2, bind),
    Function("argmin", 1..=2, bind),
    Function("argmax", 1..=2, bind),
    Function("any", 1..=2, bind),
    Function("all", 1..=2, bind),
    Function("all_strict", 1..=2, bind),
    Function("l1_norm", 1..=2, bind),
    Function("l2_norm", 1..=2, bind),
    Function("linf_norm", 1..=2, bind),
];

/// An axis that may count from the end.
pub(super) fn axis(given: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    match (-rank..rank).contains(&given) {
        true => Ok(given.rem_euclid(rank) as usize),
        false => Err(Error::invalid(format!("there is no axis {given}: the tensor has {rank}"))),
    }
}

pub(super) fn bind(name: &'static str, mut args: Vec<Typed>) -> Result<Typed> {
    let own = lanes::numeric(&args[0])?;
    let dtype = match name {
        "any" | "all" | "all_strict" => DType::Bool,
        "amin" | "amax" => own,
        "argmin" | "argmax" => DType::I64,
        "asum" | "prod" if !own.is_float() => DType::I64,
        _ => DType::F64,
    };
    // On a plain number, SQL's aggregate or quantifier is the likelier meaning.
    if !args[0].has_items() && (own, dtype) != (DType::Bool, DType::Bool) && !args[0].is_null() {
        return Err(Error::invalid(format!(
            "it reduces a tensor inside each row, and this is one {}; across rows, use SQL's SUM, AVG, MIN, MAX or STDDEV",
            args[0].describe()
        )));
    }
    if name.ends_with("norm") && args.len() == 1 {
        return super::vector::bind(name, args);
    }
    let mut axes = Some(Vec::new());
    if args.len() == 2 {
        args[1] = single(args[1].clone(), "an axis")?;
        if !args[1].dtype().is_some_and(DType::is_integer) {
            return Err(Error::invalid(format!(
                "an axis is an integer, not {}",
                args[1].describe()
            )));
        }
        axes = lanes::axes(&args[0]);
        if let Some(axes) = &mut axes {
            match args[1].as_constant().and_then(|axis| axis.as_i64()) {
                Some(given) => drop(axes.remove(axis(given, axes.len())?)),
                None => *axes = vec![None; axes.len().saturating_sub(1)],
            }
        }
    }
    Ok(call(name, args, types::tensor(dtype, axes), reduce))
}

fn reduce(args: &[Value], call: &Call) -> Result<Value> {
    let tensor = call.tensor(args, 0)?;
    let given =
        args.get(1).map(|given| axis(given.as_i64().unwrap_or(i64::MAX), tensor.shape().len()));
    let lines = Lines { shape: tensor.shape(), axis: given.transpose()? };
    let is_integer = !tensor.dtype().is_float();
    let overflow = |value: Value| {
        if value.is_null() { Err(Error::invalid("integer overflow")) } else { Ok(value) }
    };
    let sum =
        |line: &[f64], term: fn(f64) -> f64| line.iter().fold(0.0, |sum, &value| sum + term(value));
    let mean =
        |line: &[f64]| (!line.is_empty()).then(|| sum(line, |value| value) / line.len() as f64);
    let (least, floats) = (call.name.ends_with("min"), || lanes::floats(&tensor));
    match call.name {
        "any" => lines.map(lanes::truths(&tensor), |line| Some(line.contains(&true))),
        "all" => lines.map(lanes::truths(&tensor), |line| Some(!line.contains(&false))),
        "all_strict" => lines
            .map(lanes::truths(&tensor), |line| Some(!line.is_empty() && !line.contains(&false))),
        "asum" if is_integer => lines
            .map(lanes::ints(&tensor)?, |line| {
                line.iter().try_fold(0i64, |sum, &value| sum.checked_add(value))
            })
            .and_then(overflow),
        "prod" if is_integer => lines
            .map(lanes::ints(&tensor)?, |line| {
                line.iter().try_fold(1i64, |all, &value| all.checked_mul(value))
            })
            .and_then(overflow),
        "amin" | "amax" if is_integer => {
            lines.map(lanes::ints(&tensor)?, |line| extreme(line, least).map(|at| line[at]))
        }
        "argmin" | "argmax" if is_integer => {
            lines.map(lanes::ints(&tensor)?, |line| extreme(line, least).map(|at| at as i64))
        }
        "amin" | "amax" => lines.map(floats(), |line| extreme(line, least).map(|at| line[at])),
        "argmin" | "argmax" => lines.map(floats(), |line| extreme(line, least).map(|at| at as i64)),
        "asum" => lines.map(floats(), |line| Some(sum(line, |value| value))),
        "prod" => lines.map(floats(), |line| Some(line.iter().product::<f64>())),
        "mean" => lines.map(floats(), mean),
        "std" => lines.map(floats(), |line| {
            let centre = mean(line)?;
            Some(
                (line.iter().map(|value| (value - centre).powi(2)).sum::<f64>()
                    / line.len() as f64)
                    .sqrt(),
            )
        }),
        "l1_norm" => lines.map(floats(), |line| Some(sum(line, f64::abs))),
        "l2_norm" => lines.map(floats(), |line| Some(sum(line, |value| value * value).sqrt())),
        _ => lines.map(floats().into_iter().map(f64::abs).collect(), |line| {
            Some(extreme(line, false).map_or(0.0, |at| line[at]))
        }),
    }
}

/// The place of the first least or greatest element, or of the first NaN.
fn extreme<T: PartialOrd>(line: &[T], least: bool) -> Option<usize> {
    let is_nan = |value: &T| value.partial_cmp(value).is_none();
    let beats = |new: &T, best: &T| {
        !is_nan(best) && (is_nan(new) || if least { new < best } else { new > best })
    };
    (0..line.len()).reduce(|best, at| if beats(&line[at], &line[best]) { at } else { best })
}

/// The lines of an array along one axis, or the whole array as one line.
struct Lines<'a> {
    shape: &'a [usize],
    axis: Option<usize>,
}

impl Lines<'_> {
    /// One result for each line, or NULL if a line has none.
    fn map<T: Copy, R: Element>(
        &self,
        elements: Vec<T>,
        reduce: impl Fn(&[T]) -> Option<R>,
    ) -> Result<Value> {
        let Some(axis) = self.axis else { return Ok(reduce(&elements).into()) };
        let (length, inner) = (self.shape[axis], self.shape[axis + 1..].iter().product::<usize>());
        let shape = [&self.shape[..axis], &self.shape[axis + 1..]].concat();
        let mut line = Vec::new();
        let results = (0..lanes::count(&shape)?).map(|at| {
            let start = at / inner * length * inner + at % inner;
            line.clear();
            line.extend((0..length).map(|step| elements[start + step * inner]));
            reduce(&line)
        });
        results
            .collect::<Option<Vec<R>>>()
            .map(|results| Tensor::from_vec(shape, results))
            .transpose()
            .map(Value::from)
    }
}
