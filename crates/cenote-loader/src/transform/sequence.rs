//! The order in which a column's transforms run.

use cenote_format::{Error, Result};
use cenote_media::Decoding;

use super::{Operation, Transform, chain::Chain, finish::Finish, timing::Time};

/// A step after the chain that decodes.
#[derive(Clone, Debug)]
pub(crate) enum Late {
    Finish(Finish),
    /// What follows a closure, or erases normalised values.
    Pixels(Chain),
}

impl Late {
    pub(crate) fn as_finish(&self) -> Option<&Finish> {
        if let Self::Finish(step) = self { Some(step) } else { None }
    }

    pub(crate) fn as_chain(&self) -> Option<&Chain> {
        if let Self::Pixels(chain) = self { Some(chain) } else { None }
    }

    pub(crate) fn is_closure(&self) -> bool {
        matches!(self, Self::Finish(Finish::Map(_)))
    }

    pub(crate) fn is_channels_first(&self) -> bool {
        matches!(self, Self::Finish(Finish::ChannelsFirst))
    }
}

/// Sorts the steps that are not in time into the chain that decodes and those after it.
///
/// A step on pixels goes before the changes of values and axes, which is cheaper and differs only
/// in rounding. But it stays after a closure, and erasing stays after a change of values.
pub(crate) fn arrange(transforms: &[Transform], decoding: Decoding) -> Result<(Chain, Vec<Late>)> {
    let mut chain = Chain { steps: Vec::new(), decoding };
    let mut late = Vec::new();
    for (place, step) in transforms.iter().enumerate() {
        if let Some(earlier) = obstacle(step, &transforms[..place]) {
            return Err(Error::invalid(format!("put {step} before {earlier}")));
        } else if let Operation::Finish(step) = &step.operation {
            late.push(Late::Finish(step.clone()));
        } else if step.is_on_pixels() {
            let alone = || Late::Pixels(Chain { steps: vec![step.clone()], ..Chain::default() });
            let start = late.iter().rposition(Late::is_closure).map_or(0, |at| at + 1);
            if step.erases() && transforms[..place].iter().rev().take_while(is_native).any(scales) {
                // Erasing wants the channels last.
                let turns: Vec<Late> =
                    late.extract_if(start.., |it| it.is_channels_first()).collect();
                late.push(alone());
                late.extend(turns);
            } else if start == 0 {
                chain.steps.push(step.clone());
            } else if let Some(Late::Pixels(chain)) = late.get_mut(start) {
                chain.steps.push(step.clone());
            } else {
                late.insert(start, alone());
            }
        }
    }
    Ok((chain, late))
}

fn is_native(step: &&Transform) -> bool {
    !matches!(step.operation, Operation::Finish(Finish::Map(_)))
}

/// Whether it changes the values' dtype or range.
fn scales(step: &Transform) -> bool {
    use Finish::{DType, Normalize, ToFloat};
    matches!(step.operation, Operation::Finish(ToFloat | Normalize { .. } | DType(_)))
}

/// An earlier transform that this one can only come before.
fn obstacle<'a>(step: &Transform, earlier: &'a [Transform]) -> Option<&'a Transform> {
    let first = |test: fn(&Operation) -> bool| earlier.iter().find(|it| test(&it.operation));
    let is_turn = |it: &Operation| matches!(it, Operation::Finish(Finish::ChannelsFirst));
    match &step.operation {
        Operation::Time(step) => {
            let window = first(|it| matches!(it, Operation::Time(Time::Window { .. })));
            let window = window.filter(|_| matches!(step, Time::Resample(_)));
            return window.or(first(|it| matches!(it, Operation::Finish(_))));
        }
        Operation::Finish(Finish::Normalize { .. }) => return first(is_turn),
        _ if !step.is_on_pixels() => return None,
        _ => {}
    }
    let native = earlier.iter().rev().take_while(is_native).count();
    let (mapped, native) = earlier.split_at(earlier.len() - native);
    if let Some(turn) = mapped.iter().find(|it| is_turn(&it.operation)) {
        return Some(turn);
    } else if !step.moves() && !step.recolours() {
        return None;
    }
    // Colours and fills are levels of 255, and nothing goes before erasing that has stayed late.
    let needs_levels = step.recolours() || step.fills();
    native.iter().skip_while(|it| !scales(it)).find(|it| {
        let is_to_float = matches!(it.operation, Operation::Finish(Finish::ToFloat));
        it.erases() || (scales(it) && (step.erases() || (needs_levels && !is_to_float)))
    })
}
