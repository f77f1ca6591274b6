//! The limits on nesting, checked on tokens so that no deep tree is ever built.

use cenote_format::{Error, Result};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::{is_word, mistake};

/// Brackets and `CASE`s inside one another.
const MAX_NESTING: usize = 50;
/// Operators applied to one another's results, as in `a + b + c`.
const MAX_CHAIN: usize = 300;

/// Upper bounds on the depth of what has been read inside one pair of brackets.
#[derive(Default)]
struct Level {
    /// Joins, set operations and named queries, which stack whatever commas lie between.
    tables: usize,
    /// `AND`s and `OR`s in the current item.
    terms: usize,
    /// Other operators in the current term, and in the longest term of the item.
    operators: usize,
    longest: usize,
    /// The deepest bracket in the current item, and the deepest item that has ended.
    inner: usize,
    deepest: usize,
    is_in_from: bool,
}

impl Level {
    fn item(&self) -> usize {
        self.deepest.max(self.terms + self.longest + self.inner)
    }

    fn depth(&self) -> usize {
        self.tables + self.item()
    }

    fn end_item(&mut self) {
        let (tables, is_in_from) = (self.tables, self.is_in_from);
        *self = Self { tables, is_in_from, deepest: self.item(), ..Self::default() };
    }

    fn add_operator(&mut self) {
        self.operators += 1;
        self.longest = self.longest.max(self.operators);
    }
}

pub(super) fn too_deep(at: Location) -> Error {
    mistake(
        at,
        format!("the statement nests more than {MAX_NESTING} levels deep, which is the limit"),
    )
}

pub(super) fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut outer, mut level) = (Vec::new(), Level::default());
    let mut previous = &Token::EOF;
    for TokenWithSpan { token, span } in tokens {
        let word = |words: &[&str]| is_word(token, words);
        if matches!(token, Token::LParen | Token::LBracket | Token::LBrace) || word(&["CASE"]) {
            if *token == Token::LBracket {
                level.add_operator();
            }
            level.tables += usize::from(is_word(previous, &["AS"]));
            outer.push(std::mem::take(&mut level));
            if outer.len() > MAX_NESTING {
                return Err(too_deep(span.start));
            }
        } else if matches!(token, Token::RParen | Token::RBracket | Token::RBrace) || word(&["END"])
        {
            let depth = level.depth() + 1;
            if let Some(parent) = outer.pop() {
                level = parent;
                level.inner = level.inner.max(depth);
            }
        } else if *token == Token::Comma || word(&["WHEN", "THEN", "ELSE"]) {
            level.tables += usize::from(level.is_in_from);
            level.end_item();
        } else if word(&["SELECT", "FROM", "WHERE", "BY", "HAVING"])
            && !is_word(previous, &["DISTINCT"])
        {
            level.is_in_from = word(&["FROM"]);
            level.end_item();
        } else if word(&["JOIN", "UNION", "INTERSECT", "EXCEPT", "MINUS", "OVER"]) {
            level.tables += 1;
        } else if word(&["AND", "OR", "XOR"]) {
            level.terms += 1;
            level.operators = 0;
        } else if match token {
            Token::Word(word) => word.keyword != sqlparser::keywords::Keyword::NoKeyword,
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => false,
            _ => true,
        } {
            level.add_operator();
        }
        if level.depth() > MAX_CHAIN {
            let message = format!(
                "more than {MAX_CHAIN} operators, joins or unions are chained, which is the limit; \
                 write a long list as IN (…) or VALUES"
            );
            return Err(mistake(span.start, message));
        }
        previous = token;
    }
    Ok(())
}
