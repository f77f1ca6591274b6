//! The samples of one tar file.

use std::io;

use bytes::Bytes;
use cenote_format::{Context, Result};
use tar::EntryType;

use crate::{
    import::Input,
    paths,
    source::{
        archive::{Limit, tar::each_member},
        is_junk,
    },
};

pub(super) enum Member {
    /// A file, by its key and what follows the key's dot, in lower case.
    Data { key: String, suffix: String, bytes: Bytes },
    /// The description that an export writes.
    Description(Bytes),
    /// A file of no sample.
    Other(String),
    /// A link, whose content is elsewhere.
    Link(String),
}

/// The key ends at the first dot of the name's last part.
pub(super) fn split_name(name: &str) -> Option<(&str, &str)> {
    let (stem, suffix) = paths::file_name(name).split_once('.')?;
    let is_meta =
        name.split('/').next().is_some_and(|own| own.starts_with("__") && own.ends_with("__"));
    let is_data = !stem.is_empty()
        && !suffix.is_empty()
        && !is_meta
        && !name.split('/').any(|own| !matches!(own, "." | "..") && is_junk(own));
    is_data.then(|| (&name[..name.len() - suffix.len() - 1], suffix))
}

/// Shows `visit` each member in order.
pub(super) fn read(
    input: &Input,
    path: &str,
    mut visit: impl FnMut(Member) -> Result<()>,
) -> Result<()> {
    let file = input.documents().file(path)?;
    let mut limit = Limit::new(input.options.table.max_unpacked, file.size());
    each_member(&file, io::sink(), |header, read| {
        let name = String::from_utf8_lossy(&header.name);
        let name = name.trim_start_matches("./");
        let (kind, size) = (header.kind, header.size);
        let is_file =
            matches!(kind, EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse);
        let parts = split_name(name);
        if parts.is_some() || name == super::DESCRIPTION {
            input.check_row_size("it", size).within(|| name)?;
        }
        limit.count(name, size)?;
        let mut content = || read(size).map(Bytes::from).within(|| name);
        visit(match parts {
            _ if header.is_folder() || kind.is_pax_global_extensions() => return Ok(true),
            Some(_) if kind.is_hard_link() || kind.is_symlink() => Member::Link(name.to_owned()),
            Some((key, suffix)) if is_file => {
                let (key, suffix) = (key.to_owned(), suffix.to_lowercase());
                Member::Data { key, suffix, bytes: content()? }
            }
            None if name == super::DESCRIPTION => Member::Description(content()?),
            _ => Member::Other(name.to_owned()),
        })?;
        Ok(true)
    })
}
