//! Numbers as spreadsheets write them.

use std::borrow::Cow;

/// The character before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Point,
    Comma,
}

/// A number this long that starts with `+` is a telephone's.
const PHONE_DIGITS: usize = 7;

/// A number that reads the same in CSV, JSON and Rust, as nearly all that programs write do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Plain {
    Whole,
    /// It has a decimal point.
    Fraction,
}

impl Plain {
    #[inline]
    pub(super) fn of(text: &str) -> Option<Self> {
        let bare = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let digits = bare.iter().take_while(|byte| byte.is_ascii_digit()).count();
        match bare.split_at(digits) {
            ([] | [b'0', _, ..], _) => None,
            (_, []) => Some(Self::Whole),
            (_, [b'.', fraction @ ..]) if fraction.iter().all(u8::is_ascii_digit) => {
                Some(Self::Fraction)
            }
            _ => None,
        }
    }
}

/// Whether it is one of the words for a missing value.
pub(super) fn is_missing(text: &str) -> bool {
    let words = ["na", "n/a", "#n/a", "<na>", "null", "none", "nat", "\\n"];
    text.len() <= 4 && words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether it is NaN or an infinity.
pub(super) fn is_float_word(text: &str) -> bool {
    let bare = text.strip_prefix(['-', '+']).unwrap_or(text);
    ["nan", "inf", "infinity"].iter().any(|word| bare.eq_ignore_ascii_case(word))
}

/// The number as Rust spells it, if it is one under this mark. `007` is not: it is a name.
pub(super) fn normalise(text: &str, mark: Mark) -> Option<Cow<'_, str>> {
    let (decimal, thousands) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    let bare = text.strip_prefix(['-', '+', '−']).unwrap_or(text);
    if !bare.starts_with(|c: char| c.is_ascii_digit() || c == decimal) {
        return None;
    }
    let (digits, exponent) =
        bare.split_once(['e', 'E']).map_or((bare, None), |(a, b)| (a, Some(b)));
    let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let separators = [thousands, '\u{a0}', '\u{202f}', '’'];
    let mut groups = whole.split(separators);
    let (first, is_grouped) = (groups.next()?, whole.contains(separators));
    let is_number = is_digits(first)
        && is_digits(fraction)
        && !(whole.is_empty() && fraction.is_empty())
        && (!first.starts_with('0') || whole == "0")
        && (!is_grouped || (1..=3).contains(&first.len()))
        && groups.all(|group| group.len() == 3 && is_digits(group))
        && exponent.is_none_or(|power| power.len() <= 4 && power.parse::<i16>().is_ok())
        && !(text.starts_with('+') && bare == whole && whole.len() >= PHONE_DIGITS);
    if !is_number {
        return None;
    }
    if !is_grouped && !text.contains([',', '−']) {
        return Some(text.into());
    }
    Some(text.replace(separators, "").replace(decimal, ".").replace('−', "-").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_under_the_marks_that_allow_it() {
        for (text, point, comma) in [
            ("-12", Some("-12"), Some("-12")),
            ("0.125", Some("0.125"), None),
            ("1.234", Some("1.234"), Some("1234")),
            ("1,234", Some("1234"), Some("1.234")),
            ("1.234,5", None, Some("1234.5")),
            ("−1\u{a0}234,5e-3", None, Some("-1234.5e-3")),
            ("1,234,567", Some("1234567"), None),
            ("007", None, None),
            ("+15551234567", None, None),
            ("12,34,56", None, None),
            (".", None, None),
            ("1e", None, None),
        ] {
            assert_eq!(normalise(text, Mark::Point).as_deref(), point, "{text}");
            assert_eq!(normalise(text, Mark::Comma).as_deref(), comma, "{text}");
        }
    }
}
