//! How one column's cells become its part of a batch.

use std::sync::Arc;

use cenote_dataset::Cell;
use cenote_format::{
    Codec, Column, Content, DType, Error, Form, Kind, Result, RowId, Shape, Tensor, Value,
};
use cenote_media::Renderer;

use crate::{Transform, allocator::zeroed, chain::Chain, random::Random};

/// How a column's samples are put together in a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Collate {
    /// One array. A NULL, or samples of different shapes, are an error.
    Stack,
    /// One value a row.
    List,
}

/// What a column of encoded files is delivered as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decode {
    /// 8-bit RGB, which is the default for images.
    Rgb,
    /// The file's own channels and dtype, which is the default for kinds but images and video.
    Native,
    /// The files themselves, in a list, which is the default for video.
    Skip,
}

/// What the caller asked for one column.
#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub(crate) transforms: Vec<Transform>,
    pub(crate) collate: Option<Collate>,
    pub(crate) decode: Option<Decode>,
}

/// The dtype and shape of a sample as it is delivered.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
}

impl Layout {
    pub(crate) fn bytes(&self) -> usize {
        self.form().decoded_size()
    }

    fn form(&self) -> Form {
        Form::new(Codec::Raw, self.dtype, &self.shape)
    }
}

#[derive(Debug)]
pub(crate) struct ColumnPlan {
    pub(crate) name: Arc<str>,
    pub(crate) column: Column,
    pub(crate) chain: Chain,
    decode: Decode,
    /// `None` stacks a batch if it can, and lists it otherwise.
    collate: Option<Collate>,
}

impl ColumnPlan {
    pub(crate) fn new(
        column: &Column,
        request: &Request,
        strict: bool,
        fast_dct: bool,
    ) -> Result<Self> {
        let kind = column.kind();
        let usual = match kind {
            Kind::Image => Decode::Rgb,
            // A batch of whole videos would seldom fit in memory.
            Kind::Video => Decode::Skip,
            _ => Decode::Native,
        };
        let decode = request.decode.unwrap_or(usual);
        let holds_arrays = column.nesting() == 0
            && matches!(kind.content(), Content::Array | Content::Media)
            && decode != Decode::Skip;
        let refuse =
            |fault: &str| Err(Error::invalid(format!("it is {}, {fault}", column.type_name())));
        if decode == Decode::Rgb && kind != Kind::Image {
            return refuse("and only images can be made RGB");
        } else if decode == Decode::Skip && kind.content() != Content::Media {
            return refuse("which is never encoded");
        } else if !request.transforms.is_empty() && (decode != Decode::Rgb || !holds_arrays) {
            return refuse("and transforms apply only to single images that are decoded as RGB");
        } else if request.collate == Some(Collate::Stack) && !holds_arrays {
            return refuse("which cannot be stacked");
        }

        // These differ in length by nature. A batch in which they happen to agree is a list too,
        // so that the caller meets one type.
        let is_ragged = column.shape().is_some_and(|shape| shape.contains(&None))
            && !matches!(
                kind,
                Kind::Tensor | Kind::Embedding | Kind::Image | Kind::Mask | Kind::Volume
            );
        let collate = match request.collate {
            None if !holds_arrays || is_ragged => Some(Collate::List),
            None if strict || kind == Kind::Image => Some(Collate::Stack),
            chosen => chosen,
        };
        let chain = Chain::new(&request.transforms, fast_dct)?;
        Ok(Self { name: column.name().into(), column: column.clone(), chain, decode, collate })
    }

    /// Names a cell in an error.
    pub(crate) fn place(&self, id: RowId) -> String {
        format!("row {id}: column {:?}", self.name)
    }

    /// The height and width of a sample that goes through the renderer.
    fn picture_size(&self, form: &Form) -> Option<[usize; 2]> {
        match form.shape[..] {
            _ if self.decode != Decode::Rgb => None,
            [height, width] | [height, width, 1 | 3 | 4] => Some([height, width]),
            // In a file they are grey and alpha. In an array they may be anything, such as red and
            // green from a slice, so they are left alone.
            [height, width, 2] if form.codec != Codec::Raw => Some([height, width]),
            _ => None,
        }
    }

    fn layout(&self, form: &Form) -> Result<Layout> {
        if let Some(size) = self.picture_size(form) {
            let [height, width] = self.chain.size(size);
            return Ok(Layout { dtype: DType::U8, shape: Shape::from_slice(&[height, width, 3]) });
        } else if !self.chain.is_empty() {
            return Err(Error::invalid(format!(
                "the sample is {form}, and transforms need an image of 1, 3 or 4 channels"
            )));
        }
        let dtype = if self.column.kind() == Kind::Label { DType::I64 } else { form.dtype };
        Ok(Layout { dtype, shape: form.shape.clone() })
    }

    /// Bytes that a cell takes in a batch.
    pub(crate) fn delivered_bytes(&self, cell: &Cell) -> u64 {
        let is_decoded = self.decode != Decode::Skip && self.column.nesting() == 0;
        let layout = cell.form().filter(|_| is_decoded).and_then(|form| self.layout(form).ok());
        match (layout, self.column.kind().content()) {
            (Some(layout), Content::Array | Content::Media) => layout.bytes() as u64,
            _ => cell.size(),
        }
    }

