//! Any sample as a JPEG or a PNG: its thumbnail, or a region of it.

use cenote_format::{Codec, Error, Kind, Result, Tensor, Value};
use cenote_media::{Recipe, Rect, Renderer};

use super::{
    Content, Sample,
    frame::{Frame, Framing},
    gather::gather,
    mask, points, volume, waveform,
};

/// Up to this many pixels, a picture that is neither reduced nor a JPEG is sent without loss.
const EXACT_PIXELS: usize = 1 << 20;

pub(super) async fn picture(sample: &Sample<'_>, framing: &Framing) -> Result<Content> {
    let (form, size) = (sample.form()?, framing.size()?);
    let drawn = match sample.kind {
        Kind::Image | Kind::Video => {
            let frame = framing.of(sample.kind, form)?;
            let (image, crop) = pixels(sample, framing, frame).await?;
            let is_exact = (frame.height, frame.width) == (frame.crop.height, frame.crop.width)
                && frame.height * frame.width <= EXACT_PIXELS
                && form.codec != Codec::Jpeg;
            let codec = if is_exact { Codec::Png } else { Codec::Jpeg };
            return sample
                .app
                .workers
                .run(move || render(&image, Frame { crop, ..frame }, codec))
                .await;
        }
        Kind::Mask => mask::picture(sample, framing).await?,
        Kind::Volume => volume::picture(sample, size).await?,
        Kind::Audio => waveform::picture(sample, size).await?,
        Kind::PointCloud => points::picture(sample, size).await?,
        kind => return Err(Error::invalid(format!("the kind {kind} has no picture"))),
    };
    sample.app.workers.run(move || encode(&drawn, Codec::Png)).await
}

/// An image that holds the frame's crop, and where in it that is.
async fn pixels(sample: &Sample<'_>, framing: &Framing, frame: Frame) -> Result<(Value, Rect)> {
    let (form, workers) = (sample.form()?, &sample.app.workers);
    let number = framing.frame.unwrap_or(0);
    if sample.kind == Kind::Video && number >= form.shape[0] {
        return Err(Error::not_found(format!("the video has no frame {number}")));
    }
    let array = match (sample.kind, form.codec) {
        (_, Codec::Raw) => sample.cell.clone(),
        (Kind::Video, _) => {
            let one = number..number + 1;
            return Ok((as_image(sample.cell.read_region(&[one]).await?)?, frame.crop));
        }
        // Only a JPEG decodes by regions, and only a TIFF has channels that no colour stands for.
        (_, codec) if codec != Codec::Jpeg && (framing.has_region() || form.shape[2] > 4) => {
            sample.array().await?
        }
        _ => return Ok((sample.cell.read().await?, frame.crop)),
    };
    // Twice the pixels, and then a filter, leave little aliasing.
    let side = frame.height.max(frame.width);
    let mut picks = Frame::fitting(frame.crop, side.max((2 * side).min(2048))).picks().to_vec();
    let crop = Rect::whole(picks[0].len(), picks[1].len());
    if sample.kind == Kind::Video {
        picks.insert(0, vec![number]);
    }
    if form.shape.get(picks.len()).is_some_and(|channels| *channels > 4) {
        picks.push(vec![0, 1, 2]);
    }
    let image = gather(workers, &array, &picks).await?;
    Ok((if sample.kind == Kind::Video { as_image(image)? } else { image.into() }, crop))
}

fn as_image(frame: Tensor) -> Result<Value> {
    Ok(Tensor::new(frame.dtype(), &frame.shape()[1..], frame.data().clone())?.into())
}

fn render(image: &Value, Frame { crop, height, width }: Frame, codec: Codec) -> Result<Content> {
    let recipe = Recipe::new(crop, height, width);
    let mut pixels = vec![0u8; height * width * 3];
    Renderer::new().preview(image, &recipe, &mut pixels)?;
    encode(&Tensor::from_vec([height, width, 3], pixels)?, codec)
}

fn encode(pixels: &Tensor, codec: Codec) -> Result<Content> {
    let content_type = if codec == Codec::Jpeg { "image/jpeg" } else { "image/png" };
    Ok(Content::new(content_type, cenote_media::encode(pixels, codec)?.bytes()))
}
