//! Writes each row's media as `[split/][class/]…/file`.

use cenote_format::{Context, Error, Kind, Result};

use super::KINDS;
use crate::{
    export::{
        Output, Picks, media,
        names::{UniqueNames, safe_name},
    },
    paths,
};

pub(crate) fn export(output: &Output) -> Result<()> {
    let mut picks = Picks::new(output);
    let of_kind =
        |kind: Kind| picks.any(kind.name(), |own| own.kind() == kind && own.nesting() == 0);
    let media = KINDS.map(of_kind);
    if !media.iter().any(|pick| pick.exists()) {
        return Err(Error::invalid("no column has media files; export a table such as parquet"));
    }
    let (path, split) = (picks.name("path"), picks.name("split"));
    let mut label = picks.name("label");
    if !label.exists() {
        label = picks.any("label", |column| column.kind() == Kind::Label && column.is_scalar());
    }
    let mut caption = picks.name("caption");
    if !caption.exists() {
        caption = picks.name("text");
    }
    let mut names = UniqueNames::default();
    for record in picks.records() {
        let record = record?;
        let mut folder = String::new();
        for name in [split, label].into_iter().filter_map(|pick| record.name(pick)) {
            let safe = safe_name(name);
            if safe != name {
                output.warn_at("a class or split was renamed to make a folder's name", name);
            }
            folder = paths::join(&folder, &safe);
        }
        if split.exists() && record.name(split).is_none() && !folder.is_empty() {
            output
                .warn_at("a row has no split, so its class lies beside the splits", record.place());
        }
        let mut is_written = false;
        for (pick, column) in media.iter().filter_map(|pick| Some((*pick, pick.column()?))) {
            let cell = record.get(pick);
            let file = media::file_of(column, cell).within(|| record.place())?;
            let Some(file) = file else { continue };
            let (stem, ending) =
                media::name_of(record.get(path), record.position, column.kind(), cell, &file);
            // The folders must say what the row says now, whatever its path once did.
            let may_nest = !label.exists() || record.name(label).is_some();
            let stem = match paths::below(&folder, &stem) {
                Some(rest) if may_nest || !rest.contains('/') => rest,
                _ if label.exists() => paths::file_name(&stem),
                _ => &stem,
            };
            let name = names.take(&paths::join(&folder, stem), &ending);
            output.target.put(&name, file.bytes().clone())?;
            if let Some(text) = record.name(caption).filter(|_| !is_written) {
                let stem = name.strip_suffix(&ending).unwrap_or(&name);
                let mut beside = names.take(stem, ".txt");
                // `a.jpg` may have taken `a.txt` before `a.png`.
                if paths::stem(&beside) != stem {
                    beside = names.take(&name, ".txt");
                }
                output.target.put(&beside, text.as_bytes().to_vec())?;
            }
            is_written = true;
        }
        if !is_written {
            output.leave_out("a row with no media was left out", record.place());
        }
    }
    Ok(())
}
