//! Tells a source's format from its files.

use cenote_format::{Error, Result, Setting};

use super::{FORMATS, Sign, Support, support, tables::description::format_of};
use crate::{Format, import::Input};

/// The files that one format claims.
struct Claim {
    support: &'static Support,
    files: u64,
    bytes: u64,
    first: String,
}

/// The format that was given or else detected, with a warning if files of another were passed over.
pub(crate) fn choose(input: &Input) -> Result<(&'static Support, Option<String>)> {
    if let Some(format) = input.options.format.or_else(|| format_of(input)) {
        return Ok((support(format)?, None));
    }
    if let Some(format) = super::arrow::files::format_of_saved(input) {
        return Ok((support(format)?, None));
    }
    let has_layout = |support: &&Support| matches!(support.sign, Sign::Layout(is) if is(input));
    match FORMATS.iter().filter(has_layout).collect::<Vec<_>>()[..] {
        [] => by_files(input),
        [support] => Ok((support, None)),
        ref several => Err(ambiguous(several.iter().map(|support| support.format.to_string()))),
    }
}

fn by_files(input: &Input) -> Result<(&'static Support, Option<String>)> {
    let mut claims: Vec<Claim> = Vec::new();
    for file in input.documents().files().iter().filter(|file| input.includes(&file.path)) {
        let by_name = FORMATS.iter().find(|support| support.owns(&file.path));
        let by_content = || input.kind_of(&file.path).and(support(Format::Folder).ok());
        let Some(support) = by_name.or_else(by_content) else {
            continue;
        };
        match claims.iter_mut().find(|claim| claim.support.format == support.format) {
            Some(claim) => (claim.files, claim.bytes) = (claim.files + 1, claim.bytes + file.size),
            None => claims.push(Claim { support, files: 1, bytes: file.size, first: file.path }),
        }
    }
    claims.sort_by_key(|claim| std::cmp::Reverse(claim.bytes));
    let Some((largest, others)) = claims.split_first() else {
        let names: Vec<_> = FORMATS.iter().map(|support| support.format.name()).collect();
        let none = input.none_found("files of a known format");
        return Err(none
            .and_text("; ")
            .and_setting(Setting::new("format"))
            .and_text(format!(" takes {}", names.join(", "))));
    };
    let (files, bytes) = others.iter().fold((0, 0), |sum, c| (sum.0 + c.files, sum.1 + c.bytes));
    let describe = |claim: &Claim| format!("{} ({})", claim.support.format, claim.first);
    // Media often come with a table of credits, and tables with a picture for their README.
    let outweighs = match largest.support.format {
        Format::Folder => largest.bytes >= bytes && largest.files > files,
        _ => largest.bytes / 10 >= bytes && largest.files >= files,
    };
    if !outweighs {
        return Err(ambiguous(claims.iter().map(describe)));
    }
    let remark = (!others.is_empty()).then(|| {
        let others: Vec<_> = others.iter().map(describe).collect();
        let (format, others) = (largest.support.format, others.join(" or "));
        format!("the source was read as {format}; to read it as {others}, name that format")
    });
    Ok((largest.support, remark))
}

fn ambiguous(candidates: impl Iterator<Item = String>) -> Error {
    let candidates = candidates.collect::<Vec<_>>().join(" or ");
    Error::invalid(format!("it could be read as {candidates}; choose one with "))
        .and_setting(Setting::new("format"))
}
