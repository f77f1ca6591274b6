//! Sums over vectors, compiled for each width of SIMD register and chosen at run time.
//!
//! Every version adds the same terms into the same lanes, in `f64` and with no fused multiplication.
//! So all processors give the same bits, and all ranks of a training job order a view alike.
#![allow(unsafe_code)]

const LANES: usize = 16;

/// Little-endian floats, which need no alignment.
#[derive(Clone, Copy)]
pub(super) enum Floats<'a> {
    Single(&'a [[u8; 4]]),
    Double(&'a [[u8; 8]]),
}

impl Floats<'_> {
    /// One row of a matrix.
    pub(super) fn row(self, at: usize, width: usize) -> Self {
        match self {
            Self::Single(all) => Self::Single(&all[at * width..][..width]),
            Self::Double(all) => Self::Double(&all[at * width..][..width]),
        }
    }
}

trait Float: Copy {
    fn wide(self) -> f64;
}

impl Float for [u8; 4] {
    #[inline(always)]
    fn wide(self) -> f64 {
        f32::from_le_bytes(self).into()
    }
}

impl Float for [u8; 8] {
    #[inline(always)]
    fn wide(self) -> f64 {
        f64::from_le_bytes(self)
    }
}

/// Runs a kernel that is inlined, and so compiled, into a function for each instruction set.
#[inline(always)]
fn widest<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl")]
        fn avx512<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[target_feature(enable = "avx2")]
        fn avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        if is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
        {
            // SAFETY: the processor has each feature that the function is compiled for.
            return unsafe { avx512(kernel) };
        }
        if is_x86_feature_detected!("avx2") {
            // SAFETY: as above.
            return unsafe { avx2(kernel) };
        }
    }
    kernel()
}

/// The terms of two vectors' elements, joined lane by lane from 0, and then the lanes.
#[inline(always)]
fn in_lanes<A: Float, B: Float>(
    a: &[A],
    b: &[B],
    term: impl Fn(f64, f64) -> f64,
    join: impl Fn(f64, f64) -> f64,
) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], term(a[lane].wide(), b[lane].wide()));
        }
    }
    // Seeing through to the last steps, the compiler would make the loop two lanes wide.
    let lanes = std::hint::black_box(lanes);
    let eight: [f64; 8] = std::array::from_fn(|at| join(lanes[at], lanes[at + 8]));
    let four: [f64; 4] = std::array::from_fn(|at| join(eight[at], eight[at + 4]));
    let all = join(join(four[0], four[2]), join(four[1], four[3]));
    a_rest.iter().zip(b_rest).fold(all, |all, (a, b)| join(all, term(a.wide(), b.wide())))
}

#[inline(always)]
fn fold(
    a: Floats,
    b: Floats,
    term: impl Fn(f64, f64) -> f64 + Copy,
    join: impl Fn(f64, f64) -> f64 + Copy,
) -> f64 {
    use Floats::*;
    macro_rules! folded {
        ($a:ident, $b:ident) => {
            widest(
                #[inline(always)]
                || in_lanes($a, $b, term, join),
            )
        };
    }
    match (a, b) {
        (Single(a), Single(b)) => folded!(a, b),
        (Single(a), Double(b)) => folded!(a, b),
        (Double(a), Single(b)) => folded!(a, b),
        (Double(a), Double(b)) => folded!(a, b),
    }
}

fn add(a: f64, b: f64) -> f64 {
    a + b
}

/// The greater, or a NaN.
pub(super) fn greater(a: f64, b: f64) -> f64 {
    if b > a || b.is_nan() { b } else { a }
}

pub(super) fn dot(a: Floats, b: Floats) -> f64 {
    fold(a, b, |a, b| a * b, add)
}

pub(super) fn sum_of_squares(a: Floats) -> f64 {
    fold(a, a, |a, _| a * a, add)
}

pub(super) fn sum_of_magnitudes(a: Floats) -> f64 {
    fold(a, a, |a, _| a.abs(), add)
}

pub(super) fn greatest_magnitude(a: Floats) -> f64 {
    fold(a, a, |a, _| a.abs(), greater)
}

/// How many elements differ. A NaN differs from all.
pub(super) fn differences(a: Floats, b: Floats) -> f64 {
    fold(a, b, |a, b| if a == b { 0.0 } else { 1.0 }, add)
}

/// How many bytes differ.
pub(super) fn different_bytes(a: &[u8], b: &[u8]) -> u64 {
    widest(
        #[inline(always)]
        || {
            // A count of so few fits a lane of one byte.
            let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<64>(), b.as_chunks::<64>());
            let mut total = 0;
            for (a, b) in a.iter().zip(b) {
                total += u64::from((0..64).fold(0, |count, at| count + u8::from(a[at] != b[at])));
            }
            total + a_rest.iter().zip(b_rest).filter(|(a, b)| a != b).count() as u64
        },
    )
}

/// Replaces `out` with the elements, converted.
#[inline(always)]
pub(super) fn convert<T: Copy, F>(elements: &[T], out: &mut Vec<F>, each: impl Fn(T) -> F) {
    out.clear();
    widest(
        #[inline(always)]
        || out.extend(elements.iter().map(|&element| each(element))),
    );
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_widest_kernel_gives_the_bits_of_the_plain_one() {
        let mut random = StdRng::seed_from_u64(1);
        for length in 0..100 {
            let a: Vec<_> = (0..length).map(|_| random.random::<f32>().to_le_bytes()).collect();
            let b: Vec<_> = (0..length).map(|_| random.random::<f64>().to_le_bytes()).collect();
            let found = dot(Floats::Single(&a), Floats::Double(&b));
            assert_eq!(found, in_lanes(&a, &b, |a, b| a * b, add));
            let in_turn: f64 = a.iter().zip(&b).map(|(a, b)| a.wide() * b.wide()).sum();
            assert!((found - in_turn).abs() < 1e-12);
        }
    }
}
