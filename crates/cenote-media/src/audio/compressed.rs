//! FLAC, MP3, Ogg and WAV with ADPCM, through Symphonia.
//!
//! A sample's number is the count of samples in the packets before it, less the encoder's delay.
//! Timestamps are not used for that, except FLAC's, which `measure` has checked against the count.

use std::{collections::VecDeque, io, ops::Range};

use cenote_format::{Codec, DType, Error, Form, Rate, Result};
use symphonia::{
    core::{
        audio::GenericAudioBufferRef,
        codecs::audio::{AudioDecoder, AudioDecoderOptions, well_known::CODEC_ID_VORBIS},
        errors::Error as Fault,
        formats::{FormatOptions, FormatReader, SeekMode, SeekTo, Track, TrackType},
        io::{MediaSource, MediaSourceStream, ReadOnlySource},
        packet::Packet,
        units::Timestamp,
    },
    default::formats::{FlacReader, MpaReader, OggReader, WavReader},
};

use super::framing;
use crate::guard::{damaged, truncated, undecodable};

/// How far back an MP3 frame may reach for its bits.
const RESERVOIR: usize = 511;
/// The most that an MP3 frame spends on its header, checksum and side information.
const FRAME_OVERHEAD: usize = 38;

pub(super) struct Stream<'a> {
    codec: Codec,
    file: &'a [u8],
    reader: Box<dyn FormatReader + 'a>,
    decoder: Box<dyn AudioDecoder>,
    track: Track,
    dtype: DType,
    channels: usize,
    rate: u32,
}

fn explain(codec: Codec, file: &[u8], fault: Fault) -> Error {
    match fault {
        Fault::IoError(_) => truncated(codec, file),
        Fault::Unsupported(what) => undecodable(codec, format_args!("this encoding ({what})")),
        Fault::ResetRequired => undecodable(codec, "several streams end to end"),
        Fault::DecodeError(cause) => damaged(codec, cause),
        other => damaged(codec, other),
    }
}

impl<'a> Stream<'a> {
    pub(super) fn open(codec: Codec, file: &'a [u8]) -> Result<Self> {
        // Given the length of an MP3 without a header, Symphonia would guess its samples from it.
        let source: Box<dyn MediaSource> = match codec {
            Codec::Mp3 => Box::new(ReadOnlySource::new(file)),
            _ => Box::new(io::Cursor::new(file)),
        };
        let (source, options) =
            (MediaSourceStream::new(source, Default::default()), FormatOptions::default());
        let fail = |fault| explain(codec, file, fault);
        let reader: Box<dyn FormatReader> = match codec {
            Codec::Flac => Box::new(FlacReader::try_new(source, options).map_err(fail)?),
            Codec::Mp3 => Box::new(MpaReader::try_new(source, options).map_err(fail)?),
            Codec::Ogg => Box::new(OggReader::try_new(source, options).map_err(fail)?),
            // Its chunks are known to be whole, so a refusal means a layout that Symphonia lacks.
            _ => Box::new(WavReader::try_new(source, options).map_err(|fault| {
                undecodable(codec, format_args!("ADPCM in this layout ({fault})"))
            })?),
        };

        let silent = || undecodable(codec, "no audio track of a known codec");
        let track = reader.default_track(TrackType::Audio).ok_or_else(silent)?.clone();
        let settings =
            track.codec_params.as_ref().and_then(|any| any.audio()).ok_or_else(silent)?;
        let options = AudioDecoderOptions::default().gapless(false);
        let decoder = symphonia::default::get_codecs()
            .make_audio_decoder(settings, &options)
            .map_err(fail)?;
        let dtype = match settings.bits_per_sample {
            _ if codec == Codec::Mp3 || settings.codec == CODEC_ID_VORBIS => DType::F32,
            Some(17..) => DType::I32,
            _ => DType::I16,
        };
        let channels = settings.channels.as_ref().map_or(0, |channels| channels.count());
        let rate = settings.sample_rate.unwrap_or(0);
        if channels == 0 || rate == 0 {
            return Err(damaged(codec, "it has no channels or no sample rate"));
        }
        Ok(Self { codec, file, reader, decoder, track, dtype, channels, rate })
    }

    /// The next packet, and the samples that it adds before any are trimmed from the end.
    fn next(&mut self) -> Result<Option<(Packet, i64)>> {
        loop {
            let next = self.reader.next_packet();
            let Some(packet) = next.map_err(|fault| explain(self.codec, self.file, fault))? else {
                return Ok(None);
            };
            let samples = match self.codec {
                Codec::Mp3 if self.rate < 32_000 => 576,
                Codec::Mp3 => 1152,
                _ => packet.dur.get() + packet.trim_end.get(),
            };
            if packet.track_id == self.track.id && !packet.data.is_empty() {
                return Ok(Some((packet, samples as i64)));
            }
        }
    }

