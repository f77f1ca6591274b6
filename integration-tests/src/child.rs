//! A server in a child process.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const START_LIMIT: Duration = Duration::from_secs(120);

pub(crate) struct ChildServer {
    child: Child,
    command: Command,
    port: u16,
    folder: TempDir,
    prefixes: AtomicU32,
}

impl ChildServer {
    /// Runs the program that `variable` names until `is_ready` accepts its answer to a GET of `probe`.
    pub(crate) fn start(
        variable: &str,
        configure: impl Fn(&mut Command, u16, &Path),
        probe: &str,
        is_ready: impl Fn(&str) -> bool,
    ) -> Self {
        let program = std::env::var_os(variable)
            .unwrap_or_else(|| panic!("{variable} is not set; `cargo xtask test --full` sets it"));
        let mut log = String::new();
        // Another process can take the port between our choosing it and the server binding it.
        for _ in 0..3 {
            let folder = tempfile::tempdir().expect("a temporary folder");
            let port = TcpListener::bind("127.0.0.1:0")
                .and_then(|l| l.local_addr())
                .expect("a free port")
                .port();
            let output = File::create(folder.path().join("log")).expect("a log file");
            let mut command = Command::new(&program);
            command.current_dir(folder.path()).env("HOME", folder.path()).stdin(Stdio::null());
            command.stderr(output.try_clone().expect("a log file")).stdout(output);
            configure(&mut command, port, folder.path());
            let child = command
                .spawn()
                .unwrap_or_else(|error| panic!("cannot run {}: {error}", program.display()));
            let mut server = Self { child, command, port, folder, prefixes: AtomicU32::new(0) };
            if server.becomes_ready(probe, &is_ready) {
                return server;
            }
            log = server.log();
        }
        panic!("{} did not start:\n{log}", program.display());
    }

    /// Kills the server, and starts it again on the same port and the same files.
    pub(crate) fn restart(&mut self, probe: &str, is_ready: impl Fn(&str) -> bool) {
        self.kill();
        // Another process's outgoing connection can hold the port for a moment.
        for _ in 0..10 {
            self.child = self.command.spawn().expect("a program that has run before");
            if self.becomes_ready(probe, &is_ready) {
                return;
            }
            self.kill();
        }
        panic!("{} did not start again:\n{}", self.command.get_program().display(), self.log());
    }

    pub(crate) fn kill(&mut self) {
        // Both fail only if the server has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    fn becomes_ready(&mut self, probe: &str, is_ready: impl Fn(&str) -> bool) -> bool {
        let started = Instant::now();
        while started.elapsed() < START_LIMIT && matches!(self.child.try_wait(), Ok(None)) {
            if self.get(probe).is_ok_and(|answer| is_ready(&answer)) {
                return true;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        false
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    pub(crate) fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub(crate) fn fresh_prefix(&self) -> String {
        format!("prefix-{}", self.prefixes.fetch_add(1, Relaxed))
    }

    fn get(&self, path: &str) -> std::io::Result<String> {
        let mut connection = TcpStream::connect(("127.0.0.1", self.port))?;
        connection.set_read_timeout(Some(Duration::from_secs(10)))?;
        connection.write_all(
            format!("GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
                .as_bytes(),
        )?;
        let mut answer = String::new();
        connection.read_to_string(&mut answer)?;
        Ok(answer)
    }
}

impl Drop for ChildServer {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Settings from variables: `object_store` takes the same names in lower case.
pub(crate) fn as_settings(variables: Vec<(String, String)>) -> Vec<(String, String)> {
    variables.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect()
}
