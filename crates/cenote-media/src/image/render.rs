//! The loader's path: from a stored image to its slot in a batch.
//!
//! All the work is done in stored coordinates, so only the small result is ever turned.

use cenote_format::{Codec, DType, Error, Media, Result, Tensor, Value};

use super::{
    Decoding, Filter, Levels, Recipe, Rect, Reduction,
    geometry::{Pixels, Turn},
    jpeg,
    resize::{Axis, Resizer},
    samples, webp,
};

/// Follows [`Recipe`]s. Keep one for each thread: it reuses its buffers.
#[derive(Default)]
pub struct Renderer {
    /// A JPEG's or a WebP's pixels, or a deeper image's as bytes.
    decoded: Vec<u8>,
    /// The needed pixels of an image that is not RGB.
    rgb: Vec<[u8; 3]>,
    finisher: Finisher,
}

impl Renderer {
    /// A renderer whose buffers will grow to fit the largest image.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes an encoded image, or an array of height × width × channels, as 8-bit RGB.
    ///
    /// `out` is height × width × 3 of the window, or of the resized crop if there is no window.
    /// Grey is repeated and alpha is dropped. Deeper samples are scaled by the recipe's [`Levels`].
    pub fn render(&mut self, image: &Value, recipe: &Recipe, out: &mut [u8]) -> Result<()> {
        let keeps_bytes = !matches!(recipe.decoding.levels, Levels::Between(..));
        match image {
            Value::Media(media) if keeps_bytes && media.form().codec == Codec::Jpeg => {
                self.render_jpeg(media, recipe, out)
            }
            Value::Media(media) if keeps_bytes && media.form().codec == Codec::Webp => {
                self.render_webp(media, recipe, out)
            }
            Value::Media(media) => {
                let stored = super::decode(&media.clone().ignoring_orientation(), None)?;
                self.render_array(&stored, Turn::of(media.form().orientation), recipe, out)
            }
            Value::Tensor(tensor) => self.render_array(tensor, Turn::NONE, recipe, out),
            Value::Null => Err(Error::invalid("the image is null")),
            _ => Err(Error::invalid("the value is neither an image file nor an array")),
        }
    }

    /// Like [`render`](Self::render), for people to look at: a JPEG is reduced as far as it can be,
    /// and deep samples are stretched to fit.
    pub fn preview(&mut self, image: &Value, recipe: &Recipe, out: &mut [u8]) -> Result<()> {
        let decoding =
            Decoding { reduction: Reduction::Coarse, levels: Levels::Widened, ..recipe.decoding };
        self.render(image, &Recipe { decoding, ..*recipe }, out)
    }

    fn render_jpeg(&mut self, media: &Media, recipe: &Recipe, out: &mut [u8]) -> Result<()> {
        let (header, file) = (super::open(media)?, media.bytes());
        let turn = Turn::of(media.form().orientation);
        let by = jpeg::divisor(&header, recipe);
        let fast_dct = recipe.decoding.fast_dct;
        let plan = self.finisher.plan(header.rect(), turn, by, recipe, out.len())?;
        let request = jpeg::Request { wanted: plan.needed, by, channels: 3, fast_dct };
        let covered = jpeg::decode(file, &header, request, &mut self.decoded)?;
        self.finisher.finish(Pixels::new(&self.decoded, covered, 3).part(plan.needed), &plan, out);
        Ok(())
    }

    fn render_webp(&mut self, media: &Media, recipe: &Recipe, out: &mut [u8]) -> Result<()> {
        let (header, turn) = (super::open(media)?, Turn::of(media.form().orientation));
        let plan = self.finisher.plan(header.rect(), turn, 1, recipe, out.len())?;
        let covered = webp::decode(media.bytes(), &header, plan.needed, 3, &mut self.decoded)?;
        self.finisher.finish(Pixels::new(&self.decoded, covered, 3).part(plan.needed), &plan, out);
        Ok(())
    }

