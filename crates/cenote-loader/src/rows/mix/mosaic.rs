//! Draws a mosaic's tiles, and moves their annotations into them.

use cenote_format::{Context, DType, Error, Kind, Result, Tensor, Value};
use cenote_media::{Filter, Recipe, Rect, Renderer};

use super::plan::Tile;
use crate::{
    allocator::zeroed,
    layout::plane,
    rows::{
        DecodedRow, DropObjects,
        dropping::{boxes_of, sides},
        objects::{Kept, join},
        output::Output,
    },
    transform::{Size, coordinates::Coordinates},
};

/// The tiles of one mosaic, with what they show.
pub(super) struct Tiling<'a> {
    pub(super) size: Size,
    pub(super) mask_fill: i64,
    pub(super) tiles: &'a [Tile],
    pub(super) rows: &'a [DecodedRow],
    /// Of each row's image.
    pub(super) sizes: &'a [Size],
    pub(super) outputs: &'a [Output],
    pub(super) dropping: DropObjects,
}

impl Tile {
    fn is_hidden(&self) -> bool {
        self.window.height == 0 || self.window.width == 0
    }

    /// Has `draw` follow its recipe for a plane of this size, and puts the result in its window.
    fn paint(
        &self,
        [height, width]: Size,
        (out, line): (&mut [u8], usize),
        pixel: usize,
        draw: impl FnOnce(Recipe, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let Self { window, corner, resized, .. } = *self;
        if self.is_hidden() {
            return Ok(());
        }
        let top = window.top.wrapping_add_signed(-corner[0]);
        let left = window.left.wrapping_add_signed(-corner[1]);
        let whole = Recipe::new(Rect::whole(height, width), resized[0], resized[1]);
        let mut part = zeroed(window.height * window.width * pixel)?;
        draw(Recipe { window: Some(Rect { top, left, ..window }), ..whole }, &mut part)?;
        let targets = out.chunks_exact_mut(line * pixel).skip(window.top);
        for (target, source) in targets.zip(part.chunks_exact(window.width * pixel)) {
            target[window.left * pixel..][..source.len()].copy_from_slice(source);
        }
        Ok(())
    }

    fn paint_mask(&self, mask: &Tensor, out: (&mut [u8], usize)) -> Result<()> {
        let size = plane(mask.shape(), 0)?;
        self.paint(size, out, mask.dtype().size(), |recipe, part| {
            Recipe { filter: Filter::Nearest, ..recipe }.apply(mask, part)
        })
    }

    /// Where a point of an image of this size goes. Both are x and y.
    fn point(&self, [x, y]: [f64; 2], size: Size) -> [f64; 2] {
        [(x, 1), (y, 0)].map(|(at, axis)| {
            at * self.resized[axis] as f64 / size[axis] as f64 + self.corner[axis] as f64
        })
    }

    /// The least and the most x of its window, and y.
    fn bounds(&self) -> [[f64; 2]; 2] {
        let Rect { top, left, height, width } = self.window;
        [[left, left + width], [top, top + height]].map(|ends| ends.map(|end| end as f64))
    }

    fn shows(&self, point: [f64; 2]) -> bool {
        point.iter().zip(self.bounds()).all(|(at, [least, most])| (least..=most).contains(at))
    }

    /// A box in the mosaic, cut to the window, and the share of it that is left.
    fn placed(&self, [left, top, right, bottom]: [f64; 4], size: Size) -> ([f64; 4], f64) {
        let whole = [[left, top], [right, bottom]].map(|corner| self.point(corner, size));
        let bounds = self.bounds();
        let cut =
            whole.map(|at| [0, 1].map(|axis| at[axis].clamp(bounds[axis][0], bounds[axis][1])));
        let area = |[from, to]: [[f64; 2]; 2]| (to[0] - from[0]) * (to[1] - from[1]);
        ([cut[0][0], cut[0][1], cut[1][0], cut[1][1]], area(cut) / area(whole))
    }

    /// The part of a polygon that is in the window, by Sutherland and Hodgman's method.
    fn cut(&self, mut corners: Vec<[f64; 2]>) -> Vec<[f64; 2]> {
        for (axis, [least, most]) in self.bounds().into_iter().enumerate() {
            for (edge, inwards) in [(least, 1.0), (most, -1.0)] {
                let depth = |point: [f64; 2]| (point[axis] - edge) * inwards;
                let mut inside = Vec::with_capacity(corners.len());
                for (&from, &to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
                    inside.extend((depth(from) >= 0.0).then_some(from));
                    if depth(from) * depth(to) < 0.0 {
                        let along = depth(from) / (depth(from) - depth(to));
                        inside.push([0, 1].map(|at| from[at] + (to[at] - from[at]) * along));
                    }
                }
                corners = inside;
            }
        }
        corners
    }
}

impl Tiling<'_> {
    fn cell(&self, tile: &Tile, output: &Output) -> &Value {
        self.rows[tile.row].get(output.name()).unwrap_or(&Value::Null)
    }

    pub(super) fn image(
        &self,
        (output, fill): (&Output, u8),
        renderer: &mut Renderer,
        out: &mut [u8],
    ) -> Result<()> {
        out.fill(fill);
        self.tiles.iter().try_for_each(|tile| {
            let draw =
                |recipe, part: &mut _| renderer.render(self.cell(tile, output), &recipe, part);
            tile.paint(self.sizes[tile.row], (out, self.size[1]), 3, draw)
        })
    }

