//! Mixes as text, which is written as transforms are.

use std::str::FromStr;

use cenote_format::{Error, Result};

use super::{Method, Mix};
use crate::transform::{names::outside_brackets, values::list};

impl FromStr for Mix {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text.trim()).ok_or_else(|| {
            Error::invalid(format!(
                "{text:?} is not a mix such as mixup:0.2, cutmix:1:p=0.5, \
                 one-of:weights=1/3(mixup:0.2|cutmix:1) or \
                 mosaic:640:scale=0.5/1.5:translate=0.1:fill=114"
            ))
        })
    }
}

fn parse(text: &str) -> Option<Mix> {
    let (head, inner) = match text.split_once('(') {
        Some((head, inner)) => (head, Some(inner.strip_suffix(')')?)),
        None => (text, None),
    };
    let mut parts = head.split(':').map(str::trim);
    let mut mix = match (parts.next()?, inner) {
        ("mixup", None) => Mix::mixup(parts.next()?.parse().ok()?),
        ("cutmix", None) => Mix::cutmix(parts.next()?.parse().ok()?),
        ("mosaic", None) => Mix::mosaic_with(pair(parts.next()?)?, 0.5..=1.5, 0.1, 114),
        ("one-of", Some(inner)) => {
            let choices = outside_brackets(inner, '|').map(|choice| parse(choice.trim()));
            Mix::one_of(choices.collect::<Option<Vec<_>>>()?)
        }
        _ => return None,
    };
    for option in parts {
        let (name, value) = option.split_once('=')?;
        match (name, &mut mix.method) {
            ("p", _) => mix.probability = value.parse().ok()?,
            ("scale", Method::Mosaic(mosaic)) => mosaic.scale = pair(value)?,
            ("translate", Method::Mosaic(mosaic)) => mosaic.translate = value.parse().ok()?,
            ("fill", Method::Mosaic(mosaic)) => mosaic.fill = value.parse().ok()?,
            ("mask-fill" | "mask_fill", Method::Mosaic(mosaic)) => {
                mosaic.mask_fill = value.parse().ok()?
            }
            ("weights", Method::OneOf(choices)) => {
                let weights =
                    list(value).filter(|weights: &Vec<f64>| weights.len() == choices.len())?;
                choices.iter_mut().zip(weights).for_each(|(choice, weight)| choice.1 = weight);
            }
            _ => return None,
        }
    }
    Some(mix)
}

/// One number stands for both.
fn pair<T: FromStr + Copy>(text: &str) -> Option<[T; 2]> {
    match list(text)?[..] {
        [both] => Some([both, both]),
        [first, second] => Some([first, second]),
        _ => None,
    }
}
