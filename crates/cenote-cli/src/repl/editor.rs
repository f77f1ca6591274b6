//! What the line editor asks of us: colours, completions, and whether Enter ends the input.

use std::borrow::Cow;

use console::Style;
use rustyline::{
    Context, Helper,
    completion::Completer,
    highlight::{CmdKind, Highlighter},
    hint::Hinter,
    validate::{ValidationContext, ValidationResult, Validator},
};

use super::{
    command::Command,
    lexer::{Sort, is_complete, tokens},
    vocabulary::Vocabulary,
};

#[derive(Default)]
pub(super) struct Assistant(pub(super) Vocabulary);

impl Helper for Assistant {}

impl Hinter for Assistant {
    type Hint = String;
}

impl Completer for Assistant {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.0.complete(&line[..cursor]))
    }
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let input = context.input();
        Ok(match is_complete(input) || Command::from_bare_word(input).is_some() {
            true => ValidationResult::Valid(None),
            false => ValidationResult::Incomplete,
        })
    }
}

impl Highlighter for Assistant {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let painted = tokens(line).map(|token| {
            let is_called = line[token.start + token.text.len()..].starts_with('(');
            let style = match token.sort {
                Sort::Word if is_called => Style::new().cyan(),
                Sort::Word if self.0.is_keyword(token.text) => Style::new().blue().bold(),
                Sort::Command => Style::new().bold(),
                Sort::Text => Style::new().green(),
                Sort::Number => Style::new().magenta(),
                Sort::Comment => Style::new().dim(),
                _ => Style::new(),
            };
            style.apply_to(token.text).to_string()
        });
        Cow::Owned(painted.collect())
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}
