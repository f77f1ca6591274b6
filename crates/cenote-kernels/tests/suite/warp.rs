use cenote_kernels::{Filter, Warp, cpu, pixel};

use crate::images::{SIZES, assert_near, speckled};

const FILTERS: [Filter; 3] = [Filter::Nearest, Filter::Bilinear, Filter::Bicubic];
const FILL: [u8; 3] = [1, 128, 254];
const IDENTITY: [f32; 6] = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0];

/// Their numbers are short binary fractions, so `f32` and `f64` agree on which pixel a point is in.
const INVERSES: [[f32; 6]; 6] = [
    IDENTITY,
    [1.0, 0.296875, -3.0, 0.0, 1.0, 0.0],
    [0.859375, 0.515625, -7.25, -0.515625, 0.859375, 11.5],
    [0.140625, 0.0, -0.25, 0.0, 0.203125, -0.25],
    [-2.5, 0.0, 50.0, 0.0, -1.75, 39.0],
    [0.0, 1.0, 0.125, 1.0, 0.0, 0.375],
];

fn warped(warp: &Warp, source: &[u8], size: [usize; 2], out_size: [usize; 2]) -> Vec<u8> {
    let mut out = vec![77; out_size[0] * out_size[1] * 3];
    cpu::warp(warp, source, size, &mut out, out_size);
    out
}

fn weight(filter: Filter, offset: f64) -> f64 {
    let distance = offset.abs();
    match filter {
        Filter::Nearest => f64::from(-0.5 < offset && offset <= 0.5),
        Filter::Bilinear => (1.0 - distance).max(0.0),
        Filter::Bicubic if distance < 1.0 => distance.powi(3) - 2.0 * distance.powi(2) + 1.0,
        Filter::Bicubic if distance < 2.0 => -(distance - 1.0) * (distance - 2.0).powi(2),
        Filter::Bicubic => 0.0,
    }
}

fn exact(warp: &Warp, source: &[u8], [height, width]: [usize; 2], at: [usize; 3]) -> f64 {
    let [a, b, c, d, e, f] = warp.inverse.map(f64::from);
    let (down, across, channel) = (at[0] as f64 + 0.5, at[1] as f64 + 0.5, at[2]);
    let (x, y) = (a * across + b * down + c, d * across + e * down + f);
    if !(0.0..width as f64).contains(&x) || !(0.0..height as f64).contains(&y) {
        return warp.fill[channel].into();
    }
    let taps = |point: f64, length: usize| {
        let places = (-2..=2).map(move |step| point.floor() + f64::from(step));
        places.map(move |at| ((at as usize).min(length - 1), weight(warp.filter, at + 0.5 - point)))
    };
    let mut sum = 0.0;
    for (row, row_weight) in taps(y, height) {
        for (column, weight) in taps(x, width) {
            sum += row_weight * weight * f64::from(source[(row * width + column) * 3 + channel]);
        }
    }
    sum
}

#[test]
fn warps_are_near_their_definition() {
    for (filter, inverse) in FILTERS.into_iter().flat_map(|filter| INVERSES.map(|i| (filter, i))) {
        let warp = Warp { inverse, filter, fill: FILL };
        for size in SIZES {
            let source = speckled(size);
            let byte = |at: usize| exact(&warp, &source, size, [at / 3 / 41, at / 3 % 41, at % 3]);
            let exact: Vec<f64> = (0..23 * 41 * 3).map(byte).collect();
            assert_near(&warped(&warp, &source, size, [23, 41]), &exact, 0.6, (warp, size));
        }
    }
}

#[test]
fn warps_have_the_bytes_of_their_pixel_function_whatever_the_matrix() {
    let odd = [0.0, 0.7123, -1.0, 1e9, -1e30, f32::INFINITY, f32::NAN].into_iter();
    let odd = odd.flat_map(|n| [[n, 0.31, 2.2, -0.27, 0.9, 4.1], [0.93, 0.1, 0.7, 0.01, n, n]]);
    for inverse in odd.chain(INVERSES) {
        for warp in FILTERS.map(|filter| Warp { inverse, filter, fill: FILL }) {
            for (size, out_size) in SIZES.into_iter().flat_map(|a| SIZES.map(|b| (a, b))) {
                let source = speckled(size);
                let read =
                    |row, column| source.as_chunks().0[row as usize * size[1] + column as usize];
                let out = warped(&warp, &source, size, out_size);
                for (at, &found) in out.as_chunks::<3>().0.iter().enumerate() {
                    let at = [at / out_size[1], at % out_size[1]].map(|n| n as i32);
                    let wanted = pixel::warped(&warp, read, size.map(|n| n as i32), at);
                    assert_eq!(found, wanted, "{warp:?} from {size:?} at {at:?}");
                }
            }
        }
    }
}

#[test]
fn the_identity_changes_nothing() {
    for filter in FILTERS {
        for size in SIZES {
            let (warp, source) = (Warp { inverse: IDENTITY, filter, fill: FILL }, speckled(size));
            assert_eq!(warped(&warp, &source, size, size), source);
        }
    }
}

#[test]
fn pixels_of_any_length_move_whole() {
    for bytes in 1..=9 {
        let pixels = |numbers: &[u8]| -> Vec<u8> {
            numbers.iter().flat_map(|number| (0..bytes).map(move |at| 10 * number + at)).collect()
        };
        let (source, mut out) = (pixels(&[1, 2, 3, 4, 5, 6]), pixels(&[0; 9]));
        let quarter_turn = [0.0, 1.0, 0.0, -1.0, 0.0, 2.0];
        cpu::warp_nearest(quarter_turn, &pixels(&[9]), &source, [2, 3], &mut out, [3, 3]);
        assert_eq!(out, pixels(&[4, 1, 9, 5, 2, 9, 6, 3, 9]));
    }
}
