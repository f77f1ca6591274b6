//! The first pass over an annotation file. It streams, and keeps only an index in memory.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
    io::BufReader,
};

use cenote_format::{Context, Error, ErrorKind, Result, Setting};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, value::RawValue};

use super::{
    fields::{Fields, Id, missing},
    spool::{Piece, Spool},
};
use crate::{
    formats::objects::{Size, is_confidence},
    import::Place,
    source::Source,
};

/// The members that have columns of their own.
pub(super) const IMAGE_FIELDS: &[&str] = &["id", "file_name", "height", "width"];
pub(super) const OBJECT_FIELDS: &[&str] = &[
    "id",
    "image_id",
    "category_id",
    "bbox",
    "area",
    "iscrowd",
    "segmentation",
    "keypoints",
    "num_keypoints",
    "score",
    "caption",
];

#[derive(Default)]
pub(super) struct Document {
    pub(super) path: String,
    pub(super) images: Vec<Image>,
    /// By the id of their image, in the file's order.
    pub(super) annotations: HashMap<Id, Vec<Piece>>,
    pub(super) categories: BTreeMap<Id, Map<String, Value>>,
    pub(super) used_categories: HashSet<Id>,
    /// `info` and `licenses`.
    pub(super) about: Map<String, Value>,
    pub(super) contents: Contents,
    /// Items that belong to no row.
    pub(super) faults: Vec<(Place, Error)>,
    pub(super) is_panoptic: bool,
}

pub(super) struct Image {
    pub(super) id: Id,
    pub(super) file_name: String,
    pub(super) size: Option<Size>,
    /// The whole item, if it has more than that.
    pub(super) details: Option<Piece>,
}

/// What the items have, which decides the columns.
#[derive(Clone, Copy, Default)]
pub(super) struct Contents {
    pub(super) objects: bool,
    pub(super) captions: bool,
    pub(super) masks: bool,
    pub(super) polygons: bool,
    pub(super) areas: bool,
    pub(super) scores: bool,
    pub(super) attributes: bool,
    pub(super) image_details: bool,
    pub(super) text_image_ids: bool,
    pub(super) object_ids: bool,
    pub(super) text_object_ids: bool,
    /// The most that any object has.
    pub(super) keypoints: usize,
    pub(super) keypoint_scores: bool,
}

impl Contents {
    pub(super) fn union(self, other: Self) -> Self {
        Self {
            objects: self.objects | other.objects,
            captions: self.captions | other.captions,
            masks: self.masks | other.masks,
            polygons: self.polygons | other.polygons,
            areas: self.areas | other.areas,
            scores: self.scores | other.scores,
            attributes: self.attributes | other.attributes,
            image_details: self.image_details | other.image_details,
            text_image_ids: self.text_image_ids | other.text_image_ids,
            object_ids: self.object_ids | other.object_ids,
            text_object_ids: self.text_object_ids | other.text_object_ids,
            keypoints: self.keypoints.max(other.keypoints),
            keypoint_scores: self.keypoint_scores | other.keypoint_scores,
        }
    }
}

impl Document {
    pub(super) fn read(source: &Source, path: &str, spool: &mut Spool) -> Result<Self> {
        let document = Self { path: path.to_owned(), ..Self::default() };
        let mut scan = Scan { document, spool, has_images: false, failure: None };
        let reader =
            BufReader::with_capacity(64 << 10, source.encoding().stream(source.reader(path)?));
        let mut parser = serde_json::Deserializer::from_reader(reader);
        let parsed = parser.deserialize_map(&mut scan).and_then(|()| parser.end());
        match (parsed, scan.failure) {
            (_, Some(error)) => Err(error),
            (Err(error), _) if error.is_io() => Err(std::io::Error::from(error).into()),
            (Err(error), _) if error.to_string().starts_with("invalid unicode code point") => {
                let cause =
                    format!("line {} is not UTF-8; name its encoding, as in ", error.line());
                Err(Error::invalid(cause)
                    .and_setting(Setting::new("encoding").set_to("windows-1252")))
            }
            (Err(error), _) => {
                let is_value = error.to_string().starts_with("expected value");
                let hint = if is_value { "; JSON has no NaN, Infinity or comments" } else { "" };
                Err(Error::invalid(format!("it is not COCO's JSON: {error}{hint}")))
            }
            _ if !scan.has_images => {
                Err(Error::invalid("it is not COCO's JSON: it lists no \"images\""))
            }
            _ => Ok(scan.document),
        }
    }

