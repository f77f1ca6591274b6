//! The arguments that say what becomes of each column.

use std::str::FromStr;

use cenote::{Collate, Decode, DropObjects, Error, LoaderBuilder, Mix, Result, Transform};
use clap::Args;

#[derive(Args)]
pub(super) struct Columns {
    /// The columns to load [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,
    /// Such as 'image=random-resized-crop:224,flip'. May be repeated
    ///
    /// A step is NAME[:VALUE][:OPTION=VALUE]…, as in resize:256:interpolation=bicubic or
    /// grayscale:p=0.2.
    ///
    /// Geometry: resize:N, resize:HxW, center-crop:N, random-crop:N, random-resized-crop:N,
    /// letterbox:N, pad:N, scale-jitter:N, random-shortest-size:N/N, flip, vertical-flip,
    /// random-rotation:DEGREES, random-affine:DEGREES. Boxes, masks and points move with it.
    ///
    /// Colours: color-jitter, hsv-jitter, grayscale, gaussian-blur:SIZE, solarize:LEVEL,
    /// posterize:BITS, equalize, autocontrast, invert, sharpness:FACTOR.
    ///
    /// Mixtures: trivial-augment, rand-augment, timm-rand-augment, random-erasing:P,
    /// random-apply:P(A,B), one-of(A|B,C).
    ///
    /// Video: clip:FRAMES, clip:FRAMESxSTRIDE, random-clip:FRAMES.
    ///
    /// Audio: resample:HZ, mono, window:SAMPLES, random-window:SAMPLES.
    ///
    /// Values: to-float, normalize:imagenet, normalize:MEAN:STD, dtype:NAME, channels-first.
    #[arg(long, value_name = "COLUMN=STEPS", value_parser = steps)]
    transform: Vec<(String, Vec<Transform>)>,
    /// One of several views of a column, from one decode, such as 'image/a=random-resized-crop:96'.
    /// May be repeated
    #[arg(long, value_name = "COLUMN/NAME=STEPS", value_parser = view)]
    views: Vec<(String, String, Vec<Transform>)>,
    /// Leave out objects whose box has no area, or less than min-size=N,min-area=N,min-visible=SHARE
    #[arg(long, value_name = "LIMITS", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    drop_objects: Option<DropObjects>,
    /// Mix each batch's rows: mixup:ALPHA, cutmix:ALPHA, 'one-of(A|B)' or mosaic:SIZE, each with an
    /// optional :p=CHANCE. May be repeated
    #[arg(long, value_name = "HOW")]
    mix: Vec<Mix>,
    /// The share of a soft label that is spread over all classes
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    label_smoothing: f64,
    /// How many classes a column's soft labels have. May be repeated
    #[arg(long, value_name = "COLUMN=N", value_parser = classes)]
    num_classes: Vec<(String, usize)>,
    /// How a column's samples are put together; pad:-1 pads with -1. May be repeated
    #[arg(long, value_name = "COLUMN=stack|list|pad", value_parser = setting::<Collate>)]
    collate: Vec<(String, Collate)>,
    /// Make images RGB, keep a file's own channels and dtype, or leave it encoded. May be repeated
    #[arg(long, value_name = "COLUMN=rgb|native|skip", value_parser = setting::<Decode>)]
    decode: Vec<(String, Decode)>,
    /// The image that boxes, masks or points move with; COLUMN= for none. May be repeated
    #[arg(long, value_name = "COLUMN=IMAGE", value_parser = split)]
    follow: Vec<(String, String)>,
    /// Decode JPEGs with libjpeg-turbo's less exact DCT, which is faster without AVX2
    #[arg(long)]
    fast_dct: bool,
    /// Decode large JPEGs at their full size, however far they are then shrunk
    #[arg(long)]
    no_reduce_jpeg: bool,
    /// The values that become black and white in a column's images. May be repeated
    #[arg(long, value_name = "COLUMN=BLACK:WHITE", value_parser = pixel_range)]
    pixel_range: Vec<(String, (f64, f64))>,
}

/// Both a column's name and a step's options may hold '=', so each place to split is tried.
fn steps(text: &str) -> Result<(String, Vec<Transform>)> {
    split(text)?;
    let mut readings = text
        .match_indices('=')
        .map(|(at, _)| Ok((text[..at].trim().to_owned(), Transform::parse_list(&text[at + 1..])?)));
    let first = readings.next().expect("it has an '='");
    first.or_else(|error| readings.find(Result::is_ok).unwrap_or(Err(error)))
}

fn view(text: &str) -> Result<(String, String, Vec<Transform>)> {
    let (path, steps) = match text.strip_suffix('=') {
        Some(path) => (path.to_owned(), Vec::new()),
        None => steps(text)?,
    };
    let usage = || Error::invalid("it must start with a column and a name, as in image/a=");
    let (column, name) = path.rsplit_once('/').ok_or_else(usage)?;
    Ok((column.to_owned(), name.to_owned(), steps))
}

fn classes(text: &str) -> Result<(String, usize)> {
    let (column, classes) = split(text)?;
    Ok((column, classes.parse().map_err(|_| Error::invalid("it is a count, as in label=1000"))?))
}

fn split(text: &str) -> Result<(String, String)> {
    let usage = || Error::invalid("it must start with a column's name and '='");
    let (column, value) = text.rsplit_once('=').ok_or_else(usage)?;
    Ok((column.trim().to_owned(), value.trim().to_owned()))
}

fn setting<T: FromStr<Err = Error>>(text: &str) -> Result<(String, T)> {
    let (column, value) = split(text)?;
    Ok((column, value.parse()?))
}

fn pixel_range(text: &str) -> Result<(String, (f64, f64))> {
    let (column, range) = split(text)?;
    let ends =
        range.split_once(':').and_then(|(black, white)| black.parse().ok().zip(white.parse().ok()));
    Ok((column, ends.ok_or_else(|| Error::invalid("a range is two numbers, as in 0:4095"))?))
}

impl Columns {
    pub(super) fn apply(&self, mut builder: LoaderBuilder) -> LoaderBuilder {
        if !self.columns.is_empty() {
            builder = builder.columns(self.columns.iter().map(|name| name.trim()));
        }
        for (column, steps) in &self.transform {
            builder = builder.transform(column, steps.iter().cloned());
        }
        for (column, name, steps) in &self.views {
            builder = builder.view(column, name, steps.iter().cloned());
        }
        builder = self.drop_objects.into_iter().fold(builder, LoaderBuilder::drop_objects);
        builder = self.mix.iter().cloned().fold(builder, LoaderBuilder::mix);
        builder = builder.label_smoothing(self.label_smoothing);
        for (column, classes) in &self.num_classes {
            builder = builder.num_classes(column, *classes);
        }
        for (column, collate) in &self.collate {
            builder = builder.collate(column, *collate);
        }
        for (column, decode) in &self.decode {
            builder = builder.decode(column, *decode);
        }
        for (column, image) in &self.follow {
            builder = builder.follow(column, Some(image.as_str()).filter(|own| !own.is_empty()));
        }
        for (column, (black, white)) in &self.pixel_range {
            builder = builder.pixel_range(column, *black, *white);
        }
        builder.fast_dct(self.fast_dct).reduce_jpeg(!self.no_reduce_jpeg)
    }
}
