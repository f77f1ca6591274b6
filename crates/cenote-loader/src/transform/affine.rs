//! Affine maps of the plane, in continuous pixel coordinates with *y* downwards.

/// `[a, b, c, d, e, f]` takes (x, y) to (ax + by + c, dx + ey + f).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Affine(pub(super) [f64; 6]);

impl Affine {
    pub(super) const IDENTITY: Self = Self([1.0, 0.0, 0.0, 0.0, 1.0, 0.0]);

    /// torchvision's: a shear along each axis, a clockwise turn and a scaling, around the origin.
    /// Angles are in degrees.
    pub(super) fn new(angle: f64, scale: f64, shear: [f64; 2]) -> Self {
        let [angle, shear_x, shear_y] = [angle, shear[0], shear[1]].map(f64::to_radians);
        let a = (angle - shear_y).cos() / shear_y.cos();
        let d = (angle - shear_y).sin() / shear_y.cos();
        let b = -a * shear_x.tan() - angle.sin();
        let e = -d * shear_x.tan() + angle.cos();
        Self([a, b, 0.0, d, e, 0.0].map(|number| number * scale))
    }

    /// A turn counter-clockwise, as Pillow's `rotate` makes.
    pub(super) fn rotation(degrees: f64) -> Self {
        Self::new(-degrees, 1.0, [0.0; 2])
    }

    /// The same map, moved so that it takes the middle of one image to that of another.
    pub(super) fn centred(self, from: [usize; 2], to: [usize; 2]) -> Self {
        let middle = |[height, width]: [usize; 2]| [width as f64 / 2.0, height as f64 / 2.0];
        let [x, y] = self.point(middle(from));
        self.shifted([middle(to)[0] - x, middle(to)[1] - y])
    }

    pub(super) fn shifted(self, [right, down]: [f64; 2]) -> Self {
        let [a, b, c, d, e, f] = self.0;
        Self([a, b, c + right, d, e, f + down])
    }

    pub(super) fn point(self, [x, y]: [f64; 2]) -> [f64; 2] {
        let [a, b, c, d, e, f] = self.0;
        [a * x + b * y + c, d * x + e * y + f]
    }

    pub(super) fn inverse(self) -> Self {
        let [a, b, c, d, e, f] = self.0;
        let determinant = a * e - b * d;
        Self([e, -b, b * f - e * c, -d, a, d * c - a * f].map(|number| number / determinant))
    }

    /// How far it moves right and down, if it only moves whole pixels.
    pub(super) fn whole_shift(self) -> Option<[isize; 2]> {
        let [a, b, c, d, e, f] = self.0;
        let is_shift = [a, b, d, e] == [1.0, 0.0, 0.0, 1.0] && c.fract() == 0.0 && f.fract() == 0.0;
        is_shift.then_some([c as isize, f as isize])
    }
}