    fn add_image(&mut self, json: &str, spool: &mut Spool) -> Result<()> {
        let fields = Fields::parse(json.as_bytes())?;
        let id = fields.id("id")?.ok_or_else(|| missing("id"))?;
        // LVIS gives only the address of COCO's copy.
        let of_url = |url: String| {
            url.rsplitn(3, '/')
                .take(2)
                .map(str::to_owned)
                .reduce(|name, folder| format!("{folder}/{name}"))
        };
        let file_name = match fields.get("file_name", "a string")? {
            None => fields.get("coco_url", "a string")?.and_then(of_url),
            name => name,
        };
        let file_name = file_name.ok_or_else(|| missing("file_name"))?;
        let length = |name| Ok::<_, Error>(fields.number(name)?.filter(|own| *own >= 1.0));
        let size = length("height")?.zip(length("width")?);
        let size =
            size.map(|(height, width)| Size { height: height as usize, width: width as usize });
        let details = fields.has_others(IMAGE_FIELDS).then(|| spool.add(json)).transpose()?;
        self.contents.image_details |= details.is_some();
        self.contents.text_image_ids |= id.as_number().is_none();
        self.images.push(Image { id, file_name, size, details });
        Ok(())
    }

    fn add_annotation(&mut self, json: &str, spool: &mut Spool) -> Result<()> {
        let fields = Fields::parse(json.as_bytes())?;
        let image = fields.id("image_id")?.ok_or_else(|| missing("image_id"))?;
        self.annotations.entry(image).or_default().push(spool.add(json)?);
        self.is_panoptic |= fields.raw("segments_info").is_some();
        let contents = &mut self.contents;
        contents.captions |= fields.raw("caption").is_some();
        // Anything wrong with the members below is reported with the image's row.
        if !is_object(&fields) {
            return Ok(());
        }
        self.used_categories.extend(fields.id("category_id").ok().flatten());
        let id = fields.id("id").ok().flatten();
        let segmentation = fields.raw("segmentation");
        let keypoints = fields.numbers("keypoints").ok().flatten().unwrap_or_default();
        *contents = contents.union(Contents {
            objects: true,
            masks: segmentation.is_some(),
            polygons: segmentation.is_some_and(|json| json.starts_with('[')),
            areas: fields.raw("area").is_some(),
            scores: fields.raw("score").is_some(),
            attributes: fields.has_others(OBJECT_FIELDS),
            object_ids: id.is_some(),
            text_object_ids: id.is_some_and(|id| id.as_number().is_none()),
            keypoints: keypoints.len() / 3,
            keypoint_scores: keypoints.chunks_exact(3).any(|point| is_confidence(point[2])),
            ..Contents::default()
        });
        Ok(())
    }

    fn add_category(&mut self, json: &str, _: &mut Spool) -> Result<()> {
        let fields = Fields::parse(json.as_bytes())?;
        let id = fields.id("id")?.ok_or_else(|| missing("id"))?;
        let details = fields.others(&["id"])?;
        match self.categories.insert(id.clone(), details.clone()) {
            Some(earlier) if earlier != details => {
                Err(Error::invalid(format!("an earlier category has the id {id} too")))
            }
            _ => Ok(()),
        }
    }
}

/// Whether an annotation is an object, and not only a caption.
pub(super) fn is_object(fields: &Fields) -> bool {
    fields.raw("caption").is_none() || fields.raw("bbox").is_some()
}

struct Scan<'a> {
    document: Document,
    spool: &'a mut Spool,
    has_images: bool,
    /// An error of ours that ended the parser.
    failure: Option<Error>,
}

impl<'de> Visitor<'de> for &mut Scan<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object with \"images\" and \"annotations\"")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.has_images |= key == "images";
            let (unit, add): (_, Add) = match key.as_str() {
                "images" => ("image", Document::add_image),
                "annotations" => ("annotation", Document::add_annotation),
                "categories" => ("category", Document::add_category),
                "info" | "licenses" => {
                    self.document.about.insert(key, map.next_value()?);
                    continue;
                }
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            map.next_value_seed(List { scan: self, unit, add })?;
        }
        Ok(())
    }
}

type Add = fn(&mut Document, &str, &mut Spool) -> Result<()>;

/// Gives each item of a list to `add`, as text.
struct List<'a, 'b> {
    scan: &'a mut Scan<'b>,
    unit: &'static str,
    add: Add,
}

impl<'de> DeserializeSeed<'de> for List<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for List<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a list with an object for each {}", self.unit)
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<(), S::Error> {
        let Scan { document, spool, failure, .. } = self.scan;
        let file = Place::new(document.path.as_str());
        for number in 1.. {
            let Some(item) = items.next_element::<Box<RawValue>>()? else { break };
            match (self.add)(document, item.get(), spool) {
                Ok(()) => {}
                Err(error)
                    if error.kind() == ErrorKind::InvalidInput && self.unit != "category" =>
                {
                    document.faults.push((file.at(self.unit, number), error));
                }
                result => {
                    *failure = result.within(|| format!("{} {number}", self.unit)).err();
                    return Err(de::Error::custom("stopped"));
                }
            }
        }
        Ok(())
    }
}
