//! The few Python literals that an NPY header is written in.

/// Deeper than any real structured dtype.
const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq)]
pub(super) enum Literal {
    Text(String),
    Int(u64),
    Bool(bool),
    /// A list, a tuple, or a dict as its keys and values in turn.
    Items(Vec<Literal>),
}

impl Literal {
    pub(super) fn parse(mut text: &str) -> Option<Self> {
        Self::next(&mut text, MAX_DEPTH).filter(|_| text.trim().is_empty())
    }

    /// The value of a dict's key.
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        let is_key = |pair: &&[Self]| matches!(&pair[0], Self::Text(own) if own == key);
        Some(&self.items()?.chunks_exact(2).find(is_key)?[1])
    }

    pub(super) fn items(&self) -> Option<&[Self]> {
        if let Self::Items(items) = self { Some(items) } else { None }
    }

    fn next(text: &mut &str, depth: usize) -> Option<Self> {
        let mut rest = text.trim_start().chars();
        let close = match rest.next()? {
            '(' => ')',
            '[' => ']',
            '{' => '}',
            quote @ ('\'' | '"') => {
                let mut string = String::new();
                loop {
                    match rest.next()? {
                        '\\' => string.push(rest.next().filter(|c| "\\'\"".contains(*c))?),
                        c if c == quote => break,
                        c => string.push(c),
                    }
                }
                *text = rest.as_str();
                return Some(Self::Text(string));
            }
            _ => {
                let start = text.trim_start();
                let word;
                (word, *text) = start.split_at(start.find(|c: char| !c.is_ascii_alphanumeric())?);
                return match word {
                    "True" | "False" => Some(Self::Bool(word == "True")),
                    // Python 2 wrote an `L` after long integers.
                    _ => word.trim_end_matches('L').parse().ok().map(Self::Int),
                };
            }
        };
        *text = rest.as_str();
        let mut items = Vec::new();
        loop {
            *text = text.trim_start_matches([',', ':', ' ', '\n']);
            if let Some(after) = text.strip_prefix(close) {
                *text = after;
                return Some(Self::Items(items));
            }
            items.push(Self::next(text, depth.checked_sub(1)?)?);
        }
    }
}
