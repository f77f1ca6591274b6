//! The statements of `tests/slt`, mutated at random, are planned or get a plain message.
//!
//! `CENOTE_TQL_FUZZ_ROUNDS` sets how many are tried, and `CENOTE_TQL_FUZZ_SEED` which.

use std::{env, fs, path::Path};

use cenote_store::block_on;
use cenote_tql::Session;

use crate::fixture::{Random, clips, is_plain, values};

/// None has a dot or a slash in quotes, so that no mutation names a file.
const PIECES: &[&str] = &[
    "(",
    ")",
    "[",
    "]",
    ":",
    "::",
    ",",
    "*",
    "?",
    "$1",
    "...",
    "'",
    "\"",
    "é",
    "NULL",
    "-1",
    "1e999",
    "99999999999999999999",
    "AS",
    "AT",
    "BY",
    "DISTINCT",
    "DESC",
    "LIMIT 2",
    "GROUP BY clip",
    "UNGROUP BY SPLIT",
    "SAMPLE BY f",
    "ARRANGE BY v",
    "EXPAND BY 1",
    "\"sample by\"(1)",
    "\"a parameter\"(9)",
    "\"group by\"()",
];

/// The words and other letters of each query.
fn corpus() -> Vec<Vec<String>> {
    let folder =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/slt/clips")).unwrap();
    let mut texts: Vec<String> =
        folder.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    texts.sort();
    let split = |line: &str| {
        let is_word = |letter: &char| letter.is_alphanumeric() || "_'".contains(*letter);
        let letters: Vec<char> = line.chars().collect();
        let parts = letters.chunk_by(|a, b| is_word(a) && is_word(b)).map(String::from_iter);
        parts.filter(|part| part != " ").collect()
    };
    texts
        .iter()
        .flat_map(|text| text.lines())
        .filter(|line| line.starts_with("SELECT"))
        .map(split)
        .collect()
}

#[test]
fn a_mutated_query_is_answered_or_refused_plainly() {
    let setting = |name, default| env::var(name).map_or(default, |value| value.parse().unwrap());
    let (rounds, seed) =
        (setting("CENOTE_TQL_FUZZ_ROUNDS", 500), setting("CENOTE_TQL_FUZZ_SEED", 1));
    let (corpus, dataset, random) = (corpus(), clips(), &mut Random(seed));
    block_on(dataset.create_tag("v1")).unwrap();
    let (session, mut answered, mut faults) = (&mut Session::new(&dataset), 0, Vec::new());
    for _ in 0..rounds {
        let mut parts = corpus[random.below(corpus.len())].clone();
        for _ in 0..1 + random.below(2) {
            let (at, other) = (1 + random.below(parts.len()), &corpus[random.below(corpus.len())]);
            let (start, end) = (random.below(other.len()), parts.len().min(at + random.below(3)));
            match random.below(5) {
                0 => drop(parts.splice(at..end, [PIECES[random.below(PIECES.len())].to_owned()])),
                1 => drop(
                    parts.splice(at..end, other[start..].iter().take(random.below(5)).cloned()),
                ),
                2 => drop(parts.splice(at.., other[start..].iter().cloned())),
                // One column for another keeps the syntax, and so reaches the planner.
                _ => {
                    let columns = [
                        "id", "f", "clip", "txt", "label", "labels", "v", "img", "emb", "j", "_id",
                    ];
                    let found =
                        parts[at - 1..].iter_mut().find(|part| columns.contains(&part.as_str()));
                    found
                        .into_iter()
                        .for_each(|part| *part = columns[random.below(columns.len())].to_owned());
                }
            }
        }
        let tql = parts.join(" ").replace("< =", "<=").replace("< >", "<>").replace(" . ", ".");
        match values(session, &tql) {
            Ok(_) => answered += 1,
            Err(error) if is_plain(&error) => {}
            Err(error) => faults.push(format!("{tql}\n  {error}")),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(answered > rounds / 10, "only {answered} were answered");
}
