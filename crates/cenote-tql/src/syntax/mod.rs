//! TQL text to statements whose queries are plain SQL, with TQL's own forms as function calls.

mod alter;
mod brackets;
mod case;
mod clauses;
mod command;
mod depth;
mod from;
mod gather;
mod marker;
mod merge;
mod nulls;
mod parameters;
mod pipe;
mod prepare;
pub(crate) mod scopes;
mod script;
mod select;
mod size;
mod statement;
mod tokens;
mod treatment;
pub(crate) mod walk;
mod warnings;

use std::borrow::Cow;

use cenote_format::{Error, Result, Schema};
use cenote_store::secrets::mask_queries;
use sqlparser::{
    dialect::GenericDialect,
    parser::{Parser, ParserError},
    tokenizer::{Location, Token, TokenWithSpan, Tokenizer},
};

pub(crate) use alter::Alteration;
pub(crate) use case::{is_quoted, last_use, match_name, respell};
pub(crate) use command::{Create, IfPresent, Made};
pub(crate) use from::{Sort, Wanted, table_number};
pub(crate) use gather::{answer_probe, is_probe};
pub(crate) use marker::Marker;
pub(crate) use parameters::check_parameters;
pub(crate) use pipe::split_pipe;
pub(crate) use prepare::{Prepared, no_table, prepare};
pub use script::split_statements;
pub(crate) use select::shown_name;
pub(crate) use size::check_steps;
pub(crate) use statement::{Change, Source, Statement};

/// The name of the open dataset.
pub(crate) const DATASET: &str = "dataset";
/// The name of row ids.
pub(crate) const ID: &str = "_id";

/// Parses one statement about a dataset of this schema.
pub(crate) fn parse(text: &str, schema: &Schema) -> Result<Statement> {
    let mut tokens = tokenize(text)?;
    while tokens.last().is_some_and(|last| last.token == Token::SemiColon) {
        tokens.pop();
    }
    if let Some(end) = tokens.iter().find(|token| token.token == Token::SemiColon) {
        return Err(mistake(end.span.start, "give one statement at a time"));
    }
    parameters::number(&mut tokens)?;
    let tokens = pipe::rewrite(tokens);
    depth::check(&tokens)?;
    statement::read(tokens, schema)
}

/// The tokens that are neither space nor comment.
fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut tokens = Tokenizer::new(&GenericDialect, text)
        .tokenize_with_location()
        .map_err(|error| mistake(error.location, lower_first(&error.message)))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_) | Token::EOF));
    Ok(tokens)
}

/// Runs `parse` on the tokens, which it must use up.
fn parse_all<T>(
    tokens: Vec<TokenWithSpan>,
    parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    let end = tokens.last().map_or(Location::new(1, 1), |last| last.span.end);
    // `depth::check` is the limit on nesting; the parser's own must not come first.
    let mut parser =
        Parser::new(&GenericDialect).with_recursion_limit(2000).with_tokens_with_locations(tokens);
    let parsed = parse(&mut parser).and_then(|parsed| match parser.peek_token() {
        next if next.token == Token::EOF => Ok(parsed),
        next => parser.expected("the end of the statement", next),
    });
    parsed.map_err(|error| syntax_error(&error, end))
}

fn syntax_error(error: &ParserError, end: Location) -> Error {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return depth::too_deep(end);
    };
    let place = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let (message, at) = place.unwrap_or((message, end));
    let message = message
        .replace("Expected: ", "expected ")
        .replace("found: EOF", "found the end of the statement")
        .replace("found: ", "found ");
    mistake(at, format!("syntax error: {}", lower_first(&message)))
}

/// An error at a place in the user's text. Line 0 is no place.
pub(crate) fn mistake(at: Location, message: impl Into<String>) -> Error {
    located(Error::invalid(message), at)
}

/// Puts a place in the user's text before an error, and masks the URLs that it quotes from there.
pub(crate) fn located(mut error: Error, at: Location) -> Error {
    if let Cow::Owned(masked) = mask_queries(&error.to_string()) {
        error = Error::new(error.kind(), masked);
    }
    match at.line {
        0 => error,
        line => error.at(cenote_format::ErrorPlace::Query { line, column: at.column }),
    }
}

/// Makes a sentence fit after a colon, unless it starts with a word in capitals.
pub(crate) fn lower_first(sentence: &str) -> String {
    let mut letters = sentence.chars();
    match (letters.next(), letters.clone().next()) {
        (Some(first), Some(second)) if second.is_lowercase() => {
            first.to_lowercase().chain(letters).collect()
        }
        _ => sentence.to_owned(),
    }
}

/// Whether a token is one of these words, unquoted, in any case.
fn is_word(token: &Token, words: &[&str]) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none()
        && words.iter().any(|wanted| word.value.eq_ignore_ascii_case(wanted)))
}
