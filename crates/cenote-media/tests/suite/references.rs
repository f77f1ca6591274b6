//! The programs and the real files that decoders are compared with.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use bytes::Bytes;

pub(crate) fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Runs FFmpeg in a folder, on `input` if there is one. `arguments` is split at spaces.
pub(crate) fn ffmpeg(folder: &Path, input: Option<&Path>, arguments: &str) -> Vec<u8> {
    let mut command = Command::new(env::var_os("CENOTE_FFMPEG").unwrap_or("ffmpeg".into()));
    command.current_dir(folder).args(["-nostdin", "-y", "-loglevel", "error"]);
    command.args(input.iter().flat_map(|path| [OsStr::new("-i"), path.as_os_str()]));
    output(command.args(arguments.split_whitespace()))
}

pub(crate) fn python() -> Command {
    Command::new(env::var_os("CENOTE_TEST_PYTHON").expect("CENOTE_TEST_PYTHON is not set"))
}

/// The files in a folder of the test data and below it, without its notes and licences.
pub(crate) fn real_files(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let root = env::var_os("CENOTE_TEST_DATA").expect("CENOTE_TEST_DATA is not set");
    let mut files = Vec::new();
    for entry in fs::read_dir(Path::new(&root).join(folder)).unwrap() {
        match entry.unwrap().path() {
            path if path.is_dir() => files.extend(real_files(path)),
            path if path.extension().is_some_and(|end| end == "txt" || end == "md") => {}
            path => files.push(path),
        }
    }
    files.sort();
    files
}

pub(crate) fn read(path: impl AsRef<Path>) -> Bytes {
    fs::read(path).unwrap().into()
}
