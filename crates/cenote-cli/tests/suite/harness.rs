//! A scratch folder in which to run the command.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output},
};

use cenote::{Codec, Tensor, media::encode};
use serde_json::Value as Json;
use tempfile::TempDir;

pub(crate) const CLASSES: [&str; 3] = ["hat", "shirt", "shoes"];
pub(crate) const EXECUTABLE: &str = env!("CARGO_BIN_EXE_cenote");

pub(crate) struct Shell(TempDir);

/// A flat grey picture.
pub(crate) fn picture(height: usize, width: usize, grey: u8, codec: Codec) -> Vec<u8> {
    let pixels = Tensor::from_vec([height, width, 3], vec![grey; height * width * 3]).unwrap();
    encode(&pixels, codec).unwrap().bytes().to_vec()
}

impl Shell {
    /// With a folder `pictures` that has four JPEGs of each class. The nth is 20 + n high.
    pub(crate) fn with_pictures() -> Self {
        let shell = Self(TempDir::new().unwrap());
        for n in 0..12 {
            shell.write(
                &format!("pictures/{}/{n:02}.jpg", CLASSES[n / 4]),
                picture(20 + n, 30, n as u8 * 20, Codec::Jpeg),
            );
        }
        shell
    }

    /// With those pictures imported as `photos`.
    pub(crate) fn with_photos() -> Self {
        let shell = Self::with_pictures();
        shell.ok(&["import", "pictures", "photos"]);
        shell
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(EXECUTABLE);
        command.args(args).current_dir(self.0.path());
        command
    }

    /// Runs a line of shell script, with `cenote` on the path.
    pub(crate) fn script(&self, line: &str) -> Output {
        let script = format!("set -o pipefail; cenote() {{ \"$0\" \"$@\"; }}; {line}");
        Command::new("bash")
            .args(["-c", &script, EXECUTABLE])
            .current_dir(self.0.path())
            .output()
            .unwrap()
    }

    /// Standard output and standard error of a run that ends with this status.
    pub(crate) fn exits(&self, status: i32, args: &[&str]) -> (String, String) {
        let output = self.command(args).output().unwrap();
        let [out, error] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{args:?}\n{out}{error}");
        (out, error)
    }

    pub(crate) fn ok(&self, args: &[&str]) -> String {
        self.exits(0, args).0
    }

    /// Checks that a run fails with a message that has each of these parts, and prints no result.
    pub(crate) fn fails(&self, args: &[&str], parts: &[&str]) {
        let (out, error) = self.exits(1, args);
        assert!(
            out.is_empty() && parts.iter().all(|part| error.contains(part)),
            "{args:?}\n{out}{error}"
        );
    }

    pub(crate) fn json(&self, args: &[&str]) -> Json {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat())).unwrap()
    }

    /// The first column of a query's rows on `photos`.
    pub(crate) fn column(&self, at: &str, tql: &str) -> Json {
        let lines = self.ok(&["query", "photos", tql, "--at", at, "--output", "jsonl"]);
        let first = |line| {
            serde_json::from_str::<Json>(line)
                .unwrap()
                .as_object()
                .unwrap()
                .values()
                .next()
                .unwrap()
                .clone()
        };
        lines.lines().map(first).collect()
    }

    pub(crate) fn rows(&self, dataset: &str) -> u64 {
        self.json(&["info", dataset])["rows"].as_u64().unwrap()
    }
}