    fn decode_packet(
        &mut self,
        packet: &Packet,
        samples: i64,
    ) -> Result<GenericAudioBufferRef<'_>> {
        let (codec, file) = (self.codec, self.file);
        let buffer = self.decoder.decode(packet).map_err(|fault| explain(codec, file, fault))?;
        // Vorbis's first packet adds no samples: it only overlaps the second.
        let whole = samples == 0 || buffer.frames() as i64 == samples;
        if !whole || buffer.num_planes() != self.channels || buffer.spec().rate() != self.rate {
            return Err(damaged(codec, "a packet's samples, channels or rate are not as stated"));
        }
        Ok(buffer)
    }

    /// The number of the first decoded sample.
    fn origin(&self) -> i64 {
        -i64::from(self.track.delay.filter(|_| self.codec == Codec::Mp3).unwrap_or(0))
    }

    /// Counts the samples, and proves that they can be decoded.
    pub(super) fn measure(mut self) -> Result<Form> {
        if self.codec == Codec::Ogg {
            framing::check_ogg_pages(self.file)?;
        }
        let (mut end, mut last) = (self.origin(), None::<Packet>);
        while let Some((packet, samples)) = self.next()? {
            // FLAC's reader checks each frame's checksum, and drops a frame that fails it.
            if self.codec == Codec::Flac && packet.pts.get() != end {
                return Err(damaged(self.codec, format!("the frame at sample {end} is lost")));
            }
            if self.codec != Codec::Flac || last.is_none() {
                self.decode_packet(&packet, samples)?;
            }
            end += samples;
            last = Some(packet);
        }

        let last = last.ok_or_else(|| truncated(self.codec, self.file))?;
        let stated = self.track.num_frames.unwrap_or(0) as i64;
        match self.codec {
            Codec::Ogg => end -= last.trim_end.get() as i64,
            Codec::Flac | Codec::Mp3 if end < stated => {
                return Err(truncated(self.codec, self.file));
            }
            Codec::Mp3 => {
                framing::check_mp3_end(self.file, &last.data)?;
                // More than padding past the stated end is another file, joined to this one.
                if end - stated <= self.track.padding.unwrap_or(0).into() {
                    end = stated;
                }
            }
            _ => {}
        }
        let mut form = Form::new(self.codec, self.dtype, [end.max(0) as usize, self.channels]);
        form.rate = Rate::new(self.rate, 1);
        Ok(form)
    }

    pub(super) fn decode(mut self, wanted: Range<usize>) -> Result<Vec<u8>> {
        let (start, end, mut at) = (wanted.start as i64, wanted.end as i64, self.origin());
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        if self.codec == Codec::Flac && start > 0 {
            let to = SeekTo::Timestamp { ts: Timestamp::new(start), track_id: self.track.id };
            match self.reader.seek(SeekMode::Accurate, to).map(|found| found.actual_ts.get()) {
                Ok(found) if found <= start => at = found,
                _ => self = Self::open(self.codec, self.file)?,
            }
        }

        let row = self.channels * self.dtype.size();
        let (mut data, mut block) = (Vec::with_capacity(wanted.len() * row), Vec::new());
        let mut skipped = VecDeque::new();
        while at < end {
            let (packet, samples) = self.next()?.ok_or_else(|| truncated(self.codec, self.file))?;
            if self.codec == Codec::Flac && packet.pts.get() != at {
                return Err(damaged(self.codec, format!("the frame at sample {at} is lost")));
            }
            if at + samples <= start {
                skipped.push_back(packet);
                self.forget_needless(&mut skipped);
            } else {
                // These only prime the decoder, and the first may well lack what they refer to.
                skipped.drain(..).for_each(|packet| _ = self.decoder.decode(&packet));
                let dtype = self.dtype;
                let buffer = self.decode_packet(&packet, samples)?;
                match dtype {
                    DType::I16 => buffer.copy_bytes_to_vec_interleaved_as::<i16>(&mut block),
                    DType::I32 => buffer.copy_bytes_to_vec_interleaved_as::<i32>(&mut block),
                    _ => buffer.copy_bytes_to_vec_interleaved_as::<f32>(&mut block),
                }
                let offset = |sample: i64| (sample - at).clamp(0, samples) as usize * row;
                data.extend(&block[offset(start)..offset(end)]);
            }
            at += samples;
        }
        Ok(data)
    }

    /// Keeps the packets that the next one depends on: the two that its filters overlap, and in
    /// MP3 the bits that those borrow from earlier ones.
    fn forget_needless(&self, skipped: &mut VecDeque<Packet>) {
        let mut owed = if self.codec == Codec::Mp3 { RESERVOIR } else { 0 };
        let lenders = skipped.iter().rev().skip(2).take(RESERVOIR).take_while(|packet| {
            let is_needed = owed > 0;
            owed = owed.saturating_sub(packet.data.len().saturating_sub(FRAME_OVERHEAD));
            is_needed
        });
        let needed = 2 + lenders.count();
        skipped.drain(..skipped.len().saturating_sub(needed));
    }
}
