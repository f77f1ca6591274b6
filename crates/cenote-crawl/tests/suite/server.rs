//! A web server on loopback that is slow, flaky and wrong, as a path tells it to be.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex},
    thread,
    time::{Duration, Instant},
};

use cenote_format::{Codec, Tensor};

/// It answers `/BEHAVIOUR/ARGUMENT`.
pub(super) struct Server {
    pub(super) address: SocketAddr,
    shared: Arc<(Mutex<State>, Condvar)>,
}

#[derive(Default)]
pub(super) struct State {
    /// When each path was asked for.
    pub(super) requests: HashMap<String, Vec<Instant>>,
    /// Requests for `held` that wait for `is_open`.
    pub(super) held: usize,
    pub(super) is_open: bool,
    /// Whether every request gets a 503.
    pub(super) is_down: bool,
    is_stopped: bool,
}

/// The picture of a number, in `height` × `width` pixels that do not compress.
pub(super) fn picture(number: u64, [height, width]: [usize; 2], codec: Codec) -> Vec<u8> {
    let mut state = number.wrapping_mul(0x9E37_79B9_7F4A_7C15) | 1;
    let noise = std::iter::repeat_with(|| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    });
    let pixels = Tensor::from_vec([height, width, 3], noise.take(height * width * 3).collect());
    cenote_media::encode(&pixels.unwrap(), codec).unwrap().bytes().to_vec()
}

pub(super) fn small(number: u64) -> Vec<u8> {
    picture(number, [6, 8], Codec::Png)
}

pub(super) fn large() -> Vec<u8> {
    picture(0, [450, 600], Codec::Bmp)
}

impl Server {
    pub(super) fn start() -> Self {
        Self::at("127.0.0.1")
    }

    pub(super) fn at(address: &str) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let server = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let shared = server.shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if shared.0.lock().unwrap().is_stopped {
                    return;
                }
                let shared = shared.clone();
                // An error is a client that has hung up.
                thread::spawn(move || while answer(&stream, &shared).unwrap_or(false) {});
            }
        });
        server
    }

    pub(super) fn url(&self, path: impl std::fmt::Display) -> String {
        format!("http://{}/{path}", self.address)
    }

    pub(super) fn with<T>(&self, visit: impl FnOnce(&mut State) -> T) -> T {
        let result = visit(&mut self.shared.0.lock().unwrap());
        self.shared.1.notify_all();
        result
    }

    pub(super) fn count(&self, path: &str) -> usize {
        self.with(|state| state.requests.get(path).map_or(0, Vec::len))
    }

    pub(super) fn total(&self) -> usize {
        self.with(|state| state.requests.values().map(Vec::len).sum())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.with(|state| (state.is_stopped, state.is_open) = (true, true));
        _ = TcpStream::connect(self.address);
    }
}

/// Answers one request, and says whether the connection can take another.
fn answer(mut stream: &TcpStream, (state, changed): &(Mutex<State>, Condvar)) -> io::Result<bool> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(target) = lines.first().and_then(|line| line.split(' ').nth(1)) else {
        return Ok(false);
    };
    // A proxy is asked for the whole URL.
    let path = target.splitn(if target.starts_with('/') { 2 } else { 4 }, '/').last().unwrap();
    let (behaviour, argument) = path.split_once('/').unwrap_or((path, ""));
    let (tries, is_down) = {
        let mut state = state.lock().unwrap();
        state.requests.entry(path.to_owned()).or_default().push(Instant::now());
        (state.requests[path].len(), state.is_down)
    };
    let image = small(argument.parse().unwrap_or(0));
    let mut send = |status: &str, headers: &str, body: &[u8]| {
        let head =
            format!("HTTP/1.1 {status} -\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), body].concat()).map(|()| true)
    };
    match (behaviour, tries) {
        _ if is_down => send("503", "", b""),
        ("status", _) => send(argument, "", b"no"),
        ("flaky", 1) => send("502", "", b""),
        ("busy", 1) => send("429", "Retry-After: 2\r\n", b""),
        ("reset", 1) => Ok(false),
        ("html", _) => send("200", "Content-Type: image/png\r\n", b"\n<!DOCTYPE html><p>For sale"),
        ("empty", _) => send("200", "", b""),
        ("half", _) => send("200", "", &image[..image.len() / 2]),
        ("damaged", _) => send("200", "", &[&image[..60], &[0; 40], &image[100..]].concat()),
        ("large", _) => send("200", "", &large()),
        ("to", _) => send("302", &format!("Location: {argument}\r\n"), b""),
        ("loop", _) => send("301", "Location: /loop\r\n", b""),
        ("held", _) => {
            state.lock().unwrap().held += 1;
            drop(changed.wait_while(state.lock().unwrap(), |state| !state.is_open));
            send("200", "", &image)
        }
        ("cut", _) => {
            stream.write_all(b"HTTP/1.1 200 -\r\nContent-Length: 99\r\n\r\n.").map(|()| false)
        }
        ("vast", _) => stream
            .write_all(b"HTTP/1.1 200 -\r\nContent-Length: 99000000000\r\n\r\n")
            .map(|()| true),
        ("drip" | "endless", _) => {
            stream.write_all(b"HTTP/1.1 200 -\r\n\r\n")?;
            loop {
                stream.write_all(&vec![0; if behaviour == "drip" { 1 } else { 1 << 20 }])?;
                thread::sleep(Duration::from_millis(20));
            }
        }
        _ => send("200", "", &image),
    }
}
