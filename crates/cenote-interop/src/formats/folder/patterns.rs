//! The columns that the user has given as patterns.

use cenote_format::{Error, Result, Setting};

use super::{
    KINDS,
    content::Content,
    groups::{Candidates, Files, Group, Use},
    roles,
};
use crate::{
    formats::pairing::{self, Pairs},
    import::{Input, globs},
    paths,
};

/// One column's files.
struct Pattern {
    name: String,
    glob: String,
    files: Candidates,
}

pub(super) struct Given {
    companions: Vec<Pattern>,
    /// That of the samples, if a pattern gives them.
    sample_glob: String,
}

impl Given {
    /// Takes the files that match. One that several patterns match goes to the longest.
    pub(super) fn take(input: &Input, files: &mut Files) -> Result<Self> {
        let mut given: Vec<_> = input.options.layout.columns.iter().enumerate().collect();
        given.sort_by_key(|(_, (_, glob))| std::cmp::Reverse(glob.len()));
        let mut patterns = Vec::new();
        for (at, (name, glob)) in given {
            let globs = globs("column", std::slice::from_ref(glob))?;
            let free = files.with_use(Use::Sample).chain(files.with_use(Use::Document));
            let matches: Vec<_> = free.filter(|(_, file)| globs.is_match(&file.path)).collect();
            if matches.is_empty() {
                return Err(refusal(name, glob, "no file matches"));
            }
            let (name, glob) = (name.clone(), glob.clone());
            patterns.push((at, Pattern { name, glob, files: files.take(matches) }));
        }
        patterns.sort_by_key(|(at, _)| *at);
        let companions = patterns.into_iter().map(|(_, pattern)| pattern).collect();
        Ok(Self { companions, sample_glob: String::new() })
    }

    /// Makes samples of a column such as `image`, or of the first one if no other media are left.
    pub(super) fn choose_samples(&mut self, input: &Input, files: &mut Files) {
        let holds =
            |pattern: &Pattern| Content::of(input, &pattern.files.files[0].path) != Content::Other;
        let is_kind = |pattern: &Pattern| KINDS.iter().any(|kind| kind.name() == pattern.name);
        let has_samples = files.samples().next().is_some();
        let named = self.companions.iter().position(|pattern| is_kind(pattern) && holds(pattern));
        let first = self.companions.iter().position(holds).filter(|_| !has_samples);
        let Some(at) = named.or(first) else { return };
        let Pattern { name, glob, files: samples } = self.companions.remove(at);
        let others = files.take_if(|_| true);
        files.leave(others, true);
        files.give_back(&samples);
        files.sample_name = Some(name);
        self.sample_glob = glob;
    }

    pub(super) fn pair(self, input: &Input, files: &mut Files) -> Result<()> {
        for Pattern { name, glob, files: candidates } in self.companions {
            let samples = files.samples().chain(files.excluded());
            let mut pairs = Pairs::by_stems(
                (samples, |path: &str| stem(&self.sample_glob, path)),
                (candidates.files.iter().cloned(), |path: &str| stem(&glob, path)),
                |path| input.includes(path),
            )?;
            if pairs.len() == 0 {
                pairs = files.pair_loosely(input, &candidates)?;
            }
            if pairs.len() == 0 {
                let first = &candidates.files[0].path;
                return Err(refusal(&name, &glob, &format!("no sample has the name of {first}")));
            }
            let is_mask = roles::of_stem(&name).is_some_and(|marked| marked.role.is_mask);
            files.add(Group { is_given: true, ..Group::new(&name, is_mask, &candidates, pairs) });
        }
        Ok(())
    }
}

/// What the `*` in a pattern's last name stands for, without any extension.
fn stem(glob: &str, path: &str) -> String {
    let stem = pairing::stem(path);
    let name = paths::file_name(glob);
    let start = name.split_once('*').map_or("", |(start, _)| start);
    let end = name.rsplit_once('*').map_or("", |(_, end)| pairing::stem(end));
    let stem = stem.strip_prefix(start).unwrap_or(stem);
    stem.strip_suffix(end).unwrap_or(stem).to_owned()
}

fn refusal(name: &str, glob: &str, cause: &str) -> Error {
    let setting = Setting::new("column").set_to(format!("{name}={glob}"));
    Error::invalid("").and_setting(setting).and_text(format!(": {cause}"))
}
