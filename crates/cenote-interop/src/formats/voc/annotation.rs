//! One image's XML file.

use cenote_format::{Context, Error, Result};
use roxmltree::{Document, Node};

use crate::{formats::objects::Size, source::Source, text};

pub(super) const FLAGS: [&str; 3] = ["difficult", "truncated", "occluded"];

pub(super) struct Annotation {
    /// The image's name, which is often out of date.
    pub(super) file_name: Option<String>,
    pub(super) size: Option<Size>,
    pub(super) objects: Vec<Object>,
}

pub(super) struct Object {
    pub(super) class: String,
    /// The first column and row, and the last, counted from 1.
    pub(super) pixels: [f64; 4],
    pub(super) flags: [Option<bool>; 3],
    pub(super) pose: Option<String>,
}

impl Annotation {
    pub(super) fn read(source: &Source, path: &str) -> Result<Self> {
        let text = source.read_text(path)?;
        let document = Document::parse(text.trim_start_matches(char::is_whitespace))
            .map_err(|error| Error::invalid(format!("it is not well-formed XML: {error}")))?;
        let root = document.root_element();
        if !root.has_tag_name("annotation") {
            return Err(Error::invalid("its outermost element is not <annotation>"));
        }
        let length = |name| {
            let length = number(child(root, "size")?, name).ok()?;
            (length >= 1.0).then_some(length as usize)
        };
        let size =
            length("height").zip(length("width")).map(|(height, width)| Size { height, width });
        let object = |node: Node| {
            Object::read(node)
                .within(|| format!("line {}", document.text_pos_at(node.range().start).row))
        };
        let objects = root.children().filter(|node| node.has_tag_name("object")).map(object);
        let file_name = text_of(root, "filename").map(str::to_owned);
        Ok(Self { file_name, size, objects: objects.collect::<Result<_>>()? })
    }
}

impl Object {
    fn read(node: Node) -> Result<Self> {
        let missing = |name| Error::invalid(format!("an <object> has no <{name}>"));
        let class = text_of(node, "name").ok_or_else(|| missing("name"))?.to_owned();
        let bounds = child(node, "bndbox").ok_or_else(|| missing("bndbox"))?;
        let [left, top, right, bottom] =
            ["xmin", "ymin", "xmax", "ymax"].map(|n| number(bounds, n));
        let is_set =
            |text: &str| ["1", "1.0", "true", "yes"].iter().any(|on| text.eq_ignore_ascii_case(on));
        Ok(Self {
            class,
            pixels: [left?, top?, right?, bottom?],
            flags: FLAGS.map(|name| text_of(node, name).map(is_set)),
            pose: text_of(node, "pose").map(str::to_owned),
        })
    }
}

fn child<'a, 'i>(node: Node<'a, 'i>, name: &str) -> Option<Node<'a, 'i>> {
    node.children().find(|child| child.has_tag_name(name))
}

fn text_of<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    Some(child(node, name)?.text()?.trim()).filter(|text| !text.is_empty())
}

fn number(node: Node, name: &str) -> Result<f64> {
    let text = text_of(node, name).unwrap_or_default();
    text::number(text).ok_or_else(|| Error::invalid(format!("<{name}> is {text:?}, not a number")))
}
