//! A file's bytes, unpacked and as text.

use std::{
    borrow::Cow,
    io::{BufRead, BufReader, Read},
};

use cenote_format::{Error, Result, Setting};
use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::{File, options::wrong_value};

/// The size of a stream's buffer.
pub const BUFFER_BYTES: usize = 128 << 10;

/// A file's content, from start to end.
pub type Stream = Box<dyn BufRead + Send>;

/// A file's content, unpacked if its first bytes say gzip or zstd.
pub fn unpacked(mut file: impl BufRead + Send + 'static) -> Result<Stream> {
    let content: Box<dyn Read + Send> = match file.fill_buf()? {
        [0x1F, 0x8B, 8, ..] => Box::new(MultiGzDecoder::new(file)),
        [0x28, 0xB5, 0x2F, 0xFD, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
        _ => return Ok(Box::new(file)),
    };
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, content)))
}

/// The encoding of text that has no byte order mark.
#[derive(Clone, Copy, Debug, Default)]
pub struct Encoding(Option<&'static encoding_rs::Encoding>);

impl Encoding {
    /// The encoding of this name, or with `None` UTF-8.
    pub fn named(name: Option<&str>) -> Result<Self> {
        let find = |name: &str| {
            let known = "the name of an encoding, such as windows-1252, utf-16le or shift_jis";
            encoding_rs::Encoding::for_label_no_replacement(name.as_bytes())
                .ok_or_else(|| wrong_value("encoding", known))
        };
        name.map(find).transpose().map(Self)
    }

    /// This one if it was named, or else the one that a file declares in ASCII.
    #[must_use]
    pub fn or_declared(self, name: &[u8]) -> Self {
        let declared = encoding_rs::Encoding::for_label_no_replacement(name);
        Self(self.0.or(declared.map(encoding_rs::Encoding::output_encoding)))
    }

    /// The text of a whole file.
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        match self.0.unwrap_or(UTF_8).decode(bytes) {
            (text, _, false) => Ok(text),
            (_, encoding, true) => Err(not_text(encoding.name())),
        }
    }

    /// A file as UTF-8, without its byte order mark. What should be UTF-8 already is not checked.
    pub fn stream(self, file: impl Read + Send) -> impl Read + Send {
        let other = self.0.filter(|encoding| *encoding != UTF_8);
        DecodeReaderBytesBuilder::new()
            .encoding(other)
            .utf8_passthru(other.is_none())
            .bom_override(true)
            .strip_bom(true)
            .build(file)
    }
}

/// The error for bytes that are no text in this encoding.
pub(crate) fn not_text(encoding: &str) -> Error {
    Error::invalid(format!("the text is not {encoding}; name its encoding, as in "))
        .and_setting(Setting::new("encoding").set_to("windows-1252"))
}

/// A table of text, unpacked and as UTF-8.
pub(crate) fn open_text(file: &File, encoding: Encoding) -> Result<Box<dyn Read + Send>> {
    let mut content = unpacked(file.reader()?)?;
    let other = match content.fill_buf()? {
        [b'P', b'K', 3, 4, ..] => "a ZIP archive or a workbook; unpack it or save it as CSV",
        [0xD0, 0xCF, 0x11, 0xE0, ..] => "an Excel workbook; save it as CSV",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "Parquet; end its name with .parquet",
        start if start.starts_with(b"version https://git-lfs") => {
            "a Git LFS pointer; pull the file"
        }
        // UTF-16 with no mark would pass for UTF-8, with a zero beside each letter.
        [0, ..] | [_, 0, ..] if encoding.0.is_none() => {
            return Err(Error::invalid("it starts with a zero byte; if it is UTF-16, give ")
                .and_setting(Setting::new("encoding").set_to("utf-16le"))
                .and_text(" or utf-16be"));
        }
        _ => return Ok(Box::new(encoding.stream(content))),
    };
    Err(Error::invalid(format!("it is not a table of text but {other}")))
}
