//! Imports and exports, through the public interface.

#![cfg(test)]

mod batches;
mod coco;
mod driver;
mod folder;
mod layouts;
mod scratch;
mod tables;
mod voc;
mod yolo;

use cenote_interop::import;
