//! Names that columns and classes can have.

use std::collections::{HashMap, HashSet};

/// A name that a column can have: `column_3` for none, and no empty part between slashes.
pub fn column_name(given: &str, index: usize) -> String {
    match given {
        "" => format!("column_{}", index + 1),
        _ if given.split('/').any(str::is_empty) => given.replace('/', "_"),
        _ => given.to_owned(),
    }
}

/// The same names, with a number after each that came before: `a`, `a_2`.
pub fn distinct<'n>(names: impl Iterator<Item = &'n str> + Clone) -> Vec<String> {
    let given: HashSet<&str> = names.clone().collect();
    let (mut taken, mut counts) = (HashSet::new(), HashMap::new());
    let free = |name: &'n str| {
        let mut free = name.to_owned();
        while (free != name && given.contains(&*free)) || !taken.insert(free.clone()) {
            let count = counts.entry(name).and_modify(|count| *count += 1).or_insert(2);
            free = format!("{name}_{count}");
        }
        free
    };
    names.map(free).collect()
}
