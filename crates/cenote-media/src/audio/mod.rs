//! Audio as samples × channels. Plain WAV is read in place, and Symphonia decodes the rest.

mod compressed;
mod framing;
mod resample;
mod wav;

use std::ops::Range;

use cenote_format::{Codec, Error, Form, Media, Result, Tensor, region_shape};
pub use resample::{Resampling, audio_floats};
pub use wav::{WavLayout, encode_wav};

use crate::guard;
use compressed::Stream;
use wav::Wav;

/// The codec of a file, and the file without the tags around it.
fn identify(file: &[u8]) -> Result<(Codec, &[u8])> {
    let refuse = |what: &str| {
        Err(Error::unsupported(format!(
            "it is {what}, and audio must be WAV, FLAC, MP3 or Ogg Vorbis; convert it with \
             `ffmpeg -i FILE OUT.flac`"
        )))
    };
    if let Some(b"RIFF" | b"RIFX" | b"RF64" | b"BW64") = file.first_chunk()
        && file.get(8..12) == Some(b"WAVE")
    {
        return Ok((Codec::Wav, file));
    }
    let sound = framing::without_tags(file)?;
    match sound {
        [b'f', b'L', b'a', b'C', ..] => Ok((Codec::Flac, sound)),
        [b'O', b'g', b'g', b'S', ..] if sound.get(28..36) == Some(b"OpusHead") => refuse("Opus"),
        [b'O', b'g', b'g', b'S', ..] => Ok((Codec::Ogg, sound)),
        [0xff, second, ..] if second & 0xe6 == 0xe2 => Ok((Codec::Mp3, sound)),
        [0xff, second, ..] if second & 0xf6 == 0xf0 => refuse("AAC"),
        [0xff, second, ..] if second & 0xe6 == 0xe4 => refuse("MP2"),
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => refuse("an MP4 or M4A file"),
        [b'F', b'O', b'R', b'M', _, _, _, _, b'A', b'I', b'F', ..] => refuse("AIFF"),
        _ if file.starts_with(b"riff") => refuse("Wave64"),
        _ if file.starts_with(b"NIST_1A") => refuse("NIST SPHERE"),
        _ if file.starts_with(b".snd") => refuse("Sun AU"),
        _ if file.starts_with(b"caff") => refuse("CAF"),
        _ if file.starts_with(b"ID3") => Ok((Codec::Mp3, sound)),
        _ => Err(Error::invalid("it is not a WAV, FLAC, MP3 or Ogg file")),
    }
}

pub(crate) fn inspect(file: &[u8]) -> Result<Form> {
    let (codec, sound) = identify(file)?;
    match codec {
        Codec::Wav if let Some(wav) = Wav::read(sound)? => Ok(wav.form()),
        _ => guard::contain(codec, || Stream::open(codec, sound)?.measure()),
    }
}

/// Decodes some of an audio file's samples: exactly that slice of [`decode`](crate::decode).
///
/// WAV and FLAC go straight to the first one. MP3 and Ogg step over the packets before it, and
/// decode only those few that it depends on.
pub fn decode_samples(media: &Media, samples: Range<usize>) -> Result<Tensor> {
    let mut form = media.form().clone();
    form.shape = region_shape(&form.shape, std::slice::from_ref(&samples))?;
    guard::check_bytes(form.decoded_size(), format_args!("the audio {form}"))?;
    let (codec, sound) = identify(media.bytes())?;
    let data = match codec {
        Codec::Wav if let Some(wav) = Wav::read(sound)? => wav.samples(media.bytes(), samples)?,
        _ => guard::contain(codec, || Stream::open(codec, sound)?.decode(samples))?.into(),
    };
    Tensor::new(form.dtype, &form.shape, data)
        .map_err(|_| guard::damaged(codec, "it does not hold the samples that it did when written"))
}
