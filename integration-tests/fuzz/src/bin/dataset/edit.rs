//! A few bytes of input as a change to one stored value.

use rmpv::Value;

use crate::records::{Objects, Place, children};

pub const EDIT_SIZE: usize = 6;

/// Names of kinds, codecs, dtypes and other variants.
const WORDS: &str = "tensor embedding text json bytes timestamp label image boxes3d mask \
    instance_masks polygons keypoints points video audio volume point_cloud raw png jpeg tiff wav \
    mp4 ply nifti bool uint8 int16 int32 int64 float16 float32 float64 whole indexed linked n main";

pub fn apply(bytes: [u8; EDIT_SIZE], places: &[Place], objects: &mut Objects) {
    let [low, high, operation, byte, other_low, other_high] = bytes;
    let place = &places[usize::from(u16::from_le_bytes([low, high])) % places.len()];
    let other = usize::from(u16::from_le_bytes([other_low, other_high]));
    let mut new = place.value.clone();
    match (&mut new, operation % 8) {
        (_, 0) => new = places[other % places.len()].value.clone(),
        (Value::Integer(_) | Value::Nil, 1) => new = (byte % 8).into(),
        (Value::Integer(number), 2) => {
            let number = number.as_i64().unwrap_or(-1);
            new = number.wrapping_add(i64::from(byte % 8) - 4).into();
        }
        (Value::Integer(_), 3) => new = (i64::MIN >> (byte % 64)).into(),
        (Value::Integer(_) | Value::Nil, _) => {
            let bits = [8, 16, 18, 24, 31, 32, 40, 48, 62, 63, 64, 64][usize::from(byte) % 12];
            new = ((1u128 << bits) as u64).wrapping_sub(other as u64 % 3).into();
        }
        (Value::Boolean(truth), _) => *truth = !*truth,
        (Value::Array(items), _) => resize(items, operation, other),
        (Value::Map(fields), _) => resize(fields, operation, other),
        (Value::Binary(bytes), 1 | 2) => resize(bytes, byte, other),
        (Value::Binary(bytes), _) if !bytes.is_empty() => {
            let at = other % bytes.len();
            bytes[at] = byte;
        }
        (Value::String(text), 1..=3) => {
            let mut letters: Vec<char> = text.as_str().unwrap_or_default().chars().collect();
            let at = other % letters.len().max(1);
            letters.get_mut(at).into_iter().for_each(|letter| *letter = byte.into());
            new = String::from_iter(letters).into();
        }
        _ => new = WORDS.split(' ').cycle().nth(byte.into()).unwrap_or_default().into(),
    }
    // A count that several records repeat gets past their checks only if it changes in all.
    let everywhere = operation & 0x18 == 0 && place.value.is_number();
    objects.set(place, &new, &|record| {
        if everywhere {
            replace(record, &place.value, &new);
        }
    });
}

fn resize<T: Clone>(items: &mut Vec<T>, operation: u8, at: usize) {
    let Some(at) = at.checked_rem(items.len()) else { return };
    match operation % 4 {
        0 => items.truncate(at),
        1 => drop(items.remove(at)),
        2 => items.push(items[at].clone()),
        _ => items.rotate_left(at),
    }
}

fn replace(value: &mut Value, old: &Value, new: &Value) {
    match value == old {
        true => *value = new.clone(),
        false => children(value).into_iter().for_each(|child| replace(child, old, new)),
    }
}
