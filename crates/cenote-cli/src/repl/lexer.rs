//! Cuts TQL into tokens while it is still being typed, when a quote or a comment may be open.

use std::iter;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sort {
    Space,
    Comment,
    Word,
    Number,
    /// In single quotes, or between `$$`.
    Text,
    /// In double quotes.
    Name,
    Sign,
    /// A line that begins with a dot where a statement could begin.
    Command,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) sort: Sort,
    pub(super) start: usize,
    pub(super) text: &'a str,
    /// Whether the input ended inside its quotes or comment marks.
    pub(super) open: bool,
}

impl Token<'_> {
    pub(super) fn is_blank(&self) -> bool {
        matches!(self.sort, Sort::Space | Sort::Comment) && !self.open
    }

    /// Whether a new statement may follow.
    pub(super) fn is_end(&self) -> bool {
        self.sort == Sort::Command || self.text == ";"
    }
}

pub(super) fn tokens(input: &str) -> impl Iterator<Item = Token<'_>> {
    let (mut start, mut between_statements) = (0, true);
    iter::from_fn(move || {
        let rest = &input[start..];
        let first = rest.chars().next()?;
        let run = |sort, keep: fn(char) -> bool| {
            (sort, Some(rest.find(|letter| !keep(letter)).unwrap_or(rest.len())))
        };
        let until = |sort, mark: &str| (sort, rest[2..].find(mark).map(|at| at + 4));
        let (sort, length) = match first {
            '.' if between_statements => run(Sort::Command, |letter| letter != '\n'),
            '\'' => (Sort::Text, quoted_length(rest, first)),
            '"' | '`' => (Sort::Name, quoted_length(rest, first)),
            _ if rest.starts_with("--") => run(Sort::Comment, |letter| letter != '\n'),
            _ if rest.starts_with("/*") => until(Sort::Comment, "*/"),
            _ if rest.starts_with("$$") => until(Sort::Text, "$$"),
            _ if first.is_whitespace() => run(Sort::Space, char::is_whitespace),
            '0'..='9' => run(Sort::Number, |letter| letter.is_ascii_digit() || letter == '.'),
            _ if is_in_word(first) => run(Sort::Word, is_in_word),
            _ => (Sort::Sign, Some(first.len_utf8())),
        };
        let text = &rest[..length.unwrap_or(rest.len())];
        let token = Token { sort, start, text, open: length.is_none() };
        start += text.len();
        if !token.is_blank() {
            between_statements = token.is_end();
        }
        Some(token)
    })
}

pub(super) fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// A quote that is written twice stands for itself.
fn quoted_length(text: &str, quote: char) -> Option<usize> {
    let mut end = 1;
    loop {
        end += text[end..].find(quote)? + 1;
        if !text[end..].starts_with(quote) {
            return Some(end);
        }
        end += 1;
    }
}

/// Whether it ends with a whole statement or command, or holds neither.
pub(super) fn is_complete(input: &str) -> bool {
    tokens(input).filter(|token| !token.is_blank()).last().is_none_or(|token| token.is_end())
}

/// The word that says what a statement does, in upper case.
pub(super) fn verb(statement: &str) -> String {
    let word = tokens(statement).find(|token| token.sort == Sort::Word);
    word.map(|word| word.text.to_uppercase()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_is_complete_at_a_semicolon_outside_quotes_and_comments() {
        for input in ["", " -- a", "SELECT 1;", "SELECT 'a''b'; -- c", ".help", "BEGIN;\n.log"] {
            assert!(is_complete(input), "{input}");
        }
        for input in ["SELECT 1", "SELECT 'é;", "SELECT 'a'';", "a -- ;", "a; /* ;", "a\n.b", "$$;"]
        {
            assert!(!is_complete(input), "{input}");
        }
    }

    #[test]
    fn tokens_cover_the_input() {
        let input = "SELECT \"a\"\"b\"[1:2.5], é·/*/ x */ '\n;.x' $$ $; .y 'z\n/";
        assert_eq!(tokens(input).map(|token| token.text).collect::<String>(), input);
        assert!(tokens(input).all(|token| token.sort != Sort::Command));
    }
}
