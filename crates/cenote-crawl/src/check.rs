//! From a downloaded body to media that are known to decode.

use bytes::Bytes;
use cenote_format::{Codec, Kind, Media, Result, Tensor};
use cenote_interop::engine::UrlOptions;
use cenote_media::{Levels, Recipe, Rect, Renderer};

use crate::failure::{Failure, Reason};

pub(crate) fn check(body: Bytes, options: &UrlOptions) -> Result<Media, Failure> {
    let undecodable = |error| Failure::new(Reason::Undecodable, error);
    let (kind, is_markup) = (options.kind(), is_markup(&body));
    let media = cenote_media::inspect(kind, body).map_err(|error| match is_markup {
        true => Failure::new(Reason::Html, "the server sent HTML or XML"),
        false => undecodable(error),
    })?;
    let (Kind::Image | Kind::Mask, &[height, width, ..]) = (kind, &media.form().shape[..]) else {
        return Ok(media);
    };
    if height as u64 * width as u64 > options.max_pixels {
        let detail =
            format!("its {height}×{width} pixels are over the limit of {}", options.max_pixels);
        return Err(Failure::new(Reason::TooLarge, detail));
    }
    match options.resize.map(|side| side as usize).filter(|side| *side < height.min(width)) {
        Some(side) => shrink(media, Rect::whole(height, width), side),
        None => cenote_media::decode(kind, &media).map(|_| media),
    }
    .map_err(undecodable)
}

fn is_markup(body: &[u8]) -> bool {
    body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(body).trim_ascii_start().starts_with(b"<")
}

/// An upright image whose shorter side has this length.
fn shrink(media: Media, crop: Rect, side: usize) -> Result<Media> {
    let shorter = crop.height.min(crop.width);
    let [height, width] = [crop.height, crop.width].map(|own| (own * side + shorter / 2) / shorter);
    let mut recipe = Recipe::new(crop, height, width);
    recipe.decoding.levels = Levels::Widened;
    let mut pixels = vec![0; height * width * 3];
    Renderer::new().render(&media.into(), &recipe, &mut pixels)?;
    cenote_media::encode(&Tensor::from_vec([height, width, 3], pixels)?, Codec::Jpeg)
}
