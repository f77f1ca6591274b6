//! Medical images: DICOM with pydicom's values, and NIfTI with nibabel's.

mod dicom;
mod dicom_frames;
mod dicom_tags;
mod nifti;
mod series;

use std::io;

use cenote_format::{Codec, Error, Form, Result, Tensor};

use crate::guard::{damaged, truncated};
use dicom::Dicom;
pub use dicom_tags::is_dicom;
use nifti::Nifti;
pub use series::{Slice, Stack, series_of};

fn foreign() -> Error {
    Error::invalid("it is not a DICOM or NIfTI file")
}

/// The error for a failure to inflate a file.
fn explain(codec: Codec, file: &[u8], error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => truncated(codec, file),
        _ => damaged(codec, error),
    }
}

pub(crate) fn inspect(file: &[u8]) -> Result<Form> {
    match dicom_tags::elements(file) {
        Some(elements) => Dicom::with(elements, |dicom| dicom.check()),
        None => Nifti::open(file)?.check(),
    }
}

pub(crate) fn decode(file: &[u8]) -> Result<Tensor> {
    match dicom_tags::elements(file) {
        Some(elements) => Dicom::with(elements, |dicom| dicom.decode()),
        None => Nifti::open(file)?.decode(),
    }
}
