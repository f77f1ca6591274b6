//! A mutation that keeps text well-formed, as few of libFuzzer's own do: one number for another.

use rand::prelude::*;

const NUMBERS: &str = "0 1 2 3 7 -1 -0 0.5 255 65536 999999 2147483647 -2147483648 4294967295 \
    4294967296 9223372036854775807 -9223372036854775808 18446744073709551615 1e9 -1e9 1e38 1e308 \
    -1e308 1e-320 1e999 NaN null [] {} [[]] \"1\" 1,1 1,1,1";

/// Half of the time, changes a number in the first `size` bytes and gives their new size.
pub fn mutate(buffer: &mut [u8], size: usize, seed: u32) -> Option<usize> {
    let mut random = StdRng::seed_from_u64(seed.into());
    let input = buffer.get(..size).filter(|_| random.random())?;
    let in_number = |byte: &u8| b"0123456789.-e".contains(byte);
    let starts = (1..size).filter(|&at| {
        (input[at].is_ascii_digit() || input[at] == b'-') && b" \t\n,;:([>".contains(&input[at - 1])
    });
    let start = starts.choose(&mut random)?;
    let end = start + input[start..].iter().take_while(|byte| in_number(byte)).count();
    let number = NUMBERS.split(' ').choose(&mut random)?;
    let mut rest = input[end..].to_vec();
    // An NPY header states its length, so it must give up as much padding as it gains.
    if input.windows(6).any(|bytes| bytes == b"\x93NUMPY") {
        let at = rest.windows(2).position(|bytes| bytes == b"  ")?;
        let padding = rest[at..].iter().take_while(|byte| **byte == b' ').count();
        let kept = (padding + end - start).checked_sub(number.len())?;
        rest.splice(at..at + padding, vec![b' '; kept]);
    }
    let mutated = [&input[..start], number.as_bytes(), &rest].concat();
    buffer.get_mut(..mutated.len())?.copy_from_slice(&mutated);
    Some(mutated.len())
}
