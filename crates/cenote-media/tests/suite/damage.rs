//! Seeded damage to files that are not images.

use bytes::Bytes;
use cenote_format::{ErrorKind, Kind};
use rand::prelude::*;

/// A file that is cut short, or has a few bytes changed, most often in its headers.
pub(crate) fn harm(file: &[u8], random: &mut StdRng) -> Bytes {
    let mut file = file.to_vec();
    for _ in 0..random.random_range(1..4) {
        let reach = if random.random() { file.len().min(400) } else { file.len() };
        let (at, length) = (random.random_range(0..reach), random.random_range(1..=8));
        let end = file.len().min(at + length);
        match random.random_range(0..10) {
            0 => file.truncate(at + 1),
            1 | 2 => file[at..end].fill(0),
            3 | 4 => file[at..end].fill(0xff),
            5 | 6 => file[at] ^= 1 << random.random_range(0..8),
            _ => file[at] = random.random(),
        }
    }
    file.into()
}

/// Whatever damaged copy `inspect` takes must decode to the form that it gave.
pub(crate) fn check(kind: Kind, file: &[u8], rounds: usize) {
    let (mut random, mut refused) = (StdRng::seed_from_u64(file.len() as u64), 0);
    for round in 0..rounds {
        match cenote_media::inspect(kind, harm(file, &mut random)) {
            Ok(media) => {
                let decoded = cenote_media::decode(kind, &media);
                assert!(decoded.is_ok(), "round {round}: {media:?}: {decoded:?}");
            }
            Err(error) => {
                assert!(matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported));
                refused += 1;
            }
        }
    }
    assert!(refused > 0);
}
