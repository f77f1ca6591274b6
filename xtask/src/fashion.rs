//! Trains the example on class-sorted Fashion-MNIST in MinIO, with each shuffle that a bucket has.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::process::{Run, setting};
use crate::toolchain::{Profile, Toolchain};
use crate::workspace::Workspace;
use crate::{demo, packages, suite};

const PACKAGE: &str = "dataset-fashion-mnist";
const FILES: &str = "/usr/share/datasets/fashion-mnist";
const BUCKET: &str = "datasets";
const KEY: &str = "dummy-key";
const SECRET: &str = "dummy-secret";

pub(crate) fn run(workspace: &Workspace, scratch: &Path) -> Result<()> {
    let images = images(workspace)?;
    let toolchain = Toolchain::prepare(workspace)?;
    let programs = toolchain.build(Profile::Release)?;
    let minio = Minio::start(workspace, scratch)?;
    let client = |program| toolchain.command(program).map(|command| minio.equip(command, scratch));

    // An import sorts rows by path, and so by class.
    let dataset = format!("s3://{BUCKET}/fashion-mnist");
    demo::import_and_query(|| client(&programs.cenote), &images, Path::new(&dataset))?;
    let train = |shuffle: &str| {
        eprintln!("\nTraining with --shuffle {shuffle}");
        let arguments = [&dataset, "--shuffle", shuffle, "--min-accuracy", "0.85"];
        let table = client(&programs.train)?.args(arguments).read()?;
        eprint!("{table}");
        last_accuracy(&table).context("the example printed no accuracy")
    };
    let (blocks, full) = (train("blocks")?, train("full")?);
    ensure!(blocks >= full - 1.0, "blocks reached {blocks}%, over a point below full's {full}%");
    Ok(())
}

/// The held-out accuracy of the example's last epoch, in percent.
fn last_accuracy(table: &str) -> Option<f64> {
    table.lines().last()?.split_whitespace().nth(2)?.strip_suffix('%')?.parse().ok()
}

fn images(workspace: &Workspace) -> Result<PathBuf> {
    let script = workspace.root.join("xtask/fashion_mnist.py");
    workspace.cache.ensure("fashion-mnist", &fs::read_to_string(&script)?, |folder| {
        if !Path::new(FILES).is_dir() {
            packages::system(PACKAGE).with_context(|| format!("install Debian's {PACKAGE}"))?;
        }
        Command::new(suite::python(workspace)?).arg(&script).arg(FILES).arg(folder).run()
    })
}

/// A server on loopback, which ends when this is dropped.
struct Minio {
    server: Child,
    address: SocketAddr,
}

impl Minio {
    fn start(workspace: &Workspace, scratch: &Path) -> Result<Self> {
        let program = setting("CENOTE_TEST_MINIO").map(PathBuf::from);
        let program = program.map_or_else(|| suite::minio(workspace), Ok)?;
        // On a single drive a bucket is a folder.
        let data = scratch.join("minio");
        fs::create_dir_all(data.join(BUCKET))?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let server = Command::new(&program)
            .arg("server")
            .arg(data)
            .args(["--quiet", "--address", &address.to_string()])
            .env_clear()
            .env("HOME", scratch)
            .envs([
                ("MINIO_ROOT_USER", KEY),
                ("MINIO_ROOT_PASSWORD", SECRET),
                ("MINIO_CI_CD", "on"),
            ])
            .envs(
                ["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"]
                    .map(|name| (name, "off")),
            )
            .stdout(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot start {program:?}"))?;
        let (mut minio, started) = (Self { server, address }, Instant::now());
        while !minio.is_ready().unwrap_or(false) {
            let may_start = minio.server.try_wait()?.is_none() && started.elapsed().as_secs() < 60;
            ensure!(may_start, "MinIO did not start");
            thread::sleep(Duration::from_millis(100));
        }
        Ok(minio)
    }

    fn is_ready(&self) -> Result<bool> {
        let (mut connection, mut answer) = (TcpStream::connect(self.address)?, String::new());
        connection.set_read_timeout(Some(Duration::from_secs(5)))?;
        connection.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
        connection.read_to_string(&mut answer)?;
        Ok(answer.split_whitespace().nth(1) == Some("200"))
    }

    /// Points a command at this server, whatever it inherits, and gives it a disk cache of its own.
    fn equip(&self, mut command: Command, scratch: &Path) -> Command {
        let endpoint = format!("http://{}", self.address);
        command
            .envs([("AWS_ENDPOINT_URL", &endpoint), ("AWS_ENDPOINT_URL_S3", &endpoint)])
            .envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", SECRET)])
            .envs([("AWS_REGION", "us-east-1"), ("AWS_EC2_METADATA_DISABLED", "true")])
            .env_remove("AWS_SESSION_TOKEN")
            .env("CENOTE_CACHE_DIR", scratch);
        command
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

#[test]
fn the_accuracy_is_read_from_the_last_line() {
    let table =
        "epoch loss …\n    0  0.5012   84.0%   5100   1.2%\n    1  0.3120   89.6%   5230   0.9%\n";
    assert_eq!(last_accuracy(table), Some(89.6));
}
