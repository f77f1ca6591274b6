//! The content of one cell.

use bytes::Bytes;

use crate::{Codec, DType, Element, Form, Link, Media, Number, Tensor};

/// The content of one cell. Numbers, strings, vectors and options convert into it.
///
/// A number is a tensor of rank 0. A class label is written as its name or its number, and read
/// as its number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// No value, which differs from an empty one.
    #[default]
    Null,
    /// An array or a number.
    Tensor(Tensor),
    /// Text or JSON.
    Text(String),
    /// Plain bytes. Written to a media column, they are taken as an encoded file.
    Bytes(Bytes),
    /// An encoded file.
    Media(Media),
    /// Any number of values of the column's kind.
    Sequence(Vec<Value>),
    /// A sample to be left where it is. It is only written: a read gives the sample itself.
    Link(Box<Link>),
}

impl Value {
    /// Whether it is [`Value::Null`].
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The array, if it is one.
    pub fn as_tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// The text, if it is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The encoded file, if it is one.
    pub fn as_media(&self) -> Option<&Media> {
        if let Self::Media(media) = self { Some(media) } else { None }
    }

    /// The number, if it is a tensor of rank 0.
    pub fn as_number(&self) -> Option<Number> {
        self.as_tensor().filter(|tensor| tensor.shape().is_empty())?.numbers().next()
    }

    /// The number, if it is a whole one that fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.as_int()?.try_into().ok()
    }

    /// Its form, unless it is null.
    pub fn form(&self) -> Option<Form> {
        match self {
            Self::Null => None,
            Self::Tensor(tensor) => Some(Form::new(Codec::Raw, tensor.dtype(), tensor.shape())),
            Self::Text(_) | Self::Bytes(_) => Some(Form::new(Codec::Raw, DType::U8, [])),
            Self::Media(media) => Some(media.form().clone()),
            Self::Sequence(items) => Some(Form::new(Codec::Raw, DType::U8, [items.len()])),
            Self::Link(link) => link.sample().form(),
        }
    }

    /// Bytes that it holds, without decoding.
    pub fn size(&self) -> usize {
        match self {
            Self::Null => 0,
            Self::Tensor(tensor) => tensor.data().len(),
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Media(media) => media.bytes().len(),
            Self::Sequence(items) => items.iter().map(Self::size).sum(),
            Self::Link(link) => link.sample().size(),
        }
    }
}

macro_rules! conversions {
    ($($type:ty => $convert:expr,)*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                $convert(value)
            }
        }
    )*};
}

conversions! {
    Tensor => Self::Tensor,
    String => Self::Text,
    &str => |text: &str| Self::Text(text.to_owned()),
    Bytes => Self::Bytes,
    Media => Self::Media,
    Link => |link| Self::Link(Box::new(link)),
    Vec<Value> => Self::Sequence,
    serde_json::Value => |json: serde_json::Value| Self::Text(json.to_string()),
}

impl<T: Element> From<T> for Value {
    fn from(element: T) -> Self {
        Self::Tensor(Tensor::scalar(element))
    }
}

impl<T: Element> From<Vec<T>> for Value {
    fn from(elements: Vec<T>) -> Self {
        Self::Tensor(Tensor::vector(elements))
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
