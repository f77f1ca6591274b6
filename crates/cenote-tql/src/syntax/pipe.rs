//! `A |> B`, in which the table `dataset` of the query B is the result of the query A.
//!
//! It is parsed as `WITH earlier AS (A) (B)`, under a name that marks it.

use sqlparser::{
    ast::{Query, SetExpr},
    tokenizer::{Token, TokenWithSpan},
};

use super::{is_word, tokens::push};

pub(super) const PIPE: Token = Token::VerticalBarRightAngleBracket;
const EARLIER: &str = "\0earlier";

fn opens_query(token: &TokenWithSpan) -> bool {
    token.token == Token::LParen || is_word(&token.token, &["SELECT", "WITH", "VALUES"])
}

/// Rewrites each `|>` between two whole queries. Any other is left, to be refused.
pub(super) fn rewrite(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let is = |token: &TokenWithSpan, words: &[&str]| is_word(&token.token, words);
    let start = if tokens.first().is_some_and(|first| is(first, &["CREATE"])) {
        tokens.iter().position(|token| is(token, &["AS"])).map(|at| at + 1)
    } else {
        tokens.iter().position(|token| !is(token, &["EXPLAIN", "ANALYZE", "DESCRIBE"]))
    };
    let Some(start) = start.filter(|at| tokens.get(*at).is_some_and(opens_query)) else {
        return tokens;
    };
    let (mut pipes, mut depth) = (Vec::new(), 0);
    for (at, next) in tokens.iter().enumerate().skip(start) {
        match next.token {
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            PIPE if depth == 0 && tokens.get(at + 1).is_some_and(opens_query) => pipes.push(at),
            _ => {}
        }
    }
    let mut out = tokens[..start].to_vec();
    for _ in &pipes {
        let (with, name) = (Token::make_keyword("WITH"), Token::make_word(EARLIER, Some('"')));
        push(&mut out, tokens[start].span, [with, name, Token::make_keyword("AS"), Token::LParen]);
    }
    let ends = pipes.iter().copied().skip(1).chain([tokens.len()]);
    out.extend_from_slice(&tokens[start..pipes.first().copied().unwrap_or(tokens.len())]);
    for (&pipe, end) in pipes.iter().zip(ends) {
        push(&mut out, tokens[pipe].span, [Token::RParen, Token::LParen]);
        out.extend_from_slice(&tokens[pipe + 1..end]);
        push(&mut out, tokens[end - 1].span, [Token::RParen]);
    }
    out
}

/// What comes before a query's last `|>`, if it has one, and the rest.
pub(crate) fn split_pipe(query: Query) -> (Option<Query>, Query) {
    let named = query.with.as_ref().map(|with| with.cte_tables.as_slice());
    match (named, &*query.body) {
        (Some([earlier]), SetExpr::Query(last)) if earlier.alias.name.value == EARLIER => {
            (Some((*earlier.query).clone()), (**last).clone())
        }
        _ => (None, query),
    }
}
