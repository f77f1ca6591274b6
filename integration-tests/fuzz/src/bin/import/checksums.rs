//! Mends the checksums of a mutated file, which would otherwise stop it at the first header.

pub fn seal_tar(file: &mut [u8]) {
    for block in file.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        block[148..156].fill(b' ');
        let sum: u32 = block.iter().copied().map(u32::from).sum();
        block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
}

pub fn seal_tfrecord(mut rest: &mut [u8]) {
    while let Some(length) = rest.first_chunk().map(|length| u64::from_le_bytes(*length)) {
        let Some(after) = seal(rest, 8).and_then(|rest| seal(rest, length as usize)) else {
            return;
        };
        rest = after;
    }
}

/// Writes the masked checksum that follows `length` bytes, and gives what comes after it.
fn seal(bytes: &mut [u8], length: usize) -> Option<&mut [u8]> {
    let (checked, rest) = bytes.split_at_mut_checked(length)?;
    let (checksum, rest) = rest.split_first_chunk_mut()?;
    *checksum = crc32c::crc32c(checked).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    Some(rest)
}
