//! A video's index as bytes, laid out in `docs/kinds.md`.

use cenote_format::{Codec, Error, Rate, Result};

use super::{
    bitstream::Coding,
    index::{Packet, Stream, VideoIndex},
};

const MAGIC: &[u8] = b"CNVI";
const VERSION: u64 = 1;
const CONTAINERS: [Codec; 4] = [Codec::Mp4, Codec::Mov, Codec::Mkv, Codec::Webm];

impl VideoIndex {
    /// The index as bytes, which [`from_bytes`](Self::from_bytes) reads. They have no checksum.
    pub fn to_bytes(&self) -> Vec<u8> {
        let stream = &self.stream;
        let container = CONTAINERS.iter().take_while(|codec| **codec != stream.container).count();
        let (count, seconds) = stream.rate.map_or((0, 0), Rate::fraction);
        let mut numbers = vec![
            VERSION,
            container as u64,
            stream.coding as u64,
            stream.width.into(),
            stream.height.into(),
            u64::from(stream.rotation / 90)
                | u64::from(stream.mirrored) << 2
                | u64::from(stream.counted) << 3,
            count.into(),
            seconds.into(),
            self.packets.len() as u64,
        ];
        let (mut end, mut order) = (0, 0);
        for packet in &self.packets {
            let step = zigzag(i64::from(packet.order) - i64::from(order));
            numbers.push(zigzag(packet.offset as i64 - end as i64));
            numbers.push(packet.size);
            numbers.push(step << 2 | u64::from(packet.shown) << 1 | u64::from(packet.key));
            (end, order) = (packet.offset + packet.size, packet.order);
        }
        numbers.push(self.runs.len() as u64);
        numbers.extend(self.runs.iter().flat_map(|run| [run.start, run.end].map(u64::from)));
        numbers.push(stream.description.len() as u64);

        let mut bytes = MAGIC.to_vec();
        for mut number in numbers {
            while number >= 0x80 {
                bytes.push(number as u8 | 0x80);
                number >>= 7;
            }
            bytes.push(number as u8);
        }
        bytes.extend(&stream.description);
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = || Error::corrupt("a video's index is damaged");
        let mut numbers = Numbers(bytes.strip_prefix(MAGIC).ok_or_else(damaged)?);
        match numbers.next().ok_or_else(damaged)? {
            VERSION => read(numbers).ok_or_else(damaged),
            version => Err(Error::unsupported(format!(
                "a video's index has version {version}; upgrade Cenote to read it"
            ))),
        }
    }
}

fn read(mut numbers: Numbers<'_>) -> Option<VideoIndex> {
    let container = *CONTAINERS.get(numbers.next::<usize>()?)?;
    let coding = *Coding::ALL.get(numbers.next::<usize>()?)?;
    let (width, height, flags): (u16, u16, u16) =
        (numbers.next()?, numbers.next()?, numbers.next()?);
    let rate = Rate::new(numbers.next()?, numbers.next()?);

    let (mut packets, mut end, mut order) = (Vec::new(), 0i64, 0u32);
    for _ in 0..numbers.next::<u32>()? {
        let offset = end.checked_add(unzigzag(numbers.next()?))?;
        let (size, marks): (i64, u64) = (numbers.next()?, numbers.next()?);
        end = offset.checked_add(size)?;
        order = (i64::from(order) + unzigzag(marks >> 2)).try_into().ok()?;
        let (offset, size) = (offset.try_into().ok()?, size as u64);
        packets.push(Packet { offset, size, order, key: marks & 1 != 0, shown: marks & 2 != 0 });
    }
    let runs = (0..numbers.next::<u32>()?).map(|_| Some(numbers.next()?..numbers.next()?));
    let runs: Vec<std::ops::Range<u32>> = runs.collect::<Option<_>>()?;

    let mut orders: Vec<u32> =
        packets.iter().filter(|packet| packet.shown).map(|packet| packet.order).collect();
    orders.sort_unstable();
    let sound = numbers.next::<usize>()? == numbers.0.len()
        && width.min(height) > 0
        && packets.first()?.key
        && packets.len() <= (u32::MAX / 4) as usize
        && packets.iter().all(|packet| packet.order as usize <= orders.len())
        && orders.iter().copied().eq(0..orders.len() as u32)
        && runs.iter().all(|run| !run.is_empty() && run.end as usize <= orders.len());
    let stream = Stream {
        container,
        coding,
        description: numbers.0.to_vec(),
        width,
        height,
        rotation: (flags & 3) * 90,
        mirrored: flags & 4 != 0,
        rate,
        counted: flags & 8 != 0,
    };
    sound.then_some(VideoIndex { stream, packets, runs })
}

fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}

fn unzigzag(code: u64) -> i64 {
    (code >> 1) as i64 ^ -((code & 1) as i64)
}

/// Unread LEB128 numbers.
struct Numbers<'a>(&'a [u8]);

impl Numbers<'_> {
    fn next<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let length = self.0.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
        let bytes = self.0.split_off(..length)?.iter();
        bytes.rfold(0u64, |number, byte| number << 7 | u64::from(byte & 0x7f)).try_into().ok()
    }
}
