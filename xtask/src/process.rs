//! Finding, showing and running other programs.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

/// Ways to run a command that turn its failure into an error naming it.
pub(crate) trait Run {
    /// Prints the command as it could be typed, then runs it.
    fn run(&mut self) -> Result<()>;
    /// Runs the command without showing it, and returns its standard output.
    fn read(&mut self) -> Result<String>;
    /// Whether the command starts and succeeds. It prints nothing.
    fn succeeds(&mut self) -> bool;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let line = shell_line(self);
        eprintln!("\n$ {line}");
        let status = self.status().with_context(|| format!("cannot start `{line}`"))?;
        ensure!(status.success(), "`{line}` failed ({status})");
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let line = shell_line(self);
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start `{line}`"))?;
        ensure!(output.status.success(), "`{line}` failed ({})", output.status);
        String::from_utf8(output.stdout).with_context(|| format!("`{line}` did not print text"))
    }

    fn succeeds(&mut self) -> bool {
        self.output().is_ok_and(|output| output.status.success())
    }
}

/// The command as a shell would need it, with the program's folder left out.
fn shell_line(command: &Command) -> String {
    let program = command.get_program();
    let name = Path::new(program).file_name().unwrap_or(program);
    let words = std::iter::once(name).chain(command.get_args());
    words.map(quote).collect::<Vec<_>>().join(" ")
}

fn quote(word: &OsStr) -> String {
    let printable = word.to_string_lossy().replace(char::is_control, "\u{fffd}");
    shlex::try_quote(&printable).map_or_else(|_| printable.clone(), Into::into)
}

/// An environment variable's value; an empty one counts as unset.
pub(crate) fn setting(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The folders in a variable such as `PATH`.
pub(crate) fn search_path(name: &str) -> Vec<PathBuf> {
    setting(name).map(|value| env::split_paths(&value).collect()).unwrap_or_default()
}

/// Whether `PATH` has a program of this name.
pub(crate) fn on_path(program: &str) -> bool {
    search_path("PATH").iter().any(|folder| folder.join(program).is_file())
}

/// Runs the chosen steps, or all of them if none is chosen, going on after a failure.
pub(crate) fn run_steps<S: ValueEnum>(
    chosen: &[S],
    mut run: impl FnMut(&S) -> Result<()>,
) -> Result<()> {
    let mut failed = Vec::new();
    for step in if chosen.is_empty() { S::value_variants() } else { chosen } {
        if let Err(error) = run(step) {
            eprintln!("error: {error:#}");
            failed.extend(step.to_possible_value().map(|value| value.get_name().to_owned()));
        }
    }
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lint::Linter;

    #[test]
    fn a_shown_command_splits_back_into_its_arguments() {
        let args = ["query", "my photos/$(x)", "SELECT * WHERE label = 'cat'"];
        let line = shell_line(Command::new("/build/cenote").args(args));
        assert_eq!(shlex::split(&line).unwrap(), [&["cenote"], &args[..]].concat());
    }

    #[test]
    fn a_failed_step_fails_the_run_but_does_not_stop_it() {
        let mut ran = 0;
        let result = run_steps::<Linter>(&[], |linter| {
            ran += 1;
            ensure!(!matches!(linter, Linter::Clippy), "a warning");
            Ok(())
        });
        assert_eq!(ran, Linter::value_variants().len());
        assert_eq!(result.unwrap_err().to_string(), "these failed: clippy");
    }
}
