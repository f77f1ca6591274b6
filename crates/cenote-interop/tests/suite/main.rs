//! Imports and exports, through the public interface.

#![cfg(test)]

mod annotations;
mod batches;
mod coco;
mod dicom;
mod driver;
mod folder;
mod layouts;
mod scratch;
mod tables;
mod voc;
mod yolo;

use cenote_interop::import;
