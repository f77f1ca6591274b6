//! Standard output, standard error, and text that is safe to show on them.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use bytesize::ByteSize;
use cenote::{Commit, Result, interop::Progress};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

static CLOSED: AtomicBool = AtomicBool::new(false);

/// Standard output. Once its reader has gone it takes writes quietly, so that a command still ends
/// with its true status.
pub(crate) struct Out;

impl Out {
    /// Whether nobody reads it any more, so that a long listing can stop.
    pub(crate) fn is_closed() -> bool {
        CLOSED.load(Ordering::Relaxed)
    }

    fn unless_closed(result: io::Result<()>) -> io::Result<()> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                CLOSED.store(true, Ordering::Relaxed)
            }
            Err(error) => {
                return Err(io::Error::new(
                    error.kind(),
                    format!("cannot write the output: {error}"),
                ));
            }
            Ok(()) => {}
        }
        Ok(())
    }
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Self::unless_closed(io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Self::unless_closed(io::stdout().flush())
    }
}

/// Prints a result of one or more lines, which the caller has made safe.
pub(crate) fn print(text: impl Display) -> Result<()> {
    Ok(Out.write_all(format!("{text}\n").as_bytes())?)
}

/// Prints one line of results that may hold users' text.
pub(crate) fn say(line: impl Display) -> Result<()> {
    print(escape(&line.to_string()))
}

/// Prints a warning or an error.
pub(crate) fn tell(level: &str, message: impl Display) {
    let lines: Vec<_> = message.to_string().lines().map(escape).collect();
    // With standard error gone there is nowhere left to complain.
    _ = writeln!(io::stderr(), "{level}: {}", lines.join("\n"));
}

pub(crate) fn warn_all(warnings: impl IntoIterator<Item: Display>) {
    warnings.into_iter().for_each(|warning| tell("warning", warning));
}

/// Spells out the characters that a terminal would obey, or that reorder text.
pub(crate) fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            true => safe.extend(c.escape_default()),
            false => safe.push(c),
        }
    }
    safe
}

/// As in `1 row` and `1,200 rows`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", HumanCount(number))
}

pub(crate) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// The first few items, and how many more there are.
pub(crate) fn first_few(items: impl ExactSizeIterator<Item: Display>) -> String {
    const SHOWN: usize = 12;
    let more = items.len().saturating_sub(SHOWN);
    let shown: Vec<_> = items.take(SHOWN).map(|item| item.to_string()).collect();
    shown.join(", ")
        + &if more > 0 { format!(" and {} more", HumanCount(more as u64)) } else { String::new() }
}

/// The end of a line about a write.
pub(crate) fn committed(commit: Option<&Commit>) -> String {
    commit.map_or("nothing to commit".to_owned(), |commit| format!("commit {}", commit.id.short()))
}

/// A progress bar of rows on standard error, if that is a terminal.
#[derive(Clone)]
pub(crate) struct Bar(ProgressBar);

impl Bar {
    pub(crate) fn new() -> Self {
        let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        bar.set_style(Self::style("{spinner} {human_pos} rows {msg} {elapsed}"));
        bar.enable_steady_tick(Duration::from_millis(100));
        Self(bar)
    }

    fn style(template: &str) -> ProgressStyle {
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
    }

    pub(crate) fn show(&self, rows: u64, total: Option<u64>, bytes: u64) {
        if let Some(total) = total.filter(|total| self.0.length() != Some(*total)) {
            self.0.set_length(total);
            self.0
                .set_style(Self::style("{wide_bar} {human_pos}/{human_len} rows {msg} {eta} left"));
        }
        self.0.set_position(rows);
        self.0.set_message(size(bytes));
    }

    pub(crate) fn callback(&self) -> impl Fn(Progress) + Send + Sync + 'static {
        let bar = self.clone();
        move |progress| bar.show(progress.rows, progress.total_rows, progress.bytes)
    }

    pub(crate) fn clear(&self) {
        self.0.finish_and_clear();
    }
}
