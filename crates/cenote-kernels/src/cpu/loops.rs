//! Loops in the shapes that the compiler vectorises.

/// Runs `work`, compiled for AVX2 if this processor has it. Only what is inlined is compiled so.
#[inline(always)]
#[allow(unsafe_code)]
pub(super) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has the one feature that the function is compiled for.
        return unsafe { avx2(work) };
    }
    work()
}

/// The pixels that are worked on at once, which stay in the nearest cache.
pub(super) const BLOCK: usize = 256;

/// A whole number of pixels and of vectors, and few enough to stay in registers.
pub(super) const LANES: usize = 96;

/// A block of pixels, with each channel apart.
pub(super) type Planes = [[u8; BLOCK]; 3];

#[inline(always)]
pub(super) fn split(pixels: &[[u8; 3]], [reds, greens, blues]: &mut Planes) {
    for (((pixel, red), green), blue) in pixels.iter().zip(reds).zip(greens).zip(blues) {
        [*red, *green, *blue] = [pixel[0], pixel[1], pixel[2]];
    }
}

#[inline(always)]
pub(super) fn join([reds, greens, blues]: &Planes, pixels: &mut [[u8; 3]]) {
    for (((pixel, red), green), blue) in pixels.iter_mut().zip(reds).zip(greens).zip(blues) {
        [pixel[0], pixel[1], pixel[2]] = [*red, *green, *blue];
    }
}

#[inline(always)]
pub(super) fn map_bytes(bytes: &mut [u8], map: impl Fn(u8) -> u8) {
    vectorised(
        #[inline(always)]
        move || {
            for byte in bytes {
                *byte = map(*byte);
            }
        },
    );
}

/// Changes the pixels block by block. `change` also takes the position of the block's first pixel.
/// The last block has pixels past the end, which are not kept.
#[inline(always)]
pub(super) fn map_planes(pixels: &mut [[u8; 3]], change: impl Fn(&mut Planes, usize)) {
    vectorised(
        #[inline(always)]
        move || {
            let mut planes = [[0; BLOCK]; 3];
            for (block, pixels) in pixels.chunks_mut(BLOCK).enumerate() {
                split(pixels, &mut planes);
                change(&mut planes, block * BLOCK);
                join(&planes, pixels);
            }
        },
    );
}

/// `map` also takes the pixel's position.
#[inline(always)]
pub(super) fn map_pixels(pixels: &mut [[u8; 3]], map: impl Fn([u8; 3], u32) -> [u8; 3]) {
    map_planes(
        pixels,
        #[inline(always)]
        move |[reds, greens, blues], first| {
            for at in 0..BLOCK {
                let position = (first as u32).wrapping_add(at as u32);
                [reds[at], greens[at], blues[at]] =
                    map([reds[at], greens[at], blues[at]], position);
            }
        },
    );
}
