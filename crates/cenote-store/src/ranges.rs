//! Joins neighbouring byte ranges into fewer reads.

use std::io;
use std::ops::Range;

use bytes::Bytes;

/// The widest gap that is read and thrown away to save a request. It is the same for every
/// store, so that the counts measured on one predict the others.
const MAX_GAP: u64 = 8 << 10;
/// Past this length, reads side by side are faster than a longer one.
const MAX_READ: u64 = 16 << 20;

/// The reads that cover `ranges`, and for each range the index of its read (`None` if it is empty).
pub(crate) fn coalesce(ranges: &[Range<u64>]) -> (Vec<Range<u64>>, Vec<Option<usize>>) {
    let mut order: Vec<usize> = (0..ranges.len()).filter(|&i| !ranges[i].is_empty()).collect();
    order.sort_unstable_by_key(|&i| ranges[i].start);
    let mut reads: Vec<Range<u64>> = Vec::new();
    let mut read_of = vec![None; ranges.len()];
    for i in order {
        let range = &ranges[i];
        match reads.last_mut() {
            Some(last) if range.end <= last.end => {}
            Some(last)
                if range.start.saturating_sub(last.end) <= MAX_GAP
                    && range.end - last.start <= MAX_READ =>
            {
                last.end = range.end;
            }
            _ => reads.push(range.clone()),
        }
        read_of[i] = Some(reads.len() - 1);
    }
    (reads, read_of)
}

/// The bytes of each range, out of those `fetched` for the reads that [`coalesce`] gave.
pub(crate) fn cut(
    ranges: &[Range<u64>],
    reads: &[Range<u64>],
    read_of: &[Option<usize>],
    fetched: &[Bytes],
) -> Vec<Bytes> {
    let cut = |(range, read): (&Range<u64>, &Option<usize>)| {
        read.map_or_else(Bytes::new, |i| {
            fetched[i].slice(
                (range.start - reads[i].start) as usize..(range.end - reads[i].start) as usize,
            )
        })
    };
    ranges.iter().zip(read_of).map(cut).collect()
}

/// The error for a range that the object does not hold.
pub(crate) fn past_the_end(range: &Range<u64>, size: Option<u64>) -> io::Error {
    let size = size.map(|size| format!(", which has {size} bytes")).unwrap_or_default();
    let message = format!("bytes {range:?} pass the end of the object{size}");
    io::Error::new(io::ErrorKind::UnexpectedEof, message)
}

/// An empty buffer with room for `length` bytes, or an error where `Vec` would abort.
pub(crate) fn buffer(length: u64) -> io::Result<Vec<u8>> {
    let mut buffer = Vec::new();
    match usize::try_from(length).map(|length| buffer.try_reserve_exact(length)) {
        Ok(Ok(())) => Ok(buffer),
        _ => Err(io::Error::new(
            io::ErrorKind::OutOfMemory,
            format!("{length} bytes do not fit in memory"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn neighbours_share_a_read_and_distant_ranges_do_not() {
        let (reads, read_of) = coalesce(&[100_000..100_010, 20..30, 5..5, 0..10, 2..4]);
        assert_eq!(reads, [0..30, 100_000..100_010]);
        assert_eq!(read_of, [Some(1), Some(0), None, Some(0), Some(0)]);
        assert_eq!(coalesce(&[0..MAX_READ, MAX_READ..u64::MAX]).0.len(), 2);
    }

    #[test]
    fn every_range_lies_inside_its_read() {
        let mut random = rand::rngs::StdRng::seed_from_u64(1);
        for _ in 0..500 {
            let scale = 1 << random.random_range(4..28);
            let ranges: Vec<_> = (0..20)
                .map(|_| {
                    let start = random.random_range(0..scale * 8);
                    start..start + random.random_range(1..scale)
                })
                .collect();
            let (reads, read_of) = coalesce(&ranges);
            for (range, read) in ranges.iter().zip(read_of) {
                let read = &reads[read.unwrap()];
                assert!(read.start <= range.start && range.end <= read.end);
            }
        }
    }
}
