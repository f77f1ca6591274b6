//! Tells a shard from a tar file of ordinary files, by its first members.

use std::{collections::HashSet, io};

use cenote_format::{Error, Result, Setting};
use cenote_media::kind_of_name;

use super::{DESCRIPTION, shard::split_name};
use crate::{
    Format,
    formats::{archives::is_data, npy::is_npy},
    import::Input,
    paths,
    source::{
        Entry, Source,
        archive::{Limit, bare_name, is_zip, tar::each_member},
        is_junk,
    },
    text,
};

/// The members and the bytes of a first look, and of one more before the user is asked.
const LOOKS: [(usize, u64); 2] = [(1000, 16 << 20), (100_000, u64::MAX)];
/// So many are looked at, however large they are.
const LEAST_MEMBERS: usize = 8;
/// Enough to see what a text file is.
const TEXT_BYTES: u64 = 4096;
/// Extensions that only WebDataset uses.
const SHARD_EXTENSIONS: [&str; 6] = ["cls", "cls2", "index", "inx", "pyd", "ten"];

enum Verdict {
    Shard,
    Folder,
    /// It is a shard, or a folder of this format.
    Either(Format),
}

/// Whether this tar file, and so those beside it, are shards. Where both readings fit, it is an error.
pub(in crate::formats) fn are_shards(
    source: &Source,
    first: &Entry,
    input: &Input,
) -> Result<bool> {
    let file = source.file(&first.path)?;
    let mut other = Format::Folder;
    for (members, bytes) in LOOKS {
        let mut limit = Limit::new(input.options.table.max_unpacked, first.size);
        let mut seen = Seen::default();
        // Damage is named by the read that follows.
        _ = each_member(&file, io::sink(), |header, content| {
            let name = String::from_utf8_lossy(&header.name);
            let name = name.trim_start_matches("./");
            if !header.is_folder() && !header.kind.is_pax_global_extensions() {
                seen.add(name);
                if paths::has_extension(name, &["json", "txt"]) && !seen.has_annotations {
                    seen.has_annotations = is_annotation(&content(TEXT_BYTES)?);
                }
            }
            limit.count(name, header.size)?;
            let has_room = header.start.saturating_add(header.size) < bytes;
            Ok(seen.members < LEAST_MEMBERS || (seen.members < members && has_room))
        });
        match seen.verdict(is_numbered_shard(bare_name(&first.path))) {
            Verdict::Shard => return Ok(true),
            Verdict::Folder => return Ok(false),
            Verdict::Either(format) => other = format,
        }
    }
    Err(Error::invalid("it could be a WebDataset shard or an archive of a folder; give ")
        .and_setting(Setting::new("format").set_to(Format::WebDataset))
        .and_text(" or ")
        .and_setting(Setting::new("format").set_to(other)))
}

/// Whether a name is like `shard-12`, `train-000` or `00042`, and unlike `food-101` or `val2017`.
fn is_numbered_shard(name: &str) -> bool {
    let number = name.rsplit(['-', '_', '.']).next().unwrap_or_default();
    let is_padded = number.starts_with('0') && number.bytes().all(|byte| byte.is_ascii_digit());
    is_padded || name.contains("shard") || name.contains("-of-")
}

/// Whether a file starts as YOLO's labels or LabelMe's JSON do.
fn is_annotation(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    let words: Vec<_> = start.lines().next().unwrap_or_default().split_whitespace().collect();
    let is_yolo = words.len() >= 5 && words.iter().all(|word| text::number(word).is_some());
    let has = |member: &str| start.contains(&format!("\"{member}\""));
    is_yolo || (has("shapes") && (has("points") || has("imagePath")))
}

/// What the names of some members show.
#[derive(Default)]
struct Seen {
    members: usize,
    /// Each run of neighbours with one key: that key, and their suffixes.
    samples: Vec<(String, Vec<String>)>,
    without_extension: usize,
    has_shard_names: bool,
    has_annotations: bool,
}

impl Seen {
    fn add(&mut self, name: &str) {
        self.members += 1;
        self.has_shard_names |=
            name == DESCRIPTION || paths::has_extension(name, &SHARD_EXTENSIONS);
        let Some((key, suffix)) = split_name(name) else {
            let is_note = ["README", "LICENSE"].contains(&paths::file_name(name));
            self.without_extension += usize::from(!is_note && !name.split('/').any(is_junk));
            return;
        };
        match self.samples.last_mut().filter(|(last, _)| last == key) {
            Some((_, suffixes)) => suffixes.push(suffix.to_lowercase()),
            None => self.samples.push((key.to_owned(), vec![suffix.to_lowercase()])),
        }
    }