    /// For each column that lists objects, those that each tile keeps.
    pub(super) fn kept(&self) -> Result<Vec<Vec<Kept>>> {
        let of_tile = |output: &Output, tile: &Tile| {
            let (value, size) = (self.cell(tile, output), self.sizes[tile.row]);
            let mut kept = Kept::all_of(Some(value));
            if let (Kind::Boxes { .. }, Some(_), Value::Tensor(boxes)) =
                (output.kind(), output.image, value)
            {
                let sides = sides(boxes, output.kind(), size).in_column(output.name())?;
                kept.numbers.retain(|&at| {
                    let (sides, visible) = tile.placed(sides[at], size);
                    self.dropping.keeps(sides, visible)
                });
            }
            kept.numbers.retain(|_| !tile.is_hidden());
            Ok(kept)
        };
        let of_column = |(place, output): (usize, &Output)| {
            let tiles = self.tiles.iter().filter(|_| output.objects == Some(place));
            tiles.map(|tile| of_tile(output, tile)).collect()
        };
        self.outputs.iter().enumerate().map(of_column).collect()
    }

    /// A column that follows the image, or has an item for each object.
    pub(super) fn annotations(&self, output: &Output, kept: &[Vec<Kept>]) -> Result<Value> {
        let kept = output.objects.map(|lister| &kept[lister][..]);
        match (output.kind(), kept) {
            (Kind::Mask, _) => return self.mask(output),
            (Kind::InstanceMasks, Some(kept)) => return self.instance_masks(output, kept),
            _ => {}
        }
        let mut parts = Vec::with_capacity(self.tiles.len());
        for (number, tile) in self.tiles.iter().enumerate() {
            let (cell, kept) = (self.cell(tile, output), kept.map(|kept| &kept[number]));
            let items = kept.map_or_else(|| Ok(cell.clone()), |kept| kept.select(output, cell))?;
            let items =
                if output.image.is_some() { self.moved(output, tile, items)? } else { items };
            parts.push((items, kept.map_or(0, |kept| kept.numbers.len())));
        }
        join(output, &parts)
    }

    fn mask(&self, output: &Output) -> Result<Value> {
        let mut masks = self.tiles.iter().filter_map(|tile| self.cell(tile, output).as_tensor());
        let Some(dtype) = masks.next().map(Tensor::dtype) else { return Ok(Value::Null) };
        let fill = Tensor::vector(vec![self.mask_fill]).cast(dtype).within(|| "mask_fill")?;
        let mut out = zeroed(self.size[0] * self.size[1] * dtype.size())?;
        out.chunks_exact_mut(dtype.size()).for_each(|class| class.copy_from_slice(fill.data()));
        for tile in self.tiles {
            let mask = self.cell(tile, output).as_tensor();
            let mask =
                mask.ok_or_else(|| Error::invalid("a mosaic needs a mask for each image"))?;
            tile.paint_mask(&mask.cast(dtype)?, (&mut out, self.size[1]))?;
        }
        Tensor::new(dtype, self.size, out).map(Value::Tensor)
    }

    fn instance_masks(&self, output: &Output, kept: &[Kept]) -> Result<Value> {
        let (mut planes, mut dtype) = (Vec::new(), DType::Bool);
        for (tile, kept) in self.tiles.iter().zip(kept).filter(|(_, it)| !it.numbers.is_empty()) {
            let Some(masks) = self.cell(tile, output).as_tensor() else { return Ok(Value::Null) };
            let size = plane(masks.shape(), 1)?;
            kept.check(output, masks.shape()[0])?;
            let bytes = masks.data().len() / kept.all;
            dtype = masks.dtype();
            for at in &kept.numbers {
                let data = masks.data().slice(at * bytes..(at + 1) * bytes);
                planes.push((tile, Tensor::new(dtype, size, data)?));
            }
        }
        let [height, width] = self.size;
        let mut out = zeroed(planes.len() * height * width * dtype.size())?;
        for ((tile, mask), out) in planes.iter().zip(out.chunks_mut(height * width * dtype.size()))
        {
            tile.paint_mask(mask, (out, width))?;
        }
        Tensor::new(dtype, [planes.len(), height, width], out).map(Value::Tensor)
    }

    fn moved(&self, output: &Output, tile: &Tile, value: Value) -> Result<Value> {
        let array = match value {
            Value::Tensor(array) => array,
            Value::Sequence(items) => {
                let items = items.into_iter().map(|item| self.moved(output, tile, item));
                return items.collect::<Result<_>>().map(Value::Sequence);
            }
            other => return Ok(other),
        };
        let (kind, size) = (output.kind(), self.sizes[tile.row]);
        let mut numbers: Vec<f64> = array.numbers().map(|number| number.as_f64()).collect();
        let moved = match kind {
            Kind::Boxes { .. } => {
                let placed =
                    sides(&array, kind, size)?.into_iter().map(|it| tile.placed(it, size).0);
                boxes_of(&Vec::from_iter(placed), &array, kind, self.size)?
            }
            Kind::Keypoints => {
                for keypoint in numbers.as_chunks_mut().0 {
                    let [x, y, visibility] = *keypoint;
                    let [x, y] = tile.point([x, y], size);
                    let is_shown = visibility != 0.0 && tile.shows([x, y]);
                    *keypoint = if is_shown { [x, y, visibility] } else { [0.0; 3] };
                }
                Tensor::from_vec(array.shape(), numbers)?
            }
            _ => {
                let points = numbers.as_chunks().0.iter().map(|&point| tile.point(point, size));
                let points = match kind {
                    Kind::Polygons => tile.cut(points.collect()),
                    _ => points.filter(|&at| output.objects.is_some() || tile.shows(at)).collect(),
                };
                Tensor::from_vec([points.len(), 2], points.into_flattened())?
            }
        };
        moved.cast(Coordinates::dtype(array.dtype())).map(Value::Tensor)
    }
}
