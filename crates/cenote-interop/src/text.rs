//! Text files, however an editor saved them.

use std::io::{self, BufRead, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The encoding that a file's first bytes announce, and the length of its byte order mark.
///
/// UTF-16 with no mark is known by the zero beside its first character, which is ASCII in every
/// format that we read.
pub(crate) fn announced_encoding(start: &[u8]) -> Option<(&'static Encoding, usize)> {
    Encoding::for_bom(start).or(match start {
        [1..=255, 0, ..] => Some((UTF_16LE, 0)),
        [0, 1..=255, ..] => Some((UTF_16BE, 0)),
        _ => None,
    })
}

/// Decodes UTF-8 or UTF-16, or failing those Windows-1252, and makes every line end `\n`.
pub(crate) fn decode(bytes: &[u8]) -> String {
    let (encoding, mark) = announced_encoding(bytes)
        .unwrap_or_else(|| (if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }, 0));
    let text = encoding.decode_without_bom_handling(&bytes[mark..]).0;
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() }
}

/// A file of any length as UTF-8, without its byte order mark. Bytes that announce nothing pass.
pub(crate) fn stream<'a>(
    mut file: impl BufRead + Send + 'a,
) -> io::Result<Box<dyn Read + Send + 'a>> {
    let (encoding, mark) = announced_encoding(file.fill_buf()?).unwrap_or((UTF_8, 0));
    file.consume(mark);
    Ok(match encoding == UTF_8 {
        true => Box::new(file),
        false => Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(file)),
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let wide: Vec<u8> = "café\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let marked = [b"\xff\xfe", &wide[..]].concat();
        for bytes in [b"\xef\xbb\xbfcaf\xc3\xa9\nb", &b"caf\xe9\rb"[..], &wide, &marked] {
            assert_eq!(decode(bytes), "café\nb");
        }
    }
}