    /// The layout that a batch of these cells is stacked in, or `None` if it is a list.
    pub(crate) fn stacking(&self, cells: &[Cell], ids: &[RowId]) -> Result<Option<Layout>> {
        if self.collate == Some(Collate::List) {
            return Ok(None);
        }
        let mut first: Option<(Layout, RowId)> = None;
        for (cell, &id) in cells.iter().zip(ids) {
            let layout = cell.form().map(|form| self.layout(form)).transpose();
            let fault = match (layout.map_err(|error| error.within(self.place(id)))?, &first) {
                (Some(layout), None) => {
                    first = Some((layout, id));
                    continue;
                }
                (Some(layout), Some((wanted, _))) if layout == *wanted => continue,
                _ if self.collate.is_none() => return Ok(None),
                (None, _) => {
                    "NULL cannot be stacked; leave out the column, or query the rows where it \
                     IS NOT NULL"
                        .to_owned()
                }
                (Some(layout), Some((wanted, other))) => {
                    let (found, wanted) = (layout.form(), wanted.form());
                    let way_out = match self.decode {
                        Decode::Rgb => {
                            "add a transform that gives one size, such as resize:224x224, \
                             center-crop:224 or random-resized-crop:224"
                        }
                        _ => "leave out the column, or slice it to one shape in a query",
                    };
                    format!("{found} cannot be stacked with row {other}'s {wanted}; {way_out}")
                }
            };
            let message = format!("{fault}, or collate it as a list");
            return Err(Error::invalid(message).within(self.place(id)));
        }
        first.map_or_else(|| self.empty_layout(), |(layout, _)| Ok(layout)).map(Some)
    }

    /// For a batch with no rows: the column's shape, with 0 for each length that varies.
    fn empty_layout(&self) -> Result<Layout> {
        let axes = self.column.shape().unwrap_or_default();
        let mut shape: Shape = axes.iter().map(|axis| axis.unwrap_or(0)).collect();
        if let (Decode::Rgb, [_, _, channels @ 0]) = (self.decode, &mut shape[..]) {
            *channels = 3;
        }
        self.layout(&Form::new(Codec::Raw, self.column.dtype().unwrap_or(DType::U8), shape))
    }

    /// Decodes a sample into its slot of a stacked batch.
    pub(crate) fn write(&self, value: &Value, tools: Tools<'_>, slot: &mut [u8]) -> Result<()> {
        if let Some(size) = value.form().and_then(|form| self.picture_size(&form)) {
            if slot.is_empty() && self.chain.is_empty() {
                return Ok(());
            }
            return self.chain.render(tools.renderer, (value, size), tools.random, slot);
        }
        let decoded;
        let tensor = match value {
            Value::Tensor(tensor) => tensor,
            Value::Media(media) => {
                decoded = cenote_media::decode(self.column.kind(), media)?;
                &decoded
            }
            _ => return Err(Error::corrupt("the sample is not an array")),
        };
        let data = tensor.data();
        if data.len() == slot.len() {
            slot.copy_from_slice(data);
        } else if tensor.dtype() == DType::I32 && data.len() * 2 == slot.len() {
            for (wide, &class) in slot.as_chunks_mut().0.iter_mut().zip(data.as_chunks().0) {
                *wide = i64::from(i32::from_le_bytes(class)).to_le_bytes();
            }
        } else {
            return Err(Error::corrupt("the sample does not have its recorded shape"));
        }
        Ok(())
    }

    /// Decodes a sample for a list.
    pub(crate) fn decoded(&self, value: Value, tools: Tools<'_>) -> Result<Value> {
        let Tools { renderer, random } = tools;
        let form = match value {
            _ if self.decode == Decode::Skip => return Ok(value),
            Value::Sequence(items) => {
                let decode = |item| self.decoded(item, Tools { renderer, random });
                return items.into_iter().map(decode).collect::<Result<_>>().map(Value::Sequence);
            }
            Value::Tensor(ref tensor) => Form::new(Codec::Raw, tensor.dtype(), tensor.shape()),
            Value::Media(ref media) => media.form().clone(),
            _ => return Ok(value),
        };
        let layout = self.layout(&form)?;
        if self.picture_size(&form).is_some() {
            let mut pixels = zeroed(layout.bytes())?;
            self.write(&value, Tools { renderer, random }, &mut pixels)?;
            return Tensor::new(layout.dtype, layout.shape, pixels).map(Value::Tensor);
        }
        match value {
            Value::Media(media) => {
                cenote_media::decode(self.column.kind(), &media).map(Value::from)
            }
            Value::Tensor(tensor) => tensor.cast(layout.dtype).map(Value::from),
            other => Ok(other),
        }
    }
}

/// What decoding one sample needs.
pub(crate) struct Tools<'a> {
    pub(crate) renderer: &'a mut Renderer,
    pub(crate) random: &'a mut Random,
}