    fn render_array(
        &mut self,
        stored: &Tensor,
        turn: Turn,
        recipe: &Recipe,
        out: &mut [u8],
    ) -> Result<()> {
        let (whole, channels) = match *stored.shape() {
            [height, width] => (Rect::whole(height, width), 1),
            [height, width, channels @ 1..=4] => (Rect::whole(height, width), channels),
            ref shape => {
                return Err(Error::invalid(format!(
                    "only height × width × 1 to 4 channels can be made RGB, not the shape {shape:?}"
                )));
            }
        };
        let plan = self.finisher.plan(whole, turn, 1, recipe, out.len())?;
        let levels = recipe.decoding.levels;
        let bytes = if stored.dtype() == DType::U8 && !matches!(levels, Levels::Between(..)) {
            &stored.data()[..]
        } else {
            samples::to_bytes(stored, levels, &mut self.decoded)?;
            &self.decoded
        };
        let mut pixels = Pixels::new(bytes, whole, channels).part(plan.needed);
        if channels != 3 {
            self.rgb.clear();
            pixels.rows().for_each(|row| samples::extend_as_rgb(row, channels, &mut self.rgb));
            pixels = Pixels::new(self.rgb.as_flattened(), plan.needed, 3);
        }
        self.finisher.finish(pixels, &plan, out);
        Ok(())
    }
}

/// A recipe in stored coordinates.
struct Plan {
    /// The pixels that the result depends on, in the image as the decoder reduces it.
    needed: Rect,
    /// The size of the result before it is turned, unless it is a plain copy of `needed`.
    resized: Option<Rect>,
    /// The image's orientation and the recipe's flips, together.
    turn: Turn,
}

/// The steps after decoding.
#[derive(Default)]
struct Finisher {
    resizer: Resizer,
    /// The result, where it has still to be transposed.
    sideways: Vec<u8>,
}

impl Finisher {
    /// The decoder divides the stored sides `by` so much.
    fn plan(
        &mut self,
        stored: Rect,
        turn: Turn,
        by: usize,
        recipe: &Recipe,
        bytes: usize,
    ) -> Result<Plan> {
        let (height, width) = turn.sides(stored.height, stored.width);
        let upright = Rect::whole(height, width);
        let resized = Rect::whole(recipe.height, recipe.width);
        let window = recipe.window.unwrap_or(resized);
        recipe.crop.check_within(upright, "crop", "image")?;
        window.check_within(resized, "window", "resized crop")?;
        if recipe.crop.area() == 0 || window.area() == 0 {
            let crop = recipe.crop;
            return Err(Error::invalid(format!("the crop {crop} or the result {window} is empty")));
        } else if window.area().checked_mul(3) != Some(bytes) {
            let Rect { height, width, .. } = window;
            return Err(Error::invalid(format!(
                "{bytes} bytes are not {height}×{width} RGB pixels"
            )));
        }

        let crop = turn.to_stored(recipe.crop, upright);
        let window = turn.to_stored(window, resized);
        let (height, width) = turn.sides(recipe.height, recipe.width);
        let orientation = turn;
        let turn = turn.flipped(recipe.flip_vertical, recipe.flip);
        if (height, width) == (crop.height, crop.width) {
            let needed =
                Rect { top: crop.top + window.top, left: crop.left + window.left, ..window };
            return Ok(Plan { needed, resized: None, turn });
        }
        let filter = recipe.filter;
        let axis = |source, length, kept, mirrored, reverse| Axis {
            filter,
            source,
            by,
            length,
            kept,
            mirrored,
            reverse,
        };
        // Bicubic overshoots and is clipped after each pass, so it keeps torchvision's order.
        let across_first = filter == Filter::Bicubic && !turn.transpose;
        let needed = self.resizer.prepare(
            &axis(crop.rows(), height, window.rows(), orientation.reverse_rows, turn.reverse_rows),
            &axis(
                crop.columns(),
                width,
                window.columns(),
                orientation.reverse_columns,
                turn.reverse_columns,
            ),
            across_first,
        );
        Ok(Plan { needed, resized: Some(window), turn })
    }

    fn finish(&mut self, needed: Pixels<'_>, plan: &Plan, out: &mut [u8]) {
        match plan.resized {
            None => needed.turn_into(plan.turn, out),
            Some(_) if !plan.turn.transpose => self.resizer.run(needed, out),
            Some(size) => {
                self.sideways.resize(out.len(), 0);
                self.resizer.run(needed, &mut self.sideways);
                let transpose = Turn { transpose: true, ..Turn::NONE };
                Pixels::new(&self.sideways, size, 3).turn_into(transpose, out);
            }
        }
    }
}
