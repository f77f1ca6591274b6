//! The commands that begin with a dot.

use std::path::PathBuf;

use cenote::{Error, Result};
use clap::ValueEnum;

use crate::results::Output;

pub(super) const HELP: &str = "\
.describe [TQL]   the dataset's columns, or a query's
.show TQL         draw the images in a query's first rows
.use [REF]        switch to a branch, or read another version; alone, list the branches
.log              the newest commits
.timer [on|off]   print how long each statement takes
.output FORMAT    table, records, csv or jsonl
.read FILE        run a script
.help             this list
.quit             leave, as Ctrl-D does

End a statement with ';'. Tab completes, Ctrl-R searches the history, and Ctrl-C cancels.";

pub(super) enum Command<'a> {
    Describe(Option<&'a str>),
    Show(&'a str),
    Use(Option<&'a str>),
    Log,
    Timer(bool),
    Output(Output),
    Read(PathBuf),
    Help,
    Quit,
}

impl<'a> Command<'a> {
    pub(super) fn names() -> Vec<String> {
        let first_words = HELP.lines().filter_map(|line| line.split(' ').next());
        first_words.filter(|word| word.starts_with('.')).map(str::to_owned).collect()
    }

    /// What newcomers type at any prompt.
    pub(super) fn from_bare_word(input: &str) -> Option<&'static str> {
        match input.trim().trim_end_matches(';').to_lowercase().as_str() {
            "help" | "?" | "\\?" => Some(".help"),
            "quit" | "exit" | "\\q" => Some(".quit"),
            _ => None,
        }
    }

    pub(super) fn parse(line: &'a str) -> Result<Self> {
        let line = line.trim_end().trim_end_matches(';');
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let argument = Some(rest.trim()).filter(|rest| !rest.is_empty());
        let unquoted = argument.map(|text| text.trim_matches(['\'', '"']));
        let command = match (name, unquoted) {
            (".describe", _) => Some(Self::Describe(argument)),
            (".show", _) => argument.map(Self::Show),
            (".use" | ".branch", version) => Some(Self::Use(version)),
            (".log", None) => Some(Self::Log),
            (".timer", None | Some("on")) => Some(Self::Timer(true)),
            (".timer", Some("off")) => Some(Self::Timer(false)),
            (".output", Some(format)) => Output::from_str(format, true).ok().map(Self::Output),
            (".read", Some(file)) => Some(Self::Read(file.into())),
            (".help", _) => Some(Self::Help),
            (".quit" | ".exit", None) => Some(Self::Quit),
            _ => None,
        };
        command.ok_or_else(|| {
            Error::invalid(match HELP.lines().find(|help| help.split(' ').next() == Some(name)) {
                Some(usage) => format!("usage: {usage}"),
                None => format!("there is no command {name}; .help lists them"),
            })
        })
    }
}
