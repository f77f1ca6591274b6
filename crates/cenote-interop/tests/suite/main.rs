//! Imports and exports, through the public interface.

mod coco;
mod driver;
mod folder;
mod scratch;
mod voc;
mod yolo;
