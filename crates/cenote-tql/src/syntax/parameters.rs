//! Parameters, which are `$1`, `$2` and so on, or `?` for the next in turn.

use cenote_format::{Error, Result};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::{is_word, mistake, pipe::PIPE, tokenize};

/// Writes each `?` as `$n`, and gives the greatest number. After a `|>`, `$1` is the first parameter
/// that the queries before it do not take.
pub(super) fn number(tokens: &mut [TokenWithSpan]) -> Result<usize> {
    let (mut before, mut marks, mut greatest) = (0usize, 0, 0);
    // In a column's type, `?` is a length that varies.
    let has_types = tokens.first().is_some_and(|first| is_word(&first.token, &["ALTER", "CREATE"]));
    let rest = tokens.iter_mut().skip_while(|next| has_types && !is_word(&next.token, &["AS"]));
    for TokenWithSpan { token, span } in rest {
        let number = match token {
            Token::Placeholder(text) if text != "?" => {
                let number = index(text, usize::MAX, span.start)? + 1;
                greatest = greatest.max(number);
                number
            }
            Token::Placeholder(_) | Token::Question => {
                marks += 1;
                marks
            }
            _ if *token == PIPE => {
                before = before.saturating_add(marks.max(greatest));
                (marks, greatest) = (0, 0);
                continue;
            }
            _ => continue,
        };
        *token = Token::Placeholder(format!("${}", before.saturating_add(number)));
        if marks > 0 && greatest > 0 {
            return Err(mistake(
                span.start,
                "write all parameters as ?, or all as $1, $2 and so on",
            ));
        }
    }
    Ok(before.saturating_add(marks.max(greatest)))
}

/// The place of a parameter such as `$1` among the values that are given.
pub(super) fn index(text: &str, given: usize, at: Location) -> Result<usize> {
    let number = text.strip_prefix('$').and_then(|number| number.parse::<usize>().ok());
    match number.and_then(|number| number.checked_sub(1)) {
        Some(index) if index < given => Ok(index),
        Some(index) => {
            Err(mistake(at, format!("parameter {} has no value: {}", index + 1, count(given))))
        }
        None => Err(mistake(at, "write a parameter as ?, or as $1, $2 and so on")),
    }
}

/// Refuses values that a statement has no parameter for.
pub(crate) fn check_parameters(text: &str, given: usize) -> Result<()> {
    match if given == 0 { 0 } else { number(&mut tokenize(text)?)? } {
        taken if taken < given => {
            Err(Error::invalid(format!("{}, and the statement takes {taken}", count(given))))
        }
        _ => Ok(()),
    }
}

fn count(given: usize) -> String {
    if given == 1 { "1 value is given".to_owned() } else { format!("{given} values are given") }
}