    /// A name with each member's suffix.
    fn names(&self) -> impl Iterator<Item = String> {
        self.samples.iter().flat_map(|(_, suffixes)| suffixes).map(|suffix| format!("a.{suffix}"))
    }

    fn count(&self, test: impl Fn(&str) -> bool) -> usize {
        self.names().filter(|name| test(name)).count()
    }

    fn folders(&self) -> HashSet<&str> {
        self.samples.iter().map(|(key, _)| paths::parent(key)).collect()
    }

    fn verdict(&self, is_numbered: bool) -> Verdict {
        let files = self.names().count();
        if self.has_shard_names {
            return Verdict::Shard;
        } else if self.without_extension > files {
            return Verdict::Folder;
        }
        // A shard has a few suffixes that come again and again, and `cat.1.jpg` has its own.
        let has_many_suffixes = self.names().collect::<HashSet<_>>().len() > self.samples.len();
        let are_dotted_media = self.count(|name| is_media(name) && is_dotted(name)) == files;
        let are_serial = 2 * self.count(is_serial) > files && self.count(is_media) > 0;
        if has_many_suffixes && (are_serial || (are_dotted_media && !is_numbered)) {
            return Verdict::Folder;
        }
        let sizes = self.samples.iter().map(|(_, suffixes)| suffixes.len());
        if 2 * sizes.filter(|size| *size > 1).sum::<usize>() > files {
            self.of_groups(is_numbered)
        } else {
            self.of_single_files(is_numbered)
        }
    }

    /// Where most members have a neighbour with their key.
    fn of_groups(&self, is_numbered: bool) -> Verdict {
        let (files, media) = (self.names().count(), self.count(is_media));
        let folders = self.folders();
        let has_classes = folders.len() > 1 && !folders.contains("");
        let has_xml = self.count(|name| paths::has_extension(name, &["xml"])) > 0;
        if is_numbered {
            Verdict::Shard
        } else if media == 0 {
            if self.count(is_of_folder) > 0 { Verdict::Folder } else { Verdict::Shard }
        } else if self.has_annotations || has_xml {
            Verdict::Folder
        } else if !has_classes {
            Verdict::Shard
        } else if media == files && self.count(is_serial) > 0 {
            Verdict::Folder
        } else if media == files || self.count(is_dotted) == 0 {
            Verdict::Either(Format::Folder)
        } else {
            Verdict::Shard
        }
    }

    /// Where most members would be samples by themselves.
    fn of_single_files(&self, is_numbered: bool) -> Verdict {
        let (files, media) = (self.names().count(), self.count(is_media));
        let folders = self.folders();
        let is_flat = folders.iter().all(|folder| folder.is_empty());
        let either = Verdict::Either(if media > 0 { Format::Folder } else { Format::Npy });
        if self.count(is_of_folder) > 0 {
            Verdict::Folder
        } else if media == 0 && self.count(is_npy) == 0 {
            let has_json = self.count(|name| paths::has_extension(name, &["json"])) > 0;
            if has_json && !is_flat && !is_numbered { Verdict::Folder } else { Verdict::Shard }
        } else if is_numbered {
            if folders.len() == 1 { Verdict::Shard } else { either }
        } else if !is_flat {
            Verdict::Folder
        } else if files == 1 {
            Verdict::Shard
        } else if media > 0 && self.names().collect::<HashSet<_>>().len() > 1 {
            if files == self.samples.len() { Verdict::Folder } else { either }
        } else {
            either
        }
    }
}

fn is_media(name: &str) -> bool {
    kind_of_name(name).is_some()
}

fn is_dotted(name: &str) -> bool {
    paths::stem(name).contains('.')
}

/// Whether it has a number between its dots.
fn is_serial(name: &str) -> bool {
    paths::stem(name).contains(|c: char| c.is_ascii_digit())
}

/// Whether a file holds or describes many rows, and so is no part of one sample.
fn is_of_folder(name: &str) -> bool {
    let is_part = is_media(name) || is_npy(name) || paths::has_extension(name, &["json"]);
    let describes = paths::has_extension(name, &["gz", "names", "xml", "yaml", "yml"]);
    !is_part && (describes || is_data(name) || is_zip(name) || super::is_tar(name))
}
