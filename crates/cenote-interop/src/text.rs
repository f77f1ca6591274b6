//! The lines and numbers of small text files.

/// The text with `\n` for each line end.
pub(crate) fn with_unix_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The encoding that XML declares at its start, as in `<?xml version="1.0" encoding="GBK"?>`.
pub(crate) fn declared_encoding(file: &[u8]) -> Option<&[u8]> {
    let declaration = file.trim_ascii_start().strip_prefix(b"<?xml")?;
    let declaration = declaration.split(|byte| *byte == b'>').next()?;
    let start = declaration.windows(8).position(|word| word == b"encoding")?;
    declaration[start..].split(|byte| b"\"'".contains(byte)).nth(1)
}

/// The lines that are not blank, trimmed, with their numbers from 1.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty())
}

/// A finite coordinate, with a decimal point or a decimal comma. It has no groups of thousands.
pub(crate) fn number(text: &str) -> Option<f64> {
    let number = text.parse().or_else(|_| text.replace(',', ".").parse::<f64>());
    number.ok().filter(|number| number.is_finite())
}
