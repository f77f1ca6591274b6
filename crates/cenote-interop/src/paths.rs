//! Paths as text, with `/`, the same on a disk and in a bucket.

/// What follows the last `/`.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// What precedes the last `/`, or nothing.
pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// What follows the last dot of the file's name, as it is written, or nothing.
pub(crate) fn extension(path: &str) -> &str {
    file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// Whether the extension is one of these, in any case.
pub(crate) fn has_extension(path: &str, extensions: &[&str]) -> bool {
    let own = extension(path);
    extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension))
}

/// The path without its extension.
pub(crate) fn stem(path: &str) -> &str {
    match file_name(path).rsplit_once('.') {
        Some((_, extension)) => &path[..path.len() - extension.len() - 1],
        None => path,
    }
}

/// Whether it is a URL, or begins at a root or a Windows drive.
pub(crate) fn is_absolute(path: &str) -> bool {
    let drive =
        matches!(path.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
    path.starts_with(['/', '\\']) || drive || path.contains("://")
}

/// The path that `reference` names when it is written in `folder`, with `/` or `\`.
///
/// The result has `..` only at its start. It may leave the source, and then a read refuses it.
pub(crate) fn resolve(folder: &str, reference: &str) -> String {
    if is_absolute(reference) {
        return reference.to_owned();
    }
    let mut parts: Vec<&str> = Vec::new();
    for part in folder.split('/').chain(reference.split(['/', '\\'])) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    parts.join("/")
}

/// `name` in `folder`, either of which may be empty.
pub(crate) fn join(folder: &str, name: &str) -> String {
    let slash =
        if folder.is_empty() || name.is_empty() || folder.ends_with('/') { "" } else { "/" };
    format!("{folder}{slash}{name}")
}

/// What is left of `path` below `folder`, if it is there.
pub(crate) fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    if folder.is_empty() { Some(path) } else { path.strip_prefix(folder)?.strip_prefix('/') }
}

/// Whether it is relative and stays under its root.
pub(crate) fn stays_inside(path: &str) -> bool {
    let parts = |path: &'_ str| path.split('/').all(|part| !matches!(part, "" | "." | ".."));
    parts(path) && !(cfg!(windows) && path.contains(['\\', ':']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_resolved_by_their_text() {
        for (folder, reference, path) in [
            ("", "./a//b.jpg", "a/b.jpg"),
            ("tables", r"..\photos\b.jpg", "photos/b.jpg"),
            ("tables", "../../../b.jpg", "../../b.jpg"),
            ("tables", "/etc/b.jpg", "/etc/b.jpg"),
            ("tables", r"C:\b.jpg", r"C:\b.jpg"),
        ] {
            assert_eq!(resolve(folder, reference), path);
        }
        assert!(stays_inside("a/..b") && !stays_inside("../b") && !stays_inside("/b"));
    }

    #[test]
    fn a_dot_in_a_folder_is_no_extension() {
        assert_eq!((stem("a.b/c"), extension("a.b/c")), ("a.b/c", ""));
        assert_eq!((stem("a.b/c.d.JPG"), extension("a.b/c.d.JPG")), ("a.b/c.d", "JPG"));
    }
}
