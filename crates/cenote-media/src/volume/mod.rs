//! Medical images: DICOM with pydicom's values, and NIfTI with nibabel's.

mod dicom;
mod dicom_tags;
mod nifti;

use cenote_format::{Error, Form, Result, Tensor};

use dicom::Dicom;
use nifti::Nifti;

fn foreign() -> Error {
    Error::invalid("it is not a DICOM or NIfTI file")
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
