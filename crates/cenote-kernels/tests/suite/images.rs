//! Images to test on.

/// Empty, thinner than a kernel, and around the lengths of vectors and blocks.
pub(crate) const SIZES: [[usize; 2]; 10] =
    [[0, 0], [0, 3], [3, 0], [1, 1], [1, 9], [7, 2], [3, 3], [5, 32], [37, 45], [9, 301]];

/// Noise, of which a quarter is black or white: the worst case for every filter.
pub(crate) fn speckled([height, width]: [usize; 2]) -> Vec<u8> {
    let mut state = 1_u64;
    let byte = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((state >> 33) % 340).saturating_sub(42).min(255) as u8
    };
    (0..height * width * 3).map(byte).collect()
}

/// Asserts that each byte is within `tolerance` of its exact value, once that is cut to a byte's range.
#[track_caller]
pub(crate) fn assert_near(bytes: &[u8], exact: &[f64], tolerance: f64, what: impl std::fmt::Debug) {
    assert_eq!(bytes.len(), exact.len());
    for (at, (&byte, exact)) in bytes.iter().zip(exact).enumerate() {
        let error = (f64::from(byte) - exact.clamp(0.0, 255.0)).abs();
        assert!(error <= tolerance, "{what:?}: byte {at} is {byte}, and not {exact}");
    }
}
