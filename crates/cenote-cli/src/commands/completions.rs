//! `cenote completions`.

use cenote::{Result, interop::Format};
use clap::{Arg, Command, builder::PossibleValuesParser};
use clap_complete::Shell;

use crate::terminal::print;

pub(crate) fn run(shell: Shell, command: Command) -> Result<()> {
    let mut command = command.mut_subcommands(|command| command.mut_args(with_choices));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "cenote", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}

/// Offers the values that the help names, for options that the library parses and clap cannot list.
fn with_choices(option: Arg) -> Arg {
    let choices: Vec<&'static str> = match option.get_long() {
        Some("format") => {
            let help = option.get_help().map(ToString::to_string).unwrap_or_default();
            let is_named = |name: &&str| help.split([' ', ',']).any(|word| word == *name);
            Format::ALL.iter().map(|format| format.name()).filter(is_named).collect()
        }
        Some("on-error") => vec!["fail", "skip"],
        Some("shuffle") => vec!["none", "blocks", "full"],
        _ => return option,
    };
    option.value_parser(PossibleValuesParser::new(choices))
}
