//! Finds the numbers that a column's dtype would round.

use cenote_format::{DType, Error, Number, Result, Setting, Tensor};

use crate::Format;

/// How closely a dtype must hold a number.
#[derive(Clone, Copy)]
pub(super) enum Precision {
    Exact,
    /// To the digits that it was written with: no float is 0.1, but each has one that prints so.
    Digits,
}

impl Precision {
    pub(super) fn of(format: Format) -> Self {
        use Format::*;
        match format {
            Arrow | DeepLake | Idx | Npy | Parquet | TfRecord | WebDataset => Self::Exact,
            _ => Self::Digits,
        }
    }

    /// Refuses a cast from `given` to `cast` that changed a number.
    pub(super) fn check(self, given: &Tensor, cast: &Tensor, column: &str) -> Result<()> {
        let dtype = cast.dtype();
        // A cast to whole numbers has refused what does not fit.
        if !dtype.is_float() || given.dtype() == dtype || given.dtype().size() < dtype.size() {
            return Ok(());
        }
        let mut pairs = given.numbers().zip(cast.numbers());
        let Some((before, after)) =
            pairs.find(|(before, after)| !self.keeps(*before, *after, dtype))
        else {
            return Ok(());
        };
        let cause = format!("{before} would be rounded to {after}, since the column is {dtype}; ");
        Err(Error::invalid(cause)
            .and_setting(Setting::new("type").set_to(format!("{column}={dtype}")))
            .and_text(" allows that"))
    }

    fn keeps(self, before: Number, after: Number, dtype: DType) -> bool {
        let Number::Float(before) = before else { return before.as_int() == after.as_int() };
        let after = after.as_f64();
        if before == after || before.is_nan() {
            return true;
        }
        let prints_as_before = |text: String| text.parse() == Ok(before);
        let decimals = || {
            let written = format!("{before:e}");
            written.bytes().take_while(|byte| *byte != b'e').filter(u8::is_ascii_digit).count() - 1
        };
        matches!(self, Self::Digits)
            && ((dtype == DType::F32 && prints_as_before((after as f32).to_string()))
                || prints_as_before(format!("{after:.*e}", decimals())))
    }
}
