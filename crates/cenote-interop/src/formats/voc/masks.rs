//! The PNGs of classes and of objects, whose pixels are numbers or the colours of numbers.

use std::collections::HashMap;

use cenote_format::{Classes, Codec, Context, DType, Error, Form, Kind, Result, Tensor, Value};

use crate::{
    formats::objects::{Canvas, Size},
    import::Row,
    paths,
    source::Source,
    text,
};

/// The number of borders and of what is not labelled.
const VOID: u8 = 255;

type Colour = [u8; 3];

/// What a mask's colours stand for.
pub(super) struct Palette {
    /// Empty if they have no names.
    pub(super) classes: Classes,
    numbers: HashMap<Colour, u16>,
    /// For messages.
    name: String,
}

pub(super) fn is_label_map(path: &str) -> bool {
    paths::file_name(path).eq_ignore_ascii_case("labelmap.txt")
}

/// VOC's colour of a number, whose bits go to red, green and blue in turn, from their highest down.
fn standard_colour(number: u8) -> Colour {
    let bit = |at: u8| number.checked_shr(at.into()).unwrap_or(0) & 1;
    [0, 1, 2].map(|channel| bit(channel) << 7 | bit(channel + 3) << 6 | bit(channel + 6) << 5)
}

impl Palette {
    pub(super) fn standard() -> Self {
        let numbers = (0..=VOID).map(|number| (standard_colour(number), number.into())).collect();
        let name = "Pascal VOC's palette, and there is no labelmap.txt for it".to_owned();
        Self { classes: Classes::default(), numbers, name }
    }

    /// That of the source's `labelmap.txt`, or else the standard one.
    pub(super) fn of_classes(source: &Source) -> Result<Self> {
        let mut first: Option<Self> = None;
        for file in source.files().iter().filter(|file| is_label_map(&file.path)) {
            let text = source.read_text(&file.path);
            let palette = text.and_then(|text| Self::parse(&text, &file.path));
            let palette = palette.within(|| &file.path)?;
            match &first {
                None => first = Some(palette),
                Some(same)
                    if same.classes == palette.classes && same.numbers == palette.numbers => {}
                Some(other) => {
                    return Err(Error::invalid(format!(
                        "{} and {} differ; import their folders apart",
                        other.name, file.path
                    )));
                }
            }
        }
        Ok(first.unwrap_or_else(Self::standard))
    }

    /// Reads lines of `name:red,green,blue:parts:actions`, which number the classes from 0.
    fn parse(text: &str, path: &str) -> Result<Self> {
        let mut entries = Vec::new();
        let lines = || text::lines(text).filter(|(_, line)| !line.starts_with('#'));
        let has_colours = lines().any(|(_, line)| line.contains(':'));
        for (at, line) in lines() {
            // A title among lines with colours would shift their numbers.
            if !line.contains(':') && has_colours {
                return Err(Error::invalid(format!(
                    "line {at}: it is not of the form name:colour"
                )));
            }
            entries.push(entry(line).within(|| format!("line {at}"))?);
        }
        // CVAT paints the rest of a mask black, whether or not the file lists that.
        let is_rest = |&(name, colour): &(&str, Option<Colour>)| {
            name.eq_ignore_ascii_case("background") || colour == Some([0; 3])
        };
        if !entries.iter().any(is_rest) {
            entries.insert(0, ("background", Some([0; 3])));
        }
        let mut classes = Classes::default();
        let mut numbers = HashMap::new();
        for (name, colour) in entries {
            let number = u16::try_from(classes.add(name));
            let number = number.map_err(|_| Error::invalid("it has more than 65,536 classes"))?;
            let colour = colour.unwrap_or(standard_colour(number as u8));
            if let Some(other) = numbers.insert(colour, number).filter(|other| *other != number) {
                let other = classes.name(other.into()).unwrap_or_default();
                return Err(Error::invalid(format!("{other:?} and {name:?} have one colour")));
            }
        }
        if classes.len() <= VOID.into() {
            numbers.entry(standard_colour(VOID)).or_insert(VOID.into());
        }
        Ok(Self { classes, numbers, name: path.to_owned() })
    }

    /// The mask of an image. Its file is kept, unless it has colours or must be turned.
    pub(super) fn read_mask(
        &self,
        source: &Source,
        path: &str,
        image: &Form,
        row: &mut Row,
    ) -> Result<Value> {
        let mask = match source.read_media(Kind::Mask, path) {
            Ok(mask) => mask,
            Err(refusal) => {
                let colours = cenote_media::inspect(Kind::Image, source.read(path)?)?;
                let colours = cenote_media::decode(Kind::Image, &colours)?;
                if colours.dtype() != DType::U8 || colours.shape()[2] < 3 {
                    return Err(refusal);
                }
                cenote_media::encode(&self.numbers_of(&colours)?, Codec::Png)?.into()
            }
        };
        let canvas = Canvas::of(image, mask.form().as_ref().map(Size::of), row);
        if !canvas.is_turned() {
            return Ok(mask);
        }
        let file = match mask {
            Value::Media(file) => file,
            _link => cenote_media::inspect(Kind::Mask, source.read(path)?)?,
        };
        let stored = cenote_media::decode(Kind::Mask, &file)?;
        let mut pixels = stored.data().to_vec();
        canvas.turn_pixels(&mut pixels);
        let Size { height, width } = canvas.upright_size();
        let upright = Tensor::new(stored.dtype(), [height, width], pixels)?;
        Ok(cenote_media::encode(&upright, Codec::Png)?.into())
    }

    fn numbers_of(&self, colours: &Tensor) -> Result<Tensor> {
        let (shape, channels) = (&colours.shape()[..2], colours.shape()[2]);
        let pixels = colours.data().chunks_exact(channels).map(|rgb| [rgb[0], rgb[1], rgb[2]]);
        let mut numbers = Vec::with_capacity(pixels.len());
        // Neighbours mostly have one colour, which saves their look-ups.
        let mut last = None;
        for colour @ [red, green, blue] in pixels {
            let number = match last {
                Some((same, number)) if same == colour => number,
                _ => *self.numbers.get(&colour).ok_or_else(|| {
                    Error::invalid(format!(
                        "the colour {red},{green},{blue} is not in {}",
                        self.name
                    ))
                })?,
            };
            last = Some((colour, number));
            numbers.push(number);
        }
        if self.classes.len() > 256 {
            return Tensor::from_vec(shape, numbers);
        }
        Tensor::from_vec(shape, numbers.into_iter().map(|number| number as u8).collect())
    }
}

fn entry(line: &str) -> Result<(&str, Option<Colour>)> {
    let mut fields = line.split(':').map(str::trim);
    let name = fields.next().unwrap_or_default();
    let Some(written) = fields.next().filter(|colour| !colour.is_empty()) else {
        return Ok((name, None));
    };
    let words = written.split([',', ';', ' ', '\t']).filter(|word| !word.is_empty());
    let channel = |word| text::number(word).filter(|n| *n == f64::from(*n as u8)).map(|n| n as u8);
    let channels: Option<Vec<u8>> = words.map(channel).collect();
    match channels.as_deref() {
        Some(&[red, green, blue]) => Ok((name, Some([red, green, blue]))),
        _ => Err(Error::invalid(format!("{written:?} is no colour such as 128,0,0"))),
    }
}
