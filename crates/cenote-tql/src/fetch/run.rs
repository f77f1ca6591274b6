//! Arrays of rows that come in stored order, which are read as one buffer.

use arrow::{
    array::{Array, AsArray},
    datatypes::Int64Type,
};
use cenote_dataset::engine::Located;
use cenote_format::{Content, Result};

use crate::{
    functions::{Call, Read},
    sources::{Slot, Sources},
};

/// Whether a call reads whole arrays.
pub(super) fn reads_arrays(call: &Call) -> bool {
    matches!(call.reads, Some(Read::Payload | Read::Decoded))
        && call.args[0].kind().content() == Content::Array
        && call.args[0].nesting() == 0
}

/// The cells of these ids, if there are several and they ascend.
pub(super) async fn locate(
    slot: Slot,
    ids: &dyn Array,
    sources: &Sources,
) -> Result<Option<Located>> {
    let ids = ids.as_primitive_opt::<Int64Type>().filter(|ids| ids.null_count() == 0);
    let Some(ids @ [_, _, ..]) = ids.map(|ids| &ids.values()[..]) else { return Ok(None) };
    if !ids.is_sorted_by(|a, b| a < b) {
        return Ok(None);
    }
    let ids = ids.iter().map(|&id| id as u64).collect();
    sources.snapshots()[slot.snapshot].locate_ids(sources.column(slot).name(), &ids).await.map(Some)
}
